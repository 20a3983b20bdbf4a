"""One run of a crawl: opens its folder, commits about once a second, and closes it."""

from __future__ import annotations

import asyncio
import logging
import math
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from webcrawl import __version__, clock
from webcrawl.components import internals, options
from webcrawl.components.clearance import Clearance
from webcrawl.components.throttle import BAD_CERTIFICATE, NO_SUCH_HOST, Throttle
from webcrawl.components.trips import Trips
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.feeds import Feeds
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.archive import Archive
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.ledger import PAGE, Ledger, Visit
from webcrawl.frontier.postponed import bring_back
from webcrawl.net.addresses import AddressRule
from webcrawl.policies.scope import Bounds
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.itemlog import ItemLog
from webcrawl.storage.warc import WarcWriter, read_exchange
from webcrawl.urls import SHARDS

logger = logging.getLogger(__name__)

_WRITER = "0"


@runtime_checkable
class Configurable(Protocol):
    """A spider whose arguments hold across resumes, and set the crawl's bounds."""

    arguments: dict[str, Any]

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        """Check the arguments over those `saved` by earlier runs, if any. Raises UserError."""

    def open(self) -> None: ...

    def prepare(self, visit: Visit, request: Request) -> None: ...


class Session:
    """The extension through which the scheduler, the downloader and spiders share the crawl."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        assert crawler.spider is not None
        options.check_settings(settings)
        address_rule = AddressRule(settings.getlist("ALLOWED_NETWORKS"))
        try:
            self._open_folder(crawler.spider)
            self.feeds = Feeds(
                self.folder.path, settings.getdict("LOCAL_FEEDS"), settings, crawler.spider
            )
            self.checkpoint = checkpoint = Checkpoint(self.folder, _WRITER)
        except OSError as error:
            raise UserError(f"Cannot open the crawl folder: {error}") from error
        self.tally = checkpoint.tally
        self.frontier = Frontier(
            checkpoint.store, options.politeness_by_host(settings), self.bounds.max_pages_per_host
        )
        self.admission = Admission(
            self.frontier, self.tally, self.bounds, settings.getint("URLLENGTH_LIMIT")
        )
        self.ledger = Ledger(self.frontier, self.tally, ItemLog(checkpoint.outputs))
        self.trips = Trips(crawler, self.ledger, checkpoint, self.fail)
        self.throttle = Throttle(self.frontier, options.requests_per_address(settings))
        self.clearance = Clearance(crawler, self.frontier, address_rule)
        self._archive = self._open_archive() if settings.getbool("WARC_ENABLED") else None
        #: Called before each commit, to put in the store what they keep in memory.
        self.savers: list[Callable[[], None]] = [self.ledger.save, self.frontier.save]
        #: Each gives more rows for the closing summary: a label and a text.
        self.reporters: list[Callable[[], Iterable[tuple[str, str]]]] = []
        #: Why the run failed, if it did.
        self.failure: str | None = None
        self._broken = False
        self._closing = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self.frontier.open(range(SHARDS), clock.now())
        self.ledger.open(range(SHARDS))
        bring_back(self.frontier, self.tally, range(SHARDS), math.inf)
        self.pages_before = self.tally[PAGE]
        crawler.signals.connect(self._start, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        session = cls(crawler)
        crawler.webcrawl_session = session  # type: ignore[attr-defined]
        if isinstance(crawler.spider, Configurable):
            crawler.spider.open()
        return session

    @staticmethod
    def of(crawler: Crawler) -> Session:
        session: Session = crawler.webcrawl_session  # type: ignore[attr-defined]
        return session

    def _open_folder(self, spider: Spider) -> None:
        settings = self._crawler.settings
        own = spider if isinstance(spider, Configurable) else None
        arguments = own.arguments if own else options.attributes_as_arguments(spider)
        if path := settings["CRAWL_DIR"] or settings["JOBDIR"]:
            self.folder = CrawlFolder(Path(path).expanduser())
        else:
            root = Path(settings["CRAWLS_ROOT"]).expanduser()
            self.folder = CrawlFolder.for_command(root, spider.name, arguments)
        earlier = self.folder.manifest()
        self.bounds = own.configure(earlier.arguments if earlier else None) if own else Bounds()
        if own and (limit := settings.getint("DEPTH_LIMIT")):
            given = self.bounds.max_depth
            self.bounds = replace(
                self.bounds, max_depth=limit if given is None else min(given, limit)
            )
        self.resumed = earlier is not None
        self.manifest = self.folder.claim(spider.name)
        self._check_free_space()
        self.manifest.arguments = own.arguments if own else {}
        self.manifest.finished = False
        self.folder.save(self.manifest)

    def _open_archive(self) -> Archive:
        settings = self._crawler.settings
        info = {
            "software": f"webcrawl/{__version__}",
            "http-header-user-agent": settings["USER_AGENT"] or "",
            "robots": "obey" if settings.getbool("ROBOTSTXT_OBEY") else "ignore",
        }
        writer = WarcWriter(self.checkpoint.outputs, settings.getint("WARC_MAX_SIZE"), info)
        return Archive(writer, self.checkpoint.store)

    def archive(self, exchange: Exchange, visit: Visit | None) -> None:
        try:
            archived = self._archive.add(exchange, document=bool(visit)) if self._archive else None
        except OSError as error:
            self.fail(error)
            raise
        if visit is not None:
            visit.exchange, visit.archived = exchange, archived

    def replay(self, visit: Visit) -> Exchange | None:
        """The response that an earlier run archived for this visit, before it was cut short."""
        if visit.archived and (self.folder.path / visit.archived.position.file).exists():
            visit.exchange = read_exchange(self.folder.path, visit.archived.position)
        return visit.exchange

    def _start(self) -> None:
        self._tasks.append(asyncio.create_task(self._keep_committing()))

    async def _keep_committing(self) -> None:
        interval = self._crawler.settings.getfloat("CHECKPOINT_INTERVAL")
        next_review = clock.now() + 60
        while not self._broken:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), interval)
            if self._closing.is_set():
                return
            if clock.now() > next_review:
                next_review = clock.now() + 60
                bring_back(self.frontier, self.tally, range(SHARDS), clock.now())
            await self._commit()
            self.frontier.seen.maintain()
            self.clearance.seeds_changed(finished=False)
            self.throttle.release_crowded()
            internals.wake(self._crawler.engine)
            try:
                self._check_free_space()
            except UserError as error:
                self._stop(str(error), "disk_full", "graceful")

    async def _commit(self) -> None:
        if self._broken:
            return
        try:
            for save in self.savers:
                save()
            await self.checkpoint.commit(
                clock.now(), self.frontier.queued, self.frontier.live_hosts
            )
            await asyncio.to_thread(self.feeds.follow, self.checkpoint.status.lengths)
        except (OSError, UserError) as error:
            self.fail(error)

    def _check_free_space(self) -> None:
        total, _, free = shutil.disk_usage(self.folder.path)
        reserve = min(self._crawler.settings.getint("MIN_FREE_DISK"), total // 10)
        if free < reserve:
            raise UserError(
                f"Only {free / 1e6:,.0f} MB are free on the disk of {self.folder.path}, and "
                f"{reserve / 1e6:,.0f} MB are to stay free (MIN_FREE_DISK)"
            )

    def fail(self, error: Exception) -> None:
        """A write has failed. Nothing more is committed, so nothing unwritten is acknowledged."""
        self._broken = True
        self._stop(f"A write failed: {error}", "write_failed", "fast")

    def _stop(self, message: str, reason: str, mode: Any) -> None:
        if self.failure is None:
            self.failure = message
            closing = self._crawler.engine.close_spider_async(reason=reason, mode=mode, error=True)
            self._tasks.append(asyncio.create_task(closing))

    def parked(self) -> dict[str, int]:
        """How many URLs wait for the next run, by cause."""
        counts = {
            name.partition("/")[2]: count
            for name, count in self.tally.items()
            if name.startswith("parked/") and count > 0
        }
        for host in self.frontier.hosts.loaded.values():
            if (cause := host.clock.parked) and host.queued:
                counts[cause] = counts.get(cause, 0) + host.queued
        return counts

    async def close(self, reason: str) -> None:
        self._closing.set()
        if self._tasks:
            await self._tasks[0]
        await self.clearance.close()
        await self._commit()
        self.notes = [row for report in self.reporters for row in report()]
        try:
            self.feeds.close(self.checkpoint.status.lengths)
            if reason == "finished" and not self.failure and self._nothing_is_left():
                self.manifest.finished = True
                self.folder.save(self.manifest)
        except (OSError, UserError) as error:
            self.failure = self.failure or f"A write failed: {error}"
        self.frontier.seen.close()
        self.checkpoint.close()
        self.folder.release()

    def _nothing_is_left(self) -> bool:
        """Parked hosts keep a crawl unfinished, until a resume gets nothing more from them."""
        pages = self.tally[PAGE]
        if self.bounds.max_pages is not None and pages >= self.bounds.max_pages:
            return True
        hopeless = not self.parked().keys() - {NO_SUCH_HOST, BAD_CERTIFICATE}
        return hopeless or (self.resumed and pages == self.pages_before)
