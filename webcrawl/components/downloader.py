"""Scrapy's downloader without its own queues: requests take turns on the frontier's clocks."""

from __future__ import annotations

import asyncio

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from webcrawl.components.internals.engine import EngineSteps
from webcrawl.components.run import Run


class Downloader(downloader.Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._lifecycle = Run.of(crawler).lifecycle
        crawler.signals.connect(self._take_over_engine, signals.spider_opened)

    def _take_over_engine(self) -> None:
        EngineSteps(self.crawler.engine, self._lifecycle.run)

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Response | Request]:
        self.active.add(request)
        return Deferred.fromFuture(asyncio.create_task(self._lifecycle.fetch(request)))

    async def stop(self) -> int:
        return self._lifecycle.drop_downloads()
