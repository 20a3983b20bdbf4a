"""The seen set as a Scrapy dupefilter, and the fingerprints that it shares with the scheduler."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.request import RequestFingerprinter
from xxhash import xxh3_64_digest

from webcrawl.components.session import Component
from webcrawl.frontier import keys
from webcrawl.frontier.records import Entry
from webcrawl.frontier.seen import SeenSet
from webcrawl.frontier.store import Store
from webcrawl.shards import SHARDS
from webcrawl.urls import canonical, host_of, normalize, route_of

logger = logging.getLogger(__name__)


def frontier_url(request: Request) -> str:
    """The request's URL in normal form. All URLs of another scheme share one made-up host."""
    url = request.url
    if "#" in url and request.meta.get("render") and (address := normalize(url)):
        return address + route_of(url)
    return normalize(url) or f"other://{quote(url.partition(':')[0], '')}/{quote(url, '')}"


def fingerprint(crawler: Crawler, request: Request, url: str) -> bytes:
    """Tells `request` from others to its host. Empty when its normalised `url` does that."""
    if type(crawler.request_fingerprinter) is not RequestFingerprinter:
        return xxh3_64_digest(crawler.request_fingerprinter.fingerprint(request))
    handler = request.meta.get("download_handler")
    if request.method == "GET" and not request.body and not handler:
        return b""
    return xxh3_64_digest(f"{request.method} {canonical(url)} {handler} ".encode() + request.body)


class OwnFilter:
    """A project's DUPEFILTER_CLASS, as the scheduler uses it."""

    def __init__(self, crawler: Crawler, dupefilter: BaseDupeFilter) -> None:
        self._crawler, self._dupefilter = crawler, dupefilter
        self.open, self.close = dupefilter.open, dupefilter.close
        #: Set if it only remembers fingerprints. The seen set then does that for it, and so
        #: forgets just what a crash undoes.
        self._fingerprint: Callable[[Request], str] | None = None
        is_stock = dupefilter.request_seen.__module__ == RFPDupeFilter.__module__
        if is_stock and isinstance(dupefilter, RFPDupeFilter):
            self._fingerprint = dupefilter.request_fingerprint

    def fingerprint(self, request: Request) -> bytes:
        return xxh3_64_digest(self._fingerprint(request).encode()) if self._fingerprint else b""

    def drops(self, request: Request, entry: Entry) -> bool:
        """If it lets the request in, the entry is made to pass the seen test too."""
        if self._fingerprint or entry.unfiltered or request.dont_filter:
            return False
        # It is told of a seed, but not heeded: it may remember one that a crash has undone.
        if self._dupefilter.request_seen(request) and not entry.seed:
            assert self._crawler.spider is not None
            self._dupefilter.log(request, self._crawler.spider)
            return True
        entry.unfiltered = not entry.seed
        return False


class BloomDupeFilter(Component, BaseDupeFilter):
    """For Scrapy's own scheduler. It keeps its set in JOBDIR, or else in a temporary folder.

    webcrawl's scheduler uses the same set directly, to commit it together with the queues.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self._scratch = None
        if not (folder := crawler.settings["JOBDIR"]):
            self._scratch = TemporaryDirectory(prefix="webcrawl-seen-")
            folder = self._scratch.name
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._store = Store(Path(folder, "seen"))
        self._seen = SeenSet(self._store)
        self._seen.open(range(SHARDS))

    def request_seen(self, request: Request) -> bool:
        url = frontier_url(request)
        host = keys.host_id(host_of(url))
        key = keys.url_key(host, url, fingerprint(self._crawler, request, url))
        if self._seen.get(key) is not None:
            return True
        self._seen.add(key, b"")
        if self._store.needs_commit:
            self._store.commit()
            self._seen.maintain()
        return False

    def log(self, request: Request, spider: Spider) -> None:
        if self._debug:
            logger.debug("Filtered duplicate request: %s", request)
        self._crawler.stats.inc_value("dupefilter/filtered")

    def close(self, reason: str) -> None:
        self._store.commit()
        self._seen.close()
        self._store.close()
        if self._scratch is not None:
            self._scratch.cleanup()
