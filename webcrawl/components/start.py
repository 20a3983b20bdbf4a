"""What a spider starts from: whatever its `start` asks for is a seed."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from scrapy import Request, signals
from scrapy.core.downloader.handlers.file import FileDownloadHandler
from scrapy.core.engine import EngineState
from scrapy.crawler import Crawler
from scrapy.exceptions import NotSupported
from scrapy.http import Response

from webcrawl.components.robots import IS_ROBOTS
from webcrawl.components.run import Run
from webcrawl.components.session import Component, Session
from webcrawl.components.startup.opening import Configurable
from webcrawl.shards import shard_of
from webcrawl.urls import host_of, normalize

_OPENING = EngineState.SPIDER_OPENING, EngineState.SPIDER_OPEN, EngineState.STARTING
START = 0
#: Whose code is running: START, the id of the scheduled request that is being handled, or None.
#: `Request.parent_id` does not tell, as it may name a request that was awaited on the way.
running_for: ContextVar[int | None] = ContextVar("running_for", default=None)


def is_starting(crawler: Crawler) -> bool:
    """In `start`, in a handler of spider_opened, or in the shell, whose engine never starts."""
    return running_for.get() == START or crawler.engine.state in _OPENING


class SeedingMiddleware(Component):
    """Runs `start` in the first worker only, and says when it has given its last seed."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            if not self._session.opening.number:
                running_for.set(START)
                async for request_or_item in start:
                    yield request_or_item
                await self._seed_from_archive()
        except Exception:
            self._finish()
            raise
        self._finish()

    async def _seed_from_archive(self) -> None:
        spider, opening = self._crawler.spider, self._session.opening
        seedless = isinstance(spider, Configurable) and not spider.arguments.get("seeds")
        if seedless and opening.replaying and not opening.inspecting:
            from webcrawl.components.replay import Replay

            if replay := self._crawler.get_downloader_middleware(Replay):
                await replay.seed_every_page()

    def _finish(self) -> None:
        running_for.set(None)
        Run.of(self._crawler).finish_seeding()


class SeedHosts(Component):
    """A downloader middleware that seeds the hosts which the scheduler would not know of."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._session.hooks.shards_changed.append(self._seed_start_urls)
        crawler.signals.connect(self._opened, signals.spider_opened)

    def _opened(self) -> None:
        self._seed_start_urls(self._session.frontier.shards)

    def _seed_start_urls(self, shards: set[int]) -> None:
        """`start` may leave them for later, as when it logs in elsewhere first."""
        frontier = self._session.frontier
        urls = getattr(self._crawler.spider, "start_urls", ())
        if not (shards := shards & frontier.shards) or not isinstance(urls, list | tuple | set):
            return
        origins = {"/".join(url.split("/", 3)[:3]) for url in urls if isinstance(url, str)}
        for origin in filter(None, map(normalize, origins)):
            if shard_of(name := host_of(origin)) in shards:
                self._session.admission.scope.add_seed(frontier.hosts[name], origin)

    def process_request(self, request: Request) -> None:
        if _is_awaited_seed(self._crawler, request) and (url := normalize(request.url)):
            frontier, name = self._session.frontier, host_of(url)
            if shard_of(name) in frontier.shards:
                self._session.admission.scope.add_seed(frontier.hosts[name], url)
            else:
                frontier.hosts[name].seeded = True


def _is_awaited_seed(crawler: Crawler, request: Request) -> bool:
    """Where a seed or its robots.txt redirects to is the site's choice, and so is no seed."""
    meta = request.meta
    return is_starting(crawler) and IS_ROBOTS not in meta and "redirect_urls" not in meta


class SeedFiles(FileDownloadHandler):
    """Reads a `file:` URL that is a seed, and none that a page could have named."""

    async def download_request(self, request: Request) -> Response:
        visit = Session.of(self.crawler).by_request.get(request.id)
        if not (visit.lease.entry.seed if visit else _is_awaited_seed(self.crawler, request)):
            raise NotSupported("A file: URL must be a start URL, unless DOWNLOAD_HANDLERS has file")
        return await super().download_request(request)
