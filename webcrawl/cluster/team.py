"""Joins one Scrapy engine to the other workers of its crawl."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider

from webcrawl.cluster.board import Board, Member
from webcrawl.cluster.hub import Hub
from webcrawl.cluster.mailbox import Mailbox
from webcrawl.cluster.node import Node
from webcrawl.cluster.pushed_seeds import PushedSeeds, linger
from webcrawl.cluster.rebalance import shares
from webcrawl.cluster.remote_turns import RemoteTurns
from webcrawl.cluster.workers import Workers
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.state import CrawlState
from webcrawl.outcome import Outcome
from webcrawl.storage.folder import FORMAT, CrawlFolder, Manifest

if TYPE_CHECKING:
    from webcrawl.cluster.redis_access import RedisAccess

logger = logging.getLogger(__name__)

#: Scrapy's limits, and the statistics that they are compared with, summed over the workers.
_LIMITS = {
    "CLOSESPIDER_PAGECOUNT": "response_received_count",
    "CLOSESPIDER_ITEMCOUNT": "item_scraped_count",
    "CLOSESPIDER_ERRORCOUNT": "spider_exceptions/count",
}


@dataclass
class Shared:
    """A crawl in Redis, as it was when this process joined it."""

    access: RedisAccess
    name: str
    board: Board


class Process(Protocol):
    """What a team needs of the run that it is part of."""

    def stops_asked(self) -> int: ...
    def stop(self, reason: str, failure: str | None = None) -> None: ...
    def commit_soon(self) -> None: ...
    def set_seeding(self, seeding: bool) -> None: ...
    def is_checking(self, shard: int) -> bool: ...
    def turn_at(self, host_name: str) -> AbstractAsyncContextManager[Outcome | None]: ...
    def counts(self) -> dict[str, int]: ...
    def heard_from(self, peers: Mapping[str, Member]) -> None: ...


def _hub(folder: CrawlFolder, manifest: Manifest, number: int, shared: Shared | None) -> Hub:
    if shared:
        return shared.access.hub(shared.name, shared.board.id)
    mailbox = Mailbox(folder.mailbox_path)
    if not number:
        board = Board("", FORMAT, seeded=True)
        for name, status in folder.statuses().items():
            board.members[name] = Member(alive=False, pages=status.tally.get(Outcome.PAGE, 0))
        for name, share in shares(manifest, manifest.workers).items():
            member = board.members.setdefault(name, Member())
            member.alive, member.shards, member.seeding = True, bytes(sorted(share)), name == "0"
        mailbox.reset(board)
    return mailbox


class Team:
    """Keeps this engine open until every worker is done. The first worker runs the others."""

    def __init__(
        self,
        crawler: Crawler,
        state: CrawlState,
        process: Process,
        folder: CrawlFolder,
        manifest: Manifest,
        number: int,
        shared: Shared | None,
        arguments: dict[str, Any] | None,
    ) -> None:
        """`arguments` are None for an ordinary spider."""
        self._crawler, self._state, self._process = crawler, state, process
        self._folder, self._count = folder, 0 if number else manifest.workers
        self.commit_soon: Callable[[], None] = process.commit_soon
        self.set_seeding: Callable[[bool], None] = process.set_seeding
        hub = _hub(folder, manifest, number, shared)
        self.node = node = Node(hub, state, self, crawler.settings.getfloat("SHARD_LEASE"))
        # With no seeds, a spider of ours waits for another node's, or for some to be pushed.
        node.has_seeds = arguments is None or bool(arguments.get("seeds"))
        node.arguments = {k: v for k, v in (arguments or {}).items() if k != "seeds"}
        self._turns = RemoteTurns(node, state.frontier.shards, process.turn_at, self.is_stopping)
        self._pushed: PushedSeeds | None = None
        if shared:
            self._pushed = PushedSeeds(crawler, state, node, self.is_stopping, arguments is None)
            node.linger = linger(crawler)
            node.has_seeds |= node.linger > 0
            state.frontier.hooks.shards_changed.append(self._discount_late_requests)
            if not shared.access.durable and not number:
                logger.warning("If this Redis restarts, it forgets the crawl: set appendonly yes")
        #: This worker's own `start` has more to give.
        self.seeding = True
        self._workers: Workers | None = None
        self._rounds_since_an_exit = self._stops_passed_on = 0
        crawler.signals.connect(self._stay_open, signals.spider_idle)

    def start(self, task: asyncio.Task[None]) -> None:
        """`task` runs the node."""
        self._task, path = task, self._folder.path
        if self._count:
            lock = self._folder.lock_descriptor
            self._workers = Workers(self._count, path, lock, self._worker_ended)

    def report(self) -> Iterator[tuple[str, str]]:
        if self._pushed and (board := self.node.board):
            nodes = len({name.partition(".")[0] for name in board.members})
            yield "Cluster", f"pages {board.pages:,}, queued {sum(board.queued):,}, nodes {nodes}"

    def _discount_late_requests(self, shards: set[int]) -> None:
        """Requests that outlasted a lease are not parked here: their shard's owner has them."""
        self._state.tally.pop(Outcome.LEASE_RAN_OUT, None)

    def _stay_open(self) -> None:
        if not (self.node.board and self.node.board.finished):
            raise DontCloseSpider

    async def confirm_turn(self, host: Host) -> Outcome | None:
        """Just before a request leaves: the reason why it may not. `end_turn` must follow."""
        if not await self.node.confirm_lease(host.shard):
            return Outcome.LEASE_RAN_OUT
        return None if self.node.owns(host.shard) else await self._turns.ask(host.name)

    def end_turn(self) -> None:
        self._turns.withdraw()

    def is_idle(self) -> bool:
        return self._crawler.engine.running and self._crawler.engine.spider_is_idle()

    def is_stopping(self) -> bool:
        return self._process.stops_asked() > 0

    def is_busy_with(self, shard: int) -> bool:
        is_visiting = self._state.visits.has_unfinished(shard)
        return is_visiting or self._process.is_checking(shard) or self._turns.has_granted(shard)

    def run_counts(self) -> dict[str, int]:
        return self._process.counts() | {
            limit: self._crawler.stats.get_value(name, 0)
            for limit, name in _LIMITS.items()
            if self._crawler.settings.getint(limit)
        }

    async def take_pushed_seeds(self) -> bool:
        return self._pushed is not None and await self._pushed.take()

    def on_board(self, board: Board) -> None:
        process = self._process
        self._turns.follow(board)
        if (limit := self._state.bounds.max_pages) is not None and board.pages >= limit:
            self._state.frontier.close_pages()
        counts: Counter[str] = Counter()
        for member in board.living().values():
            counts.update(member.counts)
        for name, count in counts.items():
            if 0 < self._crawler.settings.getint(name) <= count:
                process.stop(name.lower())
        # This board may have been read just before the worker marked it as finished.
        self._rounds_since_an_exit += bool(self._rounds_since_an_exit)
        if self._rounds_since_an_exit > 2 and not board.finished:
            process.stop("worker_stopped")
        self._pass_on_stops()
        process.heard_from({n: m for n, m in board.members.items() if n != self.node.name})

    def _worker_ended(self, number: int, failed: bool) -> None:
        if failed:
            self._process.stop("worker_failed", f"Worker {number} could not go on")
        self._rounds_since_an_exit = self._rounds_since_an_exit or 1

    def _pass_on_stops(self) -> None:
        wanted = self._process.stops_asked()
        if wanted == 1 and self.node.board and self.node.board.finished:
            return  # they end by themselves
        if self._workers and self._stops_passed_on < wanted:
            self._stops_passed_on += 1
            self._workers.stop()

    async def stop(self) -> None:
        """Before the last commit."""
        self._task.cancel()
        self._turns.close()
        await asyncio.wait([self._task])

    async def close(self, *, cleanly: bool) -> None:
        """After the last commit. Returns when the other processes here have ended too."""
        await self.node.leave(cleanly=cleanly)
        while self._workers and self._workers.any_left:
            self._pass_on_stops()
            await asyncio.sleep(0.02)
