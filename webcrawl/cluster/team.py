"""Joins one Scrapy engine to the other workers of its crawl."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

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
from webcrawl.components import internals
from webcrawl.components.startup.opening import Configurable, Opening
from webcrawl.components.throttle import OutcomeError
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.visits import PAGE
from webcrawl.storage.folder import FORMAT

if TYPE_CHECKING:
    from webcrawl.components.session import Session

logger = logging.getLogger(__name__)

LEASE_RAN_OUT = "parked/the lease ran out"

#: Scrapy's limits, and the statistics that they are held against, summed over the workers.
_LIMITS = {
    "CLOSESPIDER_PAGECOUNT": "response_received_count",
    "CLOSESPIDER_ITEMCOUNT": "item_scraped_count",
    "CLOSESPIDER_ERRORCOUNT": "spider_exceptions/count",
}


def _local_hub(opening: Opening) -> Mailbox:
    mailbox = Mailbox(opening.folder.mailbox_path)
    if not opening.number:
        board = Board("", FORMAT, seeded=True)
        for name, status in opening.folder.statuses().items():
            board.members[name] = Member(alive=False, pages=status.tally.get(PAGE, 0))
        for name, share in shares(opening.manifest, opening.manifest.workers).items():
            member = board.members.setdefault(name, Member())
            member.alive, member.shards, member.seeding = True, bytes(sorted(share)), name == "0"
        mailbox.reset(board)
    return mailbox


class Team:
    def __init__(self, crawler: Crawler, session: Session, opening: Opening) -> None:
        self._crawler, self._session, self._opening = crawler, session, opening
        shared = opening.shared
        hub: Hub = (
            shared.access.hub(shared.name, shared.board.id) if shared else _local_hub(opening)
        )
        self.node = Node(hub, session.state, self, crawler.settings.getfloat("SHARD_LEASE"))
        # With no seeds, a spider of ours waits for another node's, or for some to be pushed.
        self.node.has_seeds = True
        if isinstance(spider := crawler.spider, Configurable):
            self.node.has_seeds = bool(spider.arguments.get("seeds"))
            self.node.arguments = {k: v for k, v in spider.arguments.items() if k != "seeds"}
        self._remote_turns = RemoteTurns(
            self.node, session.frontier, session.throttle, self.is_stopping
        )
        self._pushed: PushedSeeds | None = None
        if shared:
            self._pushed = PushedSeeds(crawler, session.state, self.node)
            self.node.linger = linger(crawler)
            self.node.has_seeds |= self.node.linger > 0
            session.reporters.append(self._describe_cluster)
            session.state.shard_listeners.append(self._discount_turned_away)
            if not shared.access.durable and not opening.number:
                logger.warning("If this Redis restarts, it forgets the crawl: set appendonly yes")
        #: This worker's own `start` has more to give.
        self.seeding = True
        self._workers: Workers | None = None
        self._rounds_since_an_exit = 0
        self._stops_passed_on = 0
        crawler.signals.connect(self._stay_open, signals.spider_idle)

    def start(self) -> None:
        self._task = self._session.watch(self.node.run())
        manifest, folder = self._opening.manifest, self._opening.folder
        if not self._opening.number:
            lock = folder.lock_descriptor
            self._workers = Workers(manifest.workers, folder.path, lock, self._worker_ended)

    def _describe_cluster(self) -> Iterator[tuple[str, str]]:
        if board := self.node.board:
            nodes = len({name.partition(".")[0] for name in board.members})
            yield "Cluster", f"pages {board.pages:,}, queued {sum(board.queued):,}, nodes {nodes}"

    def _discount_turned_away(self, shards: set[int]) -> None:
        """Requests that outlasted a lease are not parked here: their shard's owner has them."""
        self._session.tally.pop(LEASE_RAN_OUT, None)

    def _stay_open(self) -> None:
        if not (self.node.board and self.node.board.finished):
            raise DontCloseSpider

    async def confirm_turn(self, host: Host) -> None:
        """Just before a request leaves. Raises OutcomeError. `end_turn` must follow in any case."""
        if not await self.node.confirm_lease(host.id[0]):
            raise OutcomeError(LEASE_RAN_OUT)
        if not self.node.holds(host.id[0]):
            await self._remote_turns.borrow(host.name)

    def end_turn(self) -> None:
        self._remote_turns.give_back()

    def is_idle(self) -> bool:
        return self._crawler.engine.running and self._crawler.engine.spider_is_idle()

    def is_stopping(self) -> bool:
        return internals.is_closing(self._crawler.engine)

    def is_busy_with(self, shard: int) -> bool:
        return (
            self._session.visits.has_unfinished(shard)
            or any(host.id[0] == shard for host in self._session.preflight.tasks)
            or self._remote_turns.has_lent(shard)
        )

    def commit_soon(self) -> None:
        self._session.commit_due.set()

    def run_counts(self) -> dict[str, int]:
        stats, pacer = self._crawler.stats, self._session.pacer
        return (pacer.counts() if pacer else {}) | {
            limit: stats.get_value(name, 0)
            for limit, name in _LIMITS.items()
            if self._crawler.settings.getint(limit)
        }

    def set_seeding(self, seeding: bool) -> None:
        self._session.set_seeding(seeding)

    async def take_pushed_seeds(self) -> bool:
        return self._pushed is not None and await self._pushed.take()

    def on_board(self, board: Board) -> None:
        session = self._session
        self._remote_turns.follow(board)
        if (limit := session.bounds.max_pages) is not None and board.pages >= limit:
            session.frontier.close_pages()
        counts: Counter[str] = Counter()
        for member in board.living().values():
            counts.update(member.counts)
        for name, count in counts.items():
            if 0 < self._crawler.settings.getint(name) <= count:
                session.stop(name.lower())
        # This board may have been read just before the worker marked it as finished.
        self._rounds_since_an_exit += bool(self._rounds_since_an_exit)
        if self._rounds_since_an_exit > 2 and not board.finished:
            session.stop("worker_stopped")
        self._pass_on_stops()
        internals.wake(self._crawler.engine)

    def _worker_ended(self, number: int, failed: bool) -> None:
        if failed:
            self._session.stop("worker_failed", f"Worker {number} could not go on")
        self._rounds_since_an_exit = self._rounds_since_an_exit or 1

    def _pass_on_stops(self) -> None:
        wanted = internals.stops_asked(self._crawler.engine)
        if wanted == 1 and self.node.board and self.node.board.finished:
            return  # they end by themselves
        if self._workers and self._stops_passed_on < wanted:
            self._stops_passed_on += 1
            self._workers.stop()

    async def stop(self) -> None:
        """Before the last commit."""
        self._task.cancel()
        self._remote_turns.close()
        await asyncio.wait([self._task])

    async def close(self, *, cleanly: bool) -> None:
        """After the last commit. Returns when the other processes here have ended too."""
        await self.node.leave(cleanly=cleanly)
        while self._workers and self._workers.any_left:
            self._pass_on_stops()
            await asyncio.sleep(0.02)
