"""Judges what is new on each page, for its marks and for the trap detector."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

from scrapy import Request
from scrapy.http import Response
from xxhash import xxh3_64_hexdigest

from webcrawl.arguments import choice, pattern
from webcrawl.bounds import matches
from webcrawl.components.seeded import SeededSpider
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document
from webcrawl.extraction.soft404 import is_soft_404
from webcrawl.features.base import Feature
from webcrawl.features.traps.detector import Detector, Observation
from webcrawl.features.traps.novelty import NoveltyJudge, Yield
from webcrawl.features.traps.records import DuplicateIndex
from webcrawl.features.traps.sketches import Sketch
from webcrawl.features.traps.url_shapes import copies_allowed
from webcrawl.frontier.history import History, decisions
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import PAGES, Entry
from webcrawl.frontier.visit import Visit
from webcrawl.items import Page
from webcrawl.outcome import Outcome
from webcrawl.urls import host_of

_HOSTS_SHOWN = 10
_DOCUMENTS = (".pdf", ".jpg", ".jpeg", ".png", ".mp3", ".mp4", ".zip")


class Traps(Feature):
    argument_names = ("traps", "trust")

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._on = choice("traps", self.arguments.get("traps", "on"), ("on", "off")) == "on"
        self._trust = pattern("trust", self.arguments.get("trust"))
        self._extractor, self._judge = spider.text_extractor, NoveltyJudge()

    def open(self) -> None:
        self._index = DuplicateIndex(self.session.frontier.store)
        self._traps = Detector(self.session.frontier, self.session.admission, self._is_trusted)

    def shards_changed(self, shards: set[int]) -> None:
        if self._trust or not self._on:
            self._traps.release_trusted(shards & self.session.frontier.shards)

    def refuse(self, host: Host, entry: Entry) -> Outcome | None:
        return self._traps.check(host, entry) if self._on else None

    def _is_trusted(self, url: str) -> bool:
        trust = self._trust
        return not self._on or bool(trust and matches(trust, url))

    def prepare(self, visit: Visit, request: Request) -> None:
        if self._on and visit.lease.entry.lane == PAGES:
            self._traps.begin(visit.lease.host, visit.lease.entry, visit.key)

    def claim(self, visit: Visit, response: Response) -> None:
        host, entry = visit.lease.host, visit.lease.entry
        if entry.is_submission:
            return
        if self._on and response.status in (404, 410) and entry.lane == PAGES and not visit.revisit:
            self._traps.learn(
                host, entry, Observation(entry.url, visit.key, Yield.NOTHING, [], None)
            )

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        host, entry = visit.lease.host, visit.lease.entry
        if entry.is_submission:  # results quote the records, which would then seem to be old
            return
        if not (self._on or self.spider.keeps_documents):  # a row carries no marks
            return
        if visit.is_novel:  # the spider has found a new row on it
            if self._on and not visit.revisit:
                seen = Observation(entry.url, visit.key, Yield.NEW, document.links, entry.url)
                self._traps.learn(host, entry, seen)
            return
        if self._extractor == "none":
            text, sketch = "", Sketch(xxh3_64_hexdigest(document.body).encode())
        else:
            text = document.text(self._extractor)
            sketch = Sketch(text.encode(errors="replace"))
        original = self._index.original_of(host, entry.url, sketch)
        if original and not page.duplicate_of and self._extractor != "none":
            page.near_duplicate_of = original
            self._count(visit, "marked/near duplicates")
        page.soft_404 = is_soft_404(document.title, text, repeats_another=bool(original))
        if page.soft_404:
            self._count(visit, "marked/soft 404s")
        if self._on and not visit.revisit:
            result = self._yield_of(host, entry.url, document, sketch, original)
            content: str | None = original or entry.url
            if page.soft_404 and result is not Yield.NEW:
                result, content = Yield.NOTHING, None
            visit.is_novel = result not in (Yield.ECHO, Yield.NOTHING)
            seen = Observation(entry.url, visit.key, result, document.links, content)
            self._traps.learn(host, entry, seen)

    def _yield_of(
        self, host: Host, url: str, document: Document, sketch: Sketch, original: str | None
    ) -> Yield:
        site = int.from_bytes(host.id[-7:])
        if self._extractor == "none":
            result = Yield.NOTHING if original else Yield.NEW
        else:
            result = self._judge.judge(site, url, sketch, repeats_another=bool(original))
        if result in (Yield.NEW, Yield.VARIED, Yield.COPY):
            return result
        allowed = copies_allowed(url, original) if original else 0
        if original and allowed and self._index.count_copy(host, original) <= allowed:
            return Yield.COPY
        outside = (
            link
            for link in document.links
            if host_of(link) != host.name or link.lower().endswith(_DOCUMENTS)
        )
        return Yield.VARIED if self._judge.shows_more(site, document.embeds, outside) else result

    def _count(self, visit: Visit, name: str) -> None:
        if self.spider.keeps_documents and not visit.revisit:
            visit.counts.append(name)

    def report(self) -> Iterator[tuple[str, str]]:
        if self._on and self.session.opening.manifest.workers == 1:
            yield from _summary_rows(decisions(self.session.frontier.store))
        elif self._on:
            with suppress(UserError), History(self.session.opening.folder) as history:
                yield from _summary_rows(history.decisions())


def _summary_rows(found: Iterator[tuple[str, list[str]]]) -> Iterator[tuple[str, str]]:
    for number, (host_name, names) in enumerate(islice(found, _HOSTS_SHOWN)):
        yield "" if number else "Traps", f"{host_name}: {unquote(', '.join(names))}"
    if more := sum(1 for _ in found):
        yield "", f"and on {more:,} more hosts"
