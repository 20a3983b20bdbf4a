"""Marks near duplicates and soft 404s, and leaves traps once they stop giving anything new."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from urllib.parse import unquote

from scrapy import Request
from scrapy.http import Response
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from webcrawl.arguments import choice, pattern
from webcrawl.components.seeded import SeededSpider
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document
from webcrawl.extraction.soft404 import is_soft_404
from webcrawl.features.base import Feature
from webcrawl.features.traps.detector import Sighting, Traps
from webcrawl.features.traps.duplicates import DuplicateIndex
from webcrawl.features.traps.novelty import NoveltyJudge, Yield
from webcrawl.features.traps.records import decisions
from webcrawl.features.traps.sketches import Sketch
from webcrawl.features.traps.url_shapes import copies_allowed
from webcrawl.frontier.history import History
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import PAGES
from webcrawl.frontier.scope import matches
from webcrawl.frontier.visits import Visit
from webcrawl.items import Page
from webcrawl.lru import MB, memoized
from webcrawl.urls import host_of, registered_domain

_HOSTS_SHOWN = 10
_DOCUMENTS = (".pdf", ".jpg", ".jpeg", ".png", ".mp3", ".mp4", ".zip")


class Novelty(Feature):
    argument_names = ("traps", "trust")

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._on = choice("traps", spider.arguments.get("traps", "on"), ("on", "off")) == "on"
        self._trust = pattern("trust", spider.arguments.get("trust"))
        self._extractor: str = spider.settings["TEXT_EXTRACTOR"]
        self._judge = NoveltyJudge()
        self._body = b""

    def open(self) -> None:
        self._session = session = self.spider.session
        self._index = DuplicateIndex(session.frontier.store)
        self._traps = Traps(session.frontier, session.admission, self._is_trusted)
        session.savers.append(self._traps.records.save)
        if self._on:
            session.admission.rules.append(self._traps.check)
            session.reporters.append(self._report)
        session.state.shard_listeners.append(self._shards_changed)
        self._shards_changed(session.frontier.shards)

    def _shards_changed(self, shards: set[int]) -> None:
        self._traps.records.forget(shards)
        if self._trust or not self._on:
            self._traps.release_trusted(shards & self._session.frontier.shards)

    def _is_trusted(self, url: str) -> bool:
        trust = self._trust
        return not self._on or bool(trust and matches(trust, url))

    def prepare(self, visit: Visit, request: Request) -> None:
        if self._on and visit.lease.entry.lane == PAGES:
            self._traps.begin(visit.lease.host, visit.lease.entry, visit.key)

    def claim(self, visit: Visit, response: Response) -> None:
        self._body = response.body  # for `read_page`, which follows at once
        host, entry = visit.lease.host, visit.lease.entry
        if entry.is_submission:
            return
        if self._on and response.status in (404, 410) and entry.lane == PAGES and not visit.revisit:
            self._traps.learn(host, entry, Sighting(entry.url, visit.key, Yield.NOTHING, [], None))

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        host, entry = visit.lease.host, visit.lease.entry
        if entry.is_submission:  # results quote the records, which would then seem to be old
            return
        if self._extractor == "none":
            text, sketch = "", Sketch(xxh3_64_hexdigest(self._body).encode())
        else:
            text = document.text(self._extractor)
            sketch = Sketch(text.encode(errors="replace"))
        original = self._index.original_of(host.id[:1], _domain_of(host.name), entry.url, sketch)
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
            visit.barren = result in (Yield.ECHO, Yield.NOTHING)
            seen = Sighting(entry.url, visit.key, result, document.links, content)
            self._traps.learn(host, entry, seen)

    def _yield_of(
        self, host: Host, url: str, document: Document, sketch: Sketch, original: str | None
    ) -> Yield:
        site = int.from_bytes(host.id[2:])
        if self._extractor == "none":
            result = Yield.NOTHING if original else Yield.NEW
        else:
            result = self._judge.judge(site, url, sketch, repeats_another=bool(original))
        if result in (Yield.NEW, Yield.VARIED, Yield.COPY):
            return result
        allowed = copies_allowed(url, original) if original else 0
        if original and allowed and self._index.count_copy(host.id[:1], original) <= allowed:
            return Yield.COPY
        outside = (
            link
            for link in document.links
            if host_of(link) != host.name or link.lower().endswith(_DOCUMENTS)
        )
        return Yield.VARIED if self._judge.shows_more(site, document.embeds, outside) else result

    def _count(self, visit: Visit, name: str) -> None:
        if not visit.revisit:
            visit.deferred.append(partial(self._session.tally.update, (name,)))

    def _report(self) -> Iterator[tuple[str, str]]:
        if self._session.manifest.workers == 1:
            yield from _summary_rows(decisions(self._session.frontier.store))
        else:
            with suppress(UserError), History(self._session.folder) as history:
                yield from _summary_rows(history.decisions())


def _summary_rows(found: Iterator[tuple[str, list[str]]]) -> Iterator[tuple[str, str]]:
    for number, (host_name, names) in enumerate(islice(found, _HOSTS_SHOWN)):
        yield "" if number else "Traps", f"{host_name}: {unquote(', '.join(names))}"
    if more := sum(1 for _ in found):
        yield "", f"and on {more:,} more hosts"


@memoized(4 * MB)
def _domain_of(host_name: str) -> int:
    return xxh3_64_intdigest(registered_domain(host_name).encode())
