"""One run of a crawl: sets up its parts, commits about once a second, and closes them."""

from __future__ import annotations

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider

from webcrawl import clock
from webcrawl.arguments import REVISITING
from webcrawl.cluster.team import Team
from webcrawl.components import internals
from webcrawl.components.archive import Archiving
from webcrawl.components.lifecycle import Trips
from webcrawl.components.meter import Meter
from webcrawl.components.preflight import Preflight
from webcrawl.components.startup import options
from webcrawl.components.startup.migration import find_kept_out
from webcrawl.components.startup.opening import Configurable, check_free_space, open_crawl
from webcrawl.components.throttle import Throttle
from webcrawl.errors import UserError
from webcrawl.feeds import Feeds
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.set_aside import bring_back
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.visits import PAGE
from webcrawl.net.addresses import AddressRule
from webcrawl.shards import PRIVATE_SHARD, SHARDS
from webcrawl.storage.folder import Ending, Status
from webcrawl.terminal.summary import by_cause, parked_urls

logger = logging.getLogger(__name__)

#: A change in one of these settings may let in a URL that was kept out.
_LIMITING = (
    *("DEPTH_LIMIT", "URLLENGTH_LIMIT", "ALLOWED_NETWORKS"),
    *("ROBOTSTXT_OBEY", "ROBOTSTXT_USER_AGENT", "USER_AGENT"),
)
_NOT_LIMITING = "seeds", "max_pages", "max_pages_per_host", "order", "topic", *REVISITING
_ENDING_FOR: dict[str, Ending] = {"shutdown": "stopped", "incomplete": "incomplete"}


class Pacer(Protocol):
    """Holds a crawl to a budget of fetches, and decides when it has no more to do."""

    def allows(self, now: float) -> bool: ...
    def has_work(self, *, queued: bool) -> bool: ...
    def counts(self) -> dict[str, int]: ...


class Session:
    """The extension through which the scheduler, the downloader and spiders share the crawl."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        assert crawler.spider is not None
        address_rule = AddressRule(settings.getlist("ALLOWED_NETWORKS"))
        #: Why the run failed, if it did.
        self.failure: str | None = None
        #: Each gives more rows for the closing summary: a label and a text.
        self.reporters: list[Callable[[], Iterable[tuple[str, str]]]] = []
        #: Each is awaited before the ending is decided, as it may yet report a failure.
        self.before_ending: list[Callable[[], Awaitable[object]]] = []
        self.pacer: Pacer | None = None
        self.commit_due = asyncio.Event()
        self._broken = self._closing = False
        self._tasks: set[asyncio.Task[None]] = set()
        try:
            self.opening = opening = open_crawl(crawler.spider, settings)
            self.folder, self.manifest = opening.folder, opening.manifest
            # The first worker writes the feeds, from the item logs of all.
            feeds = {} if opening.number else settings.getdict("LOCAL_FEEDS")
            self.feeds = Feeds(self.folder.path, feeds, settings, crawler.spider) if feeds else None
            self.checkpoint = Checkpoint(self.folder, self.manifest.writer(opening.number))
            self.archiving = Archiving(self.folder, self.checkpoint, settings, self.fail)
        except OSError as error:
            raise UserError(f"Cannot open the crawl folder: {error}") from error
        self.state = state = CrawlState(
            self.checkpoint,
            opening.bounds,
            options.politeness_by_host(settings),
            settings.getint("URLLENGTH_LIMIT"),
        )
        self.bounds, self.tally, self.savers = state.bounds, state.tally, state.savers
        self.frontier, self.admission, self.visits = state.frontier, state.admission, state.visits
        self.partials = self.archiving.partials
        self.meter = Meter(self.folder.path, state)
        self.savers.append(self.meter.save)
        self.trips = Trips(crawler, self.visits, self.checkpoint, self.meter, self.fail)
        self.throttle = Throttle(self.frontier, options.requests_per_address(settings))
        self.preflight = Preflight(crawler, self.frontier, address_rule)
        state.shard_listeners.append(self.preflight.robots.forget)
        self._watch_kept_out()
        self._others = self._read_others()
        alone = not (opening.shared or self.manifest.workers > 1 or self._others.at)
        self.team = None if alone else Team(crawler, self, opening)
        state.open_shards([*range(SHARDS if alone else 0), PRIVATE_SHARD], clock.now())
        self.pages_before = self.total().tally.get(PAGE, 0)
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._end_if_incomplete, signals.spider_idle)

    def _watch_kept_out(self) -> None:
        kept_out, robots = self.state.kept_out, self.preflight.robots
        spider = self._crawler.spider
        given: dict[str, Any] = {}
        if isinstance(spider, Configurable):
            given = spider.arguments
            kept_out.migrate = partial(
                find_kept_out, self.folder, self.frontier.store, add=kept_out.add
            )
        rules = sorted((k, v) for k, v in given.items() if k not in _NOT_LIMITING)
        kept_out.rules = keys.digest(str([rules, *map(self._crawler.settings.get, _LIMITING)]))
        kept_out.expire_robots, robots.on_change = robots.expire, kept_out.review_robots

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

    def _read_others(self) -> Status:
        statuses = self.folder.statuses()
        return Status.sum(s for name, s in statuses.items() if name != self.checkpoint.writer)

    def total(self) -> Status:
        """The counts of all the folder's workers: live, until the run has closed."""
        own = self.checkpoint.status
        if not self._closing:
            frontier = self.frontier
            own = Status(0, own.lengths, self.tally, frontier.queued, frontier.live_hosts)
        return Status.sum([self._others, own])

    def may_start_request(self, now: float) -> bool:
        """False without a lease, and while the visits in progress could spend `max_pages`."""
        node = self.team.node if self.team else None
        if node and not node.may_fetch(now):
            return False
        if self.pacer and not self.pacer.allows(now):
            return False
        if (limit := self.bounds.max_pages) is None or not self.frontier.pages_open:
            return True
        if self.state.pages >= limit:
            self.frontier.close_pages()
            return True
        return self.state.pages_left(node.granted if node else limit) > 0

    def set_seeding(self, seeding: bool) -> None:
        """While seeds are coming, a link is not turned away for want of one that is a bit late."""
        if self.admission.loading_seeds and not seeding:
            self.admission.loading_seeds = False
            self.admission.decide_undecided(self.frontier.shards)
        self.admission.loading_seeds = seeding
        self.preflight.seeds_changed(finished=not seeding)

    def watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task that the crawl cannot do without."""

        def check(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.fail(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(check)
        return task

    def _start(self) -> None:
        # What start-up made stays, and a page's objects are freed as soon as it is done.
        gc.freeze()
        gc.set_threshold(20_000)
        self._committer = self.watch(self._keep_committing())
        if self.team:
            self.team.start()

    async def _keep_committing(self) -> None:
        settings = self._crawler.settings
        next_review = clock.now() + 60
        while not self._broken:
            with suppress(TimeoutError):
                async with asyncio.timeout(settings.getfloat("CHECKPOINT_INTERVAL")):
                    await self.commit_due.wait()
            self.commit_due.clear()
            if self._closing:
                return
            if clock.now() > next_review:
                next_review = clock.now() + 60
                bring_back(self.frontier, self.tally, self.frontier.shards, clock.now())
            await self._commit()
            self._others = self._read_others() if self.team else self._others
            if self.feeds:
                await asyncio.to_thread(self.feeds.follow, self.total().lengths)
            self.preflight.seeds_changed(finished=not self.state.seeding)
            self.throttle.release_crowded()
            internals.wake(self._crawler.engine)
            try:
                check_free_space(self.folder, settings)
            except UserError as error:
                self.stop("disk_full", str(error))

    async def _commit(self) -> None:
        if not self._broken:
            await (self.team.node.commit() if self.team else self.state.commit())

    def fail(self, error: Exception) -> None:
        """Stop at once and commit nothing more, so that nothing unwritten is acknowledged."""
        self._broken = True
        if not isinstance(error, OSError | UserError):
            logger.error("Internal error", exc_info=error)
        message = f"A write failed: {error}" if isinstance(error, OSError) else str(error)
        reason = "write_failed" if isinstance(error, OSError) else "error"
        self.stop(reason, message or type(error).__name__, "fast")

    def stop(self, reason: str, failure: str | None = None, mode: Any = "graceful") -> None:
        self.failure = self.failure or failure
        engine = self._crawler.engine
        if engine.running or mode == "fast":
            self.watch(engine.close_spider_async(reason=reason, mode=mode, error=bool(failure)))

    def left(self) -> int:
        """The URLs that are left on hosts that had given pages, in the whole crawl."""
        board = self.team.node.board if self.team else None
        return sum((board.left if board else self.frontier.left()).values())

    def _end_if_incomplete(self) -> None:
        if self.left() and not internals.start_failed(self._crawler.engine):
            raise CloseSpider("incomplete")

    async def close(self, reason: str, *, error: bool = False) -> None:
        """`reason` and `error` are as Scrapy gives them. Sets `manifest.ending`."""
        if error or reason == "memusage_exceeded":
            self.failure = self.failure or f"The crawl was ended by {reason}"
        self._closing = True
        self.commit_due.set()
        if self.team:
            await self.team.stop()
        await asyncio.wait([self._committer])
        await self.preflight.close()
        await asyncio.wait([self.watch(self._commit())])
        if self.team:
            await self.team.close(cleanly=not self._broken)
            self._others = self._read_others()
        self.notes = [row for report in self.reporters for row in report()]
        for wait in self.before_ending:
            await wait()
        with self._noting_failure():
            if self.feeds:
                self.feeds.close(self.total().lengths)
        self._decide_ending(reason)
        with self._noting_failure():
            self.partials.close(keep=not self.manifest.finished)
            if not self.opening.number:
                self.folder.save(self.manifest)
        if self.failure:
            self.manifest.ending = "failed"
        self.state.close()
        self.folder.release()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UserError) as error:
            self.failure = self.failure or f"A write failed: {error}"

    def _decide_ending(self, reason: str) -> None:
        """Any other reason is a budget, such as CLOSESPIDER_TIMEOUT, or the spider's own choice."""
        manifest = self.manifest
        manifest.ending = "failed" if self.failure else _ENDING_FOR.get(reason, "finished")
        manifest.finished = manifest.ending == "finished"
        if manifest.finished:
            manifest.incomplete_at = None
        elif manifest.ending == "incomplete":
            manifest.incomplete_at = manifest.incomplete_at or time.time()
        is_judged = not (self.opening.number or self.opening.inspecting or reason == "shutdown")
        if is_judged and not (self.failure or self._has_results()):
            manifest.ending, self.failure = "failed", f"Nothing was fetched: {self.why_nothing()}"

    def _has_results(self) -> bool:
        tally, board = self.total().tally, self.team.node.board if self.team else None
        return bool(tally.get("items") or tally.get(PAGE) or (board and board.pages))

    def why_nothing(self) -> str:
        total = self.total()
        tally = total.tally
        causes = {**by_cause(tally, "failed"), **by_cause(tally, "skipped"), **parked_urls(total)}
        return ", ".join(causes or by_cause(tally, "fetched")) or "there was no usable seed"
