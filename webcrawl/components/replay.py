"""REPLAY_DIR: answers every request from other crawls' archives, so that none is sent."""

from __future__ import annotations

import asyncio
import logging
from functools import partial

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from webcrawl import clock
from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.file_sink import FILE_KINDS, KEEP, size_limits
from webcrawl.components.robots import IS_ROBOTS
from webcrawl.components.session import Component
from webcrawl.components.startup import options
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.transport import Transport
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.extraction.file_formats import sniff_media
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry
from webcrawl.net.spool import SPILL_AT
from webcrawl.outcome import Outcome
from webcrawl.storage.captures import Capture, Captures
from webcrawl.urls import normalize, origin_of

logger = logging.getLogger(__name__)


class Replay(Component):
    """The last downloader middleware. It lets nothing through to a host's clock or a handler."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        super().__init__(crawler)
        sources = options.replay_folders(settings)
        self.captures = Captures(sources, self._session.opening.folder.path)
        self._transport = Transport(crawler)
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._reads_robots = isinstance(crawler.spider, Configurable)
        crawler.signals.connect(self.captures.close, signals.spider_closed)

    async def process_request(self, request: Request) -> Response | None:
        if request.url.startswith(("file:", "data:")):
            return None
        if (url := normalize(request.url)) is None:
            raise OutcomeError(Outcome.NOT_ARCHIVED)
        visit = self._session.by_request.get(request.id)
        if visit and self._reads_robots:
            await self._read_robots(visit.lease.host, origin_of(visit.lease.entry.url))
        exchange = await self._find(request, url)
        if IS_ROBOTS in request.meta and (not exchange or exchange.status >= 400):
            return Response(request.url, 404)
        if exchange is None:
            raise OutcomeError(Outcome.NOT_ARCHIVED)
        if visit:
            visit.exchange = exchange
        request.meta["download_latency"] = 0.0
        self._transport.check_whole(request, exchange.truncated)
        return self._transport.response(request, exchange)

    async def _find(self, request: Request, url: str) -> Exchange | None:
        limit = int(request.meta.get("download_maxsize", self._max_size)) or None
        find = partial(self.captures.find, request.method, url, request.body)
        try:
            capture = find(SPILL_AT if KEEP in request.meta else limit)
            if capture and KEEP in request.meta and len(capture.exchange.body) == SPILL_AT:
                if capture.exchange.status == 200 and (found := sniff_media(capture.exchange.body)):
                    return await self._spool(request, capture, found.kind)
                capture = find(limit)
        except UserError as error:
            logger.warning("%s", error)
            raise OutcomeError(Outcome.DAMAGED_ARCHIVE) from None
        return capture.exchange if capture else None

    async def _spool(self, request: Request, capture: Capture, kind: str) -> Exchange:
        """A large file goes to disk, as it would online."""
        if kind not in request.meta[KEEP]:
            raise OutcomeError(FILE_KINDS[kind].unwanted)
        exchange = await self._session.archive.spool(*capture)
        assert exchange.body_file is not None
        limit = request.meta.get("download_maxsize", size_limits(self._crawler)[kind])
        if 0 < limit < exchange.body_file.stat().st_size:
            self._session.archive.partials.discard(exchange.body_file)
            raise OutcomeError(Outcome.FILE_TOO_LARGE)
        return exchange

    async def _read_robots(self, host: Host, origin: str) -> None:
        """For the sitemaps that it names. Its rules are moot, as the site is not asked."""
        robots = self._session.preflight.robots
        if not robots.get(host, origin, clock.now()):
            await robots.fetch(host, origin, {})
            host.clock.crawl_delay, host.clock.next_at, host.clock.parked = 0.0, 0.0, ""

    async def seed_every_page(self) -> None:
        session = self._session
        # Seeds proper are exempt from `allow` and `deny`, which are here to choose among them.
        depth = int(bool(session.opening.bounds.allow or session.opening.bounds.deny))
        for batch in self.captures.pages():
            for url in filter(None, map(normalize, batch)):
                session.admission.admit(Entry(url, depth, seed=True))
            internals.wake(self._crawler.engine)
            await asyncio.sleep(0)
