"""A crawl's life in one process: open the folder, commit about once a second, and close."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, suppress

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider

from webcrawl import clock
from webcrawl.cluster.board import Member
from webcrawl.cluster.team import Team
from webcrawl.components import internals
from webcrawl.components.ending import ExitStatus, decide_ending
from webcrawl.components.lifecycle import Lifecycle
from webcrawl.components.meter import Meter
from webcrawl.components.preflight import Preflight
from webcrawl.components.session import Component, Hooks, Session
from webcrawl.components.startup import options
from webcrawl.components.startup.logged_items import LoggedItems
from webcrawl.components.startup.migration import plan_migration
from webcrawl.components.startup.opening import Configurable, check_free_space, open_crawl, rules_of
from webcrawl.components.throttle import Throttle
from webcrawl.errors import UserError
from webcrawl.feeds.follower import Feeds
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.set_aside import bring_back
from webcrawl.frontier.state import CrawlState
from webcrawl.net.addresses import AddressRule
from webcrawl.outcome import Outcome
from webcrawl.shards import PRIVATE_SHARD, SHARDS

_SET_ASIDE_REVIEW = 60


class Run(Component):
    """The extension that builds the crawl's parts. It alone commits, and it commits last of all."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings, spider = crawler, crawler.settings, crawler.spider
        assert spider is not None
        self._own_spider = own = spider if isinstance(spider, Configurable) else None
        try:
            self.session = session = self._open(AddressRule(settings.getlist("ALLOWED_NETWORKS")))
        except OSError as error:
            raise UserError(f"Cannot open the crawl folder: {error}") from error
        opening, state, hooks = session.opening, self._state, session.hooks
        self._throttle = Throttle(state.frontier, options.requests_per_address(settings))
        meter = Meter(opening.folder.path, state)
        hooks.save.append(meter.save)
        hooks.shards_changed.append(self._review_kept_out)
        self._team = None
        if not opening.is_alone:
            place = opening.folder, opening.manifest, opening.number, opening.shared
            self._team = Team(crawler, state, self, *place, own.arguments if own else None)
            hooks.report.append(self._team.report)
        self.lifecycle = Lifecycle(crawler, state, self._throttle, meter, self._team)
        state.open_shards([*range(0 if self._team else SHARDS), PRIVATE_SHARD], clock.now())
        #: Each is told Scrapy's reason and the summary's further rows, once the ending is known.
        self.on_end: list[Callable[[str, list[tuple[str, str]]], None]] = []
        self._exit_status, self._closing = ExitStatus(crawler), False
        vars(crawler)["webcrawl_run"] = self
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._end_if_incomplete, signals.spider_idle)
        crawler.signals.connect(self._close, signals.spider_closed)
        if own:
            own.open()

    @staticmethod
    def of(crawler: Crawler) -> Run:
        run: Run = vars(crawler)["webcrawl_run"]
        return run

    def _open(self, address_rule: AddressRule) -> Session:
        crawler, settings, hooks = self._crawler, self._crawler.settings, Hooks()
        assert crawler.spider is not None
        opening = open_crawl(crawler.spider, settings)
        # The first worker writes the feeds, from the item logs of all.
        feeds = {} if opening.number else settings.getdict("LOCAL_FEEDS")
        self.feeds = Feeds(opening.folder.path, feeds, settings, crawler.spider) if feeds else None
        checkpoint = Checkpoint(opening.folder, opening.manifest.writer(opening.number))
        if logged := LoggedItems(checkpoint.store, checkpoint.tally):
            checkpoint.outputs.holds_item = logged.take
        politeness = options.politeness_by_host(settings)
        longest = settings.getint("URLLENGTH_LIMIT")
        self._state = state = CrawlState(checkpoint, opening.bounds, politeness, longest, hooks)
        preflight = Preflight(crawler, state, address_rule, hooks.robots_fetched)
        return Session(crawler, opening, state, hooks, preflight)

    def _review_kept_out(self, shards: set[int]) -> None:
        session, kept_out = self.session, self.session.admission.kept_out
        shards = (shards & session.frontier.shards) - {PRIVATE_SHARD}
        if self._own_spider:
            plan_migration(session.opening.folder, session.frontier.store, kept_out, shards)
        rules = rules_of(self._own_spider, self._crawler.settings)
        kept_out.open(shards, rules, session.preflight.robots.expire)

    def _start(self) -> None:
        # What start-up made stays, and a page's objects are freed as soon as it is done.
        gc.freeze()
        gc.set_threshold(20_000)
        self._committer = self.session.start_task(self._keep_committing())
        if self._team:
            self._team.start(self.session.start_task(self._team.node.run()))

    def finish_seeding(self) -> None:
        """The spider's `start` has given its last seed."""
        if self._team:
            self._team.seeding = False
        else:
            self.set_seeding(False)

    def set_seeding(self, seeding: bool) -> None:
        """While seeds are coming, a link is not refused for want of one that is a bit late."""
        admission = self.session.admission
        was_seeding, admission.loading_seeds = admission.loading_seeds, seeding
        if was_seeding and not seeding:
            admission.decide_undecided(self.session.frontier.shards)
        self.session.preflight.seeds_changed(finished=not seeding)

    async def _keep_committing(self) -> None:
        session, settings = self.session, self._crawler.settings
        next_review = clock.now() + _SET_ASIDE_REVIEW
        while session.may_commit:
            with suppress(TimeoutError):
                async with asyncio.timeout(settings.getfloat("CHECKPOINT_INTERVAL")):
                    await session.commit_due.wait()
            session.commit_due.clear()
            if self._closing:
                return
            if clock.now() > next_review:
                next_review = clock.now() + _SET_ASIDE_REVIEW
                bring_back(session.frontier, session.tally, session.frontier.shards, clock.now())
            await self._commit()
            if self.feeds:
                await asyncio.to_thread(self.feeds.follow, session.total().lengths)
            session.preflight.seeds_changed(finished=not session.admission.loading_seeds)
            self._throttle.release_waiting()
            internals.wake(self._crawler.engine)
            try:
                check_free_space(session.opening.folder, settings)
            except UserError as error:
                session.stop("disk_full", str(error))

    async def _commit(self) -> None:
        if self.session.may_commit:
            await (self._team.node.commit() if self._team else self._state.commit())

    def left(self) -> int:
        """The URLs that are left on hosts that had given pages, in the whole crawl."""
        board = self._team.node.board if self._team else None
        return sum((board.left if board else self.session.frontier.left()).values())

    def _end_if_incomplete(self) -> None:
        if self.left() and not internals.start_failed(self._crawler.engine):
            raise CloseSpider("incomplete")

    async def _close(self, reason: str, error: bool) -> None:
        session, team, opening = self.session, self._team, self.session.opening
        if error or reason == "memusage_exceeded":
            session.failure = session.failure or f"The crawl was ended by {reason}"
        self._closing = True
        session.commit_due.set()
        if team:
            await team.stop()
        await asyncio.wait([self._committer])
        await session.preflight.close()
        await asyncio.wait([session.start_task(self._commit())])
        if team:
            await team.close(cleanly=session.may_commit)
        rows = [row for report in session.hooks.report for row in report()]
        for close in session.hooks.close:
            await close()
        with self._noting_failure():
            if self.feeds:
                self.feeds.close(session.total().lengths)
        decide_ending(session, reason, team.node.board if team else None)
        with self._noting_failure():
            session.archive.partials.close(keep=not opening.manifest.finished)
            if not opening.number:
                opening.folder.save(opening.manifest)
        if session.failure:
            opening.manifest.ending = "failed"
        self._state.close()
        opening.folder.release()
        try:
            for on_end in self.on_end:
                on_end(reason, rows)
        finally:
            self._exit_status.set(session, reason)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UserError) as error:
            self.session.failure = self.session.failure or f"A write failed: {error}"

    # The rest is what `Team` needs of its process.

    def stops_asked(self) -> int:
        return internals.stops_asked(self._crawler.engine)

    def stop(self, reason: str, failure: str | None = None) -> None:
        self.session.stop(reason, failure)

    def commit_soon(self) -> None:
        self.session.commit_due.set()

    def is_checking(self, shard: int) -> bool:
        return any(host.shard == shard for host in self.session.preflight.tasks)

    def turn_at(self, host_name: str) -> AbstractAsyncContextManager[Outcome | None]:
        return self._throttle.turn_for_another(self.session.frontier.hosts[host_name])

    def counts(self) -> dict[str, int]:
        return {k: n for counts in self.session.hooks.shared_counts for k, n in counts().items()}

    def heard_from(self, peers: Mapping[str, Member]) -> None:
        for peers_reported in self.session.hooks.peers_reported:
            peers_reported(peers)
        internals.wake(self._crawler.engine)
