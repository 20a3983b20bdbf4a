"""One worker's part in a shared crawl: it reports, takes and gives up shards, and reads mail."""

from __future__ import annotations

import asyncio
import logging
import math
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from webcrawl import clock
from webcrawl.cluster.board import Board, Member, Watch
from webcrawl.cluster.hub import Hub, HubUnavailableError
from webcrawl.cluster.post import Post
from webcrawl.errors import UserError
from webcrawl.frontier.ledger import PAGE
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.store import Changes
from webcrawl.shards import PRIVATE_SHARD

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_BUSY_ROUND, _IDLE_ROUND = 1.0, 0.1
#: The part of a lease in which requests may start. The rest is for them to arrive.
_SAFE_PART = 0.7


class Worker(Protocol):
    """What a node needs of the process that it is part of."""

    seeding: bool

    def is_idle(self) -> bool: ...
    def is_stopping(self) -> bool: ...
    def run_counts(self) -> dict[str, int]: ...
    def on_board(self, board: Board, *, seeding: bool) -> None: ...
    def commit_soon(self) -> None: ...
    def is_busy_with(self, shard: int) -> bool: ...


class Node:
    def __init__(self, hub: Hub, state: CrawlState, worker: Worker, lease: float) -> None:
        self.hub, self._state, self._worker = hub, state, worker
        self.name = state.checkpoint.writer
        self.post = state.admission.post = Post(hub, state.frontier.shards)
        self._lease = lease if hub.holds_shards else math.inf
        self._watch = Watch(self._lease)
        self.board: Board | None = None
        #: Merged into the board at the next report.
        self.arguments: dict[str, Any] = {}
        self.has_seeds = False
        #: How many of `max_pages` this worker may have in all.
        self.granted = 0
        self._lease_ends = -math.inf
        self._waiting: set[str] = set()
        self._activity, self._committed_activity = 1, 0
        self._sample = clock.now(), state.pages
        self._rate = 0.0
        # A shard is wanted, then served, then draining, and then either given up or lost.
        self._wanted: set[int] = set()
        self._draining: set[int] = set()
        self._lost: set[int] = set()
        self._given_up: set[int] = set()
        self._loader: asyncio.Task[None] | None = None

    def may_fetch(self, now: float) -> bool:
        return now < self._lease_ends and not self._waiting

    async def confirm_lease(self, shard: int) -> bool:
        """For a request that has waited for its turn, and could have outlasted the lease."""
        while clock.now() >= self._lease_ends and not self._worker.is_stopping():
            await asyncio.sleep(_IDLE_ROUND)
        return clock.now() < self._lease_ends and shard not in self._lost

    async def insist(self, purpose: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """Repeat a call until the hub answers. No request is started meanwhile."""
        said_at = -math.inf
        while True:
            try:
                result = await call()
            except HubUnavailableError as error:
                if self._worker.is_stopping():
                    raise UserError(f"Cannot {purpose}: {error}") from None
                if clock.now() > said_at + 30:
                    logger.warning("Waiting to %s. %s", purpose, error)
                    said_at = clock.now()
                self._waiting.add(purpose)
                await asyncio.sleep(0.5)
                continue
            if said_at > 0:
                self._waiting.discard(purpose)
                logger.warning("Able to %s again", purpose)
            return result

    async def run(self) -> None:
        while True:
            board = await self._report()
            self._follow(board)
            seeding = any(member.seeding for member in board.living().values())
            await self.insist("send links", self.post.send)
            admit = self._state.admission.admit_here
            had_mail = await self.insist("read links", partial(self.post.receive, admit))
            self._activity += had_mail
            # Seeds are all in only when those who had some said so before the mail ran dry.
            self._worker.on_board(board, seeding=seeding or (had_mail and self._state.seeding))
            starved = self._state.pages_left(self.granted) <= 0 < self._state.frontier.live_hosts
            settling = seeding or starved or self._draining or self._wanted
            hurried = self._worker.is_idle() or settling
            await asyncio.sleep(_IDLE_ROUND if hurried else min(_BUSY_ROUND, self._lease / 5))

    def _is_idle(self) -> bool:
        moving = self._wanted or self._draining or self._given_up
        return self._worker.is_idle() and not self.post.waiting and not moving

    async def _report(self) -> Board:
        state, now = self._state, clock.now()
        if not self._is_idle():
            self._activity += 1
        elif self._activity != self._committed_activity:
            self._worker.commit_soon()
        if now > self._sample[0] + 2:
            self._rate = (state.pages - self._sample[1]) / (now - self._sample[0])
            self._sample = now, state.pages
        report = Member(
            quiet=self._activity == self._committed_activity,
            activity=self._activity,
            seeding=self._worker.seeding or (self.post.waiting > 0 and state.seeding),
            pages=state.checkpoint.status.tally.get(PAGE, 0),
            machine=socket.gethostname(),
            reported_at=now,
            rate=round(self._rate, 1),
            queued=state.frontier.queued,
            hosts=state.frontier.live_hosts,
            counts=self._worker.run_counts(),
        )
        # Until the board answers, spend no more than it is about to be told.
        needed = self.granted = state.pages + state.ledger.open_pages
        given_up = set(self._given_up)
        rewrite = partial(self._rewrite, report, needed, given_up, set(self._draining))
        board = self.board = await self.insist("report", lambda: self._renew(rewrite))
        self._given_up -= given_up
        self.granted = board.members[self.name].granted
        return board

    async def _renew(self, rewrite: Callable[[Board], None]) -> Board:
        asked_at = clock.now()
        board = await self.hub.update(rewrite)
        self._lease_ends = asked_at + _SAFE_PART * self._lease
        return board

    def _rewrite(
        self, report: Member, needed: int, given_up: set[int], draining: set[int], board: Board
    ) -> None:
        before = board.members.get(self.name, Member())
        report.beat = before.beat + 1
        report.shards = bytes(shard for shard in before.shards if shard not in given_up)
        board.members[self.name] = report
        board.arguments.update(self.arguments if self.board is None else {})
        board.seeded |= self.has_seeds
        for name in self._watch.silent(board, clock.now()):
            board.retire(name)
        over = self._watch.is_over(board) and board.seeded
        board.finished = over or (board.finished and report.quiet)
        # One that was given up for dead must first let go of what it thinks it has.
        if before.alive and not board.finished:
            board.take_shards(self.name, avoid=draining)
        if (limit := self._state.bounds.max_pages) is not None:
            board.grant_pages(self.name, limit, needed, wants_more=report.hosts > 0)

    def _follow(self, board: Board) -> None:
        """Make this worker's shards what the board says they are."""
        held = set(board.members[self.name].shards)
        served = self._state.frontier.shards - {PRIVATE_SHARD}
        self._drain(lost=(served | self._draining) - held)
        share = held if board.finished else board.share_of(self.name)
        self._drain(handed_over=(served & held) - share)
        unloaded = held - served - self._draining - self._given_up
        self._wanted = unloaded & share
        self._given_up |= unloaded - share
        if self._loader and self._loader.done():
            self._loader.result()
            self._loader = None
        if self._wanted and self._loader is None:
            self._loader = asyncio.create_task(self._load())

    def _drain(self, *, lost: set[int] | None = None, handed_over: set[int] | None = None) -> None:
        if lost and lost - self._lost:
            logger.warning("Lost %d shards to other workers", len(lost - self._lost))
            self._lost |= lost
        if shards := (lost or handed_over):
            self._state.frontier.pause(shards)
            self._draining |= shards

    async def _load(self) -> None:
        while self._wanted:
            batch = set(sorted(self._wanted)[: 16 if self.hub.holds_shards else None])
            if self.hub.holds_shards:
                await self.insist("load shards", partial(self._copy, batch))
            self._state.open_shards(batch & self._wanted, clock.now())
            self._wanted -= batch
            self._activity += 1

    async def _copy(self, shards: set[int]) -> None:
        store = self._state.checkpoint.store
        store.erase(shards)
        for shard in shards:
            async for changes in self.hub.load(shard):
                store.write(changes)

    async def commit(self) -> None:
        """Commit the worker's state, and with it the mail that it has sent and read."""
        activity = self._activity if self._is_idle() else 0
        drained = {s for s in self._draining if not self._worker.is_busy_with(s)}
        shards = (self._state.frontier.shards | self._draining) - self._lost - {PRIVATE_SHARD}
        read = self.post.take_read()
        changes: Changes = await self._state.commit(
            before_writing=partial(self.insist, "send links", self.post.send)
        )
        lost = await self.insist("commit", partial(self.hub.commit, changes, shards, read))
        self._state.drop_shards(drained)
        self.post.forget(drained)
        self._given_up |= drained - self._lost - lost
        self._draining -= drained
        self._lost -= drained
        self._drain(lost=lost - drained)
        self._committed_activity = 0 if lost else activity

    async def leave(self, *, cleanly: bool) -> None:
        """After the last commit, free the shards at once, and not when the lease runs out."""
        if self._loader:
            self._loader.cancel()

        def retire(board: Board) -> None:
            if self.name in board.members:
                board.members[self.name].pages = self._state.pages
                if self.hub.holds_shards:
                    board.retire(self.name)

        with suppress(HubUnavailableError, UserError, OSError):
            if cleanly:
                self.board = await self.hub.update(retire)
        await self.hub.close()
