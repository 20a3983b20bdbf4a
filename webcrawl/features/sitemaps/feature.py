"""Looks for each origin's sitemaps, and reads them for as long as they list something new."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace
from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from xxhash import xxh3_64

from webcrawl import clock
from webcrawl.arguments import choice
from webcrawl.components.responses import header
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.base import Feature, Output
from webcrawl.features.sitemaps.entries import (
    IN_INDEX,
    IN_ROBOTS,
    LINKED,
    USUAL,
    named_in,
    sitemap_entry,
    source_of,
)
from webcrawl.features.sitemaps.parser import MAX_BYTES, Format, Listed, Sitemap, sitemap_format
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import LISTED, PAGES, Entry, State
from webcrawl.frontier.visit import Visit
from webcrawl.items import Page
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.outcome import Outcome
from webcrawl.politeness.robots import RobotsRules
from webcrawl.urls import origin_of

logger = logging.getLogger(__name__)

_DEEPEST_INDEX = 5
#: After so many in a row that add nothing, a host's others of that kind are left unread.
_MOST_FRUITLESS = {IN_INDEX: 100, LINKED: 10}


class Sitemaps(Feature):
    argument_names = ("sitemaps",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        usual = "on" if spider.keeps_documents else "off"
        mode = choice("sitemaps", self.arguments.get("sitemaps", usual), ("on", "given", "off"))
        if mode == "off":
            raise NotConfigured
        self._searching = mode == "on"
        self._origins: LruDict[str, None] = LruDict(8 * MB, key_length)

    def open(self) -> None:
        self._store = self.session.frontier.store

    def shards_changed(self, shards: set[int]) -> None:
        self._origins.clear()

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        source = source_of(entry)
        if source or (entry.lane == PAGES and entry.url.endswith((".xml", ".xml.gz"))):
            request.meta["download_maxsize"] = MAX_BYTES
        if source == USUAL:
            request.meta["max_retry_times"] = 1

    def claim(self, visit: Visit, response: Response) -> Output | None:
        entry = visit.lease.entry
        if entry.lane != PAGES:
            return None
        source = source_of(entry)
        if not source and (origin := origin_of(entry.url)) not in self._origins:
            self._search(visit, origin)
        if visit.outcome == Outcome.PAGE and (
            kind := sitemap_format(response.body, expected=bool(source))
        ):
            visit.outcome = Outcome.FEED if kind in ("rss", "atom") else Outcome.SITEMAP
            return self._read(visit, response, kind)
        if not source or self._is_page(visit, response):
            return None
        visit.deferred.append(partial(self._note_yield, visit, fruitful=False))
        if source == USUAL:  # only a guess, so no failure
            visit.outcome, visit.transient = Outcome.NO_SITEMAP, False
        elif visit.outcome == Outcome.PAGE:
            visit.outcome = Outcome.NOT_A_SITEMAP
        return ()

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        entry = visit.lease.entry
        if document.feeds and self._searching:
            self._queue_sitemaps(document.feeds, LINKED, entry.depth + 1, visit.key)
        if entry.hints and (embeds := entry.hints.get("embeds")):
            self._queue_embeds(embeds, entry.url, entry.depth + 1, visit.key)

    def _is_page(self, visit: Visit, response: Response) -> bool:
        """What was announced as a sitemap may be a page for people, and wanted as one."""
        host, entry = visit.lease.host, visit.lease.entry
        if source_of(entry) == USUAL and entry.url.endswith("/sitemap.xml"):
            return False
        content_type = header(response, b"Content-Type")
        return (
            visit.outcome == Outcome.PAGE
            and sniff_kind(response.body, content_type) == "html"
            and not self.session.admission.refusal(host, replace(entry, hints=None))
        )

    def _search(self, visit: Visit, origin: str) -> None:
        self._origins.keep(origin, None)
        if not self._searching:
            return
        depth, usual = visit.lease.entry.depth + 1, f"{origin}/sitemap.xml"
        file = self.session.preflight.robots.get(visit.lease.host, origin, clock.now())
        if file:
            self._queue_sitemaps(named_in(file.rules, origin), IN_ROBOTS, depth, visit.key)
        if not (file and file.refusal(usual)):
            self._queue_sitemaps([usual], USUAL, depth, visit.key)

    def robots_fetched(self, host: Host, origin: str, rules: RobotsRules) -> None:
        """Even a seed that is disallowed, and so gives no response, leads to its sitemaps."""
        if host.seeded and self._searching:
            self._queue_sitemaps(named_in(rules, origin), IN_ROBOTS, 1, b"")

    def _queue_sitemaps(
        self, urls: Iterable[str], source: str, depth: int, via: bytes, nesting: int = 0
    ) -> None:
        for url in urls:
            self.session.admission.admit(sitemap_entry(url, source, depth, via, nesting))

    async def _read(self, visit: Visit, response: Response, kind: Format) -> AsyncIterator[Any]:
        entry = visit.lease.entry
        source = source_of(entry)
        depth = entry.depth + (not source)
        nesting = (entry.hints or {}).get("nesting", 0) + 1
        sitemap, cut_short = Sitemap(response.body, entry.url, kind), "truncated" in response.flags
        contents, queued = xxh3_64(), 0
        for batch in sitemap.batches(cut_short=cut_short):
            urls = [listed.url for listed in batch]
            if kind != "sitemapindex":
                contents.update("".join(urls).encode())
                queued += sum(self._queue_page(listed, depth, visit.key) for listed in batch)
            elif nesting <= _DEEPEST_INDEX:
                self._queue_sitemaps(urls, IN_INDEX, depth, visit.key, nesting)
            else:
                sitemap.truncated = True
            await asyncio.sleep(0)
        if sitemap.truncated or cut_short:
            logger.warning("Only part of the sitemap %s is read", entry.url)
            visit.counts.append("marked/cut sitemaps")
        # A part of an index is fruitful if it lists other pages than the rest, new or not.
        contents_key = _key(visit.lease.host, contents.digest())
        if source == IN_INDEX and not self._store.get(contents_key):
            queued += 1
            visit.deferred.append(partial(self._store.put, contents_key, b"1"))
        visit.deferred.append(partial(self._note_yield, visit, fruitful=queued > 0))
        return
        yield

    def _queue_page(self, listed: Listed, depth: int, via: bytes) -> bool:
        said = {
            "lastmod": listed.lastmod,
            "changefreq": listed.changefreq,
            "priority": listed.priority,
            "embeds": self._embeds_for_later(listed) if listed.embeds else None,
        }
        hints = {name: value for name, value in said.items() if value is not None} or None
        priority = LISTED + round(10 * (0.5 if listed.priority is None else listed.priority))
        admit = self.session.admission.admit
        queued = admit(Entry(listed.url, depth, priority, via, hints=hints))
        for url in listed.alternates:
            admit(Entry(url, depth, priority, via))
        return queued is not None

    def _embeds_for_later(self, listed: Listed) -> list[Any] | None:
        """Images and videos are fetched only for a page that is, so scope and budgets hold."""
        embeds = [list(embed) for embed in listed.embeds if self._is_wanted(embed.kind)]
        key = keys.plain_key(listed.url)
        record = self.session.frontier.record(key) if embeds else None
        if record and record.state is State.FETCHED:
            self._queue_embeds(embeds, listed.url, record.depth + 1, key)
            return None
        return embeds or None

    def _queue_embeds(self, embeds: list[Any], page_url: str, depth: int, via: bytes) -> None:
        for url, kind, label in embeds:
            if self._is_wanted(kind):
                self.session.admission.admit(Entry.embed(url, kind, label, page_url, depth, via))

    def _is_wanted(self, kind: str) -> bool:
        return any(wants_file(kind) for wants_file in self.session.hooks.wants_file)

    def _note_yield(self, visit: Visit, *, fruitful: bool) -> None:
        host, source = visit.lease.host, source_of(visit.lease.entry)
        if source in _MOST_FRUITLESS and not visit.revisit:
            run = 0 if fruitful else self._fruitless_run(host, source) + 1
            self._store.put(_key(host, source.encode()), b"%d" % run)

    def _fruitless_run(self, host: Host, source: str) -> int:
        return int(self._store.get(_key(host, source.encode())) or 0)

    def refuse(self, host: Host, entry: Entry) -> Outcome | None:
        source = "" if entry.revisit else source_of(entry)
        if (
            source in _MOST_FRUITLESS
            and self._fruitless_run(host, source) >= _MOST_FRUITLESS[source]
        ):
            return Outcome.FRUITLESS_FEEDS if source == LINKED else Outcome.FRUITLESS_SITEMAPS
        return None


def _key(host: Host, name: bytes) -> bytes:
    return keys.in_section(keys.TRAPS, keys.SITEMAPS, host.id + name)
