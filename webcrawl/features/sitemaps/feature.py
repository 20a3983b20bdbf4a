"""Finds sitemaps and feeds, and queues what they list."""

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
from webcrawl.features.media.feature import wanted_kinds
from webcrawl.features.ordering.importance import LISTED
from webcrawl.features.sitemaps.parser import MAX_BYTES, Format, Listed, Sitemap, sitemap_format
from webcrawl.features.traps.records import SITEMAPS, host_key
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import MEDIA, PAGES, SITEMAP, Entry, State, decode_url
from webcrawl.frontier.visits import PAGE, Visit
from webcrawl.items import Page
from webcrawl.politeness.robots import RobotsRules
from webcrawl.urls import normalize, origin_of

logger = logging.getLogger(__name__)

#: How a sitemap was found: the value of its SITEMAP hint.
IN_ROBOTS, USUAL, LINKED, IN_INDEX = "robots.txt", "usual location", "link", "index"

# A host's linked pages go first, then its listed pages, and only then its next sitemap. So a
# small budget is spent on linked pages, and reads no more sitemaps than it needs.
_LISTED_PRIORITY, _SITEMAP_PRIORITY = LISTED, LISTED - 1000
_DEEPEST_INDEX = 5
#: After so many in a row that add nothing, a host's others of that kind are left unread.
_PATIENCE = {IN_INDEX: 100, LINKED: 10}
_ORIGINS_REMEMBERED = 50_000


class Sitemaps(Feature):
    argument_names = ("sitemaps",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        mode = choice("sitemaps", spider.arguments.get("sitemaps", "on"), ("on", "given", "off"))
        if mode == "off":
            raise NotConfigured
        self._searching = mode == "on"
        self._media = wanted_kinds(spider.arguments.get("media"))
        self._origins: set[str] = set()

    def open(self) -> None:
        self._session = session = self.spider.session
        self._store = session.frontier.store
        session.admission.rules.append(self._check_patience)
        session.state.shard_listeners.append(lambda _: self._origins.clear())
        session.preflight.robots.listeners.append(self._read_seed_robots)

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        source = _source(entry)
        if source or (entry.lane == PAGES and entry.url.endswith((".xml", ".xml.gz"))):
            request.meta["download_maxsize"] = MAX_BYTES
        if source == USUAL:
            request.meta["max_retry_times"] = 1

    def claim(self, visit: Visit, response: Response) -> Output | None:
        entry = visit.lease.entry
        if entry.lane != PAGES:
            return None
        source = _source(entry)
        if not source and (origin := origin_of(entry.url)) not in self._origins:
            self._search(visit, origin)
        if visit.outcome == PAGE and (kind := sitemap_format(response.body, expected=bool(source))):
            visit.outcome = "fetched/feeds" if kind in ("rss", "atom") else "fetched/sitemaps"
            return self._read(visit, response, kind)
        if not source or self._is_page(visit, response):
            return None
        visit.deferred.append(partial(self._note_yield, visit, fruitful=False))
        if source == USUAL:  # only a guess, so no failure
            visit.outcome, visit.transient = "absent/no sitemap is there", False
        elif visit.outcome == PAGE:
            visit.outcome = "failed/not a sitemap"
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
        if _source(entry) == USUAL and entry.url.endswith("/sitemap.xml"):
            return False
        content_type = header(response, b"Content-Type")
        return (
            visit.outcome == PAGE
            and sniff_kind(response.body, content_type) == "html"
            and not self._session.admission.refusal(host, replace(entry, hints=None))
        )

    def _search(self, visit: Visit, origin: str) -> None:
        if len(self._origins) >= _ORIGINS_REMEMBERED:
            self._origins.clear()
        self._origins.add(origin)
        if not self._searching:
            return
        depth, usual = visit.lease.entry.depth + 1, f"{origin}/sitemap.xml"
        verdict = self._session.preflight.robots.verdict(visit.lease.host, origin, clock.now())
        if verdict:
            self._queue_sitemaps(_named_in(verdict.rules, origin), IN_ROBOTS, depth, visit.key)
        if not (verdict and verdict.refusal(usual)):
            self._queue_sitemaps([usual], USUAL, depth, visit.key)

    def _read_seed_robots(self, host: Host, origin: str, rules: RobotsRules) -> None:
        """Even a seed that is disallowed, and so gives no response, leads to its sitemaps."""
        if host.seeded and self._searching:
            self._queue_sitemaps(_named_in(rules, origin), IN_ROBOTS, 1, b"")

    def _queue_sitemaps(
        self, urls: Iterable[str], source: str, depth: int, via: bytes, nesting: int = 0
    ) -> None:
        """A sitemap has the depth of the pages that it lists, which is never a seed's."""
        hints = {SITEMAP: source, "nesting": nesting}
        priority, now = _SITEMAP_PRIORITY + nesting, int(clock.now())
        for url in urls:
            self._session.admission.admit(Entry(url, depth, priority, via, now, hints=hints))

    async def _read(self, visit: Visit, response: Response, kind: Format) -> AsyncIterator[Any]:
        entry = visit.lease.entry
        source = _source(entry)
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
            visit.deferred.append(partial(self._session.tally.update, ["marked/cut sitemaps"]))
        # Part of an index earns its place by listing other pages than the rest, new or not.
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
            "embeds": self._embeds_to_wait(listed) if listed.embeds else None,
        }
        hints = {name: value for name, value in said.items() if value is not None} or None
        priority = _LISTED_PRIORITY + round(
            10 * (0.5 if listed.priority is None else listed.priority)
        )
        admit, now = self._session.admission.admit, int(clock.now())
        queued = admit(Entry(listed.url, depth, priority, via, now, hints=hints))
        for url in listed.alternates:
            admit(Entry(url, depth, priority, via, now))
        return queued is not None

    def _embeds_to_wait(self, listed: Listed) -> list[Any] | None:
        """Images and videos are fetched only for a page that is, so scope and budgets hold."""
        embeds = [list(embed) for embed in listed.embeds if embed.kind in self._media]
        key = keys.plain_key(listed.url)
        saved = self._store.get(key) if embeds else None
        if saved and (record := decode_url(saved)).state is State.FETCHED:
            self._queue_embeds(embeds, listed.url, record.depth + 1, key)
            return None
        return embeds or None

    def _queue_embeds(self, embeds: list[Any], page_url: str, depth: int, via: bytes) -> None:
        now = int(clock.now())
        for url, kind, label in embeds:
            if kind in self._media:
                hints = {"referrer": page_url, "alt": label, "media": kind}
                self._session.admission.admit(Entry(url, depth, -depth, via, now, MEDIA, hints))

    def _note_yield(self, visit: Visit, *, fruitful: bool) -> None:
        host, source = visit.lease.host, _source(visit.lease.entry)
        if source in _PATIENCE and not visit.revisit:
            run = 0 if fruitful else self._fruitless_run(host, source) + 1
            self._store.put(_key(host, source.encode()), b"%d" % run)

    def _fruitless_run(self, host: Host, source: str) -> int:
        return int(self._store.get(_key(host, source.encode())) or 0)

    def _check_patience(self, host: Host, entry: Entry) -> str | None:
        source = "" if entry.revisit else _source(entry)
        if source in _PATIENCE and self._fruitless_run(host, source) >= _PATIENCE[source]:
            return "fruitless feeds" if source == LINKED else "fruitless sitemaps"
        return None


def _source(entry: Entry) -> str:
    return str(entry.hints.get(SITEMAP, "")) if entry.hints else ""


def _named_in(rules: RobotsRules, origin: str) -> list[str]:
    return [url for name in rules.sitemaps if (url := normalize(name, origin))]


def _key(host: Host, name: bytes) -> bytes:
    return host_key(SITEMAPS, host.id, name)
