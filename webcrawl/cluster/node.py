"""One worker's part in a shared crawl: it reports, follows the board, and reads its inboxes."""

from __future__ import annotations

import asyncio
import math
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from webcrawl import clock
from webcrawl.cluster.board import Board, Member, Watch
from webcrawl.cluster.hub import Hub, HubUnavailableError, Retries
from webcrawl.cluster.owned_shards import OwnedShards
from webcrawl.cluster.router import Router
from webcrawl.errors import UserError
from webcrawl.frontier.state import CrawlState
from webcrawl.outcome import Outcome

_BUSY_ROUND, _QUICK_ROUND, _RESTING_ROUND = 1.0, 0.1, 0.5
#: How long rounds stay quick while nothing comes of them.
_HURRY = 3.0
#: The part of a lease in which requests may start. The rest is for them to arrive.
_SAFE_PART = 0.7


class Worker(Protocol):
    """What a node needs of the process that it is part of."""

    seeding: bool
    commit_soon: Callable[[], None]
    set_seeding: Callable[[bool], None]

    def is_idle(self) -> bool: ...
    def is_stopping(self) -> bool: ...
    def is_busy_with(self, shard: int) -> bool: ...
    def run_counts(self) -> dict[str, int]: ...
    def on_board(self, board: Board) -> None: ...

    async def take_pushed_seeds(self) -> bool:
        """Forward some of the seeds that wait in the hub. False if there were none."""


class Node:
    """Fetches only under a lease on its shards, and is quiet only when its work is committed."""

    def __init__(self, hub: Hub, state: CrawlState, worker: Worker, lease: float) -> None:
        self.hub, self._state, self._worker = hub, state, worker
        self.name = state.checkpoint.writer
        self._lease = lease if hub.holds_shards else math.inf
        self.router = state.admission.router = Router(hub, state.frontier.shards)
        self.retries = Retries(worker.is_stopping, self._lease)
        self._owned = OwnedShards(hub, state, self.router, self.retries)
        self._watch = Watch(self._lease)
        self.board: Board | None = None
        #: The spider's, which all nodes must share.
        self.arguments: dict[str, Any] = {}
        self.has_seeds = False
        #: How long a drained crawl waits for more seeds.
        self.linger = 0.0
        #: How many of `max_pages` this worker may have in all.
        self.granted = 0
        #: Reported as they stand: see `Member`.
        self.asks: dict[int, str] = {}
        self.answers: dict[int, str] = {}
        self._joined = not hub.holds_shards
        self._seeding = True
        self._lease_ends = -math.inf
        # From the clock, so that no count of this worker's earlier runs comes again.
        self._activity, self._committed_activity = int(clock.now() * 1000), 0
        self._loads = 0
        self._hurry_until = clock.now() + _HURRY
        self._sample = clock.now(), state.pages
        self._rate = 0.0

    def may_fetch(self, now: float) -> bool:
        return now < self._lease_ends and not self.retries.waiting

    def owns(self, shard: int) -> bool:
        return shard in self._state.frontier.shards or shard in self._owned.draining

    async def confirm_lease(self, shard: int) -> bool:
        """For a request that has waited for its turn, and could have outlasted the lease."""
        while clock.now() >= self._lease_ends and not self._worker.is_stopping():
            await asyncio.sleep(_QUICK_ROUND)
        return clock.now() < self._lease_ends and shard not in self._owned.lost

    async def run(self) -> None:
        try:
            if not self._joined:
                await self._join()
            while True:
                if await self._round():
                    await self._rest()
        finally:
            self._owned.stop_loading()

    async def _join(self) -> None:
        """Bounds are fixed when a node starts, so they can change only while no other runs."""

        def offer(board: Board) -> None:
            for name in self._watch.silent(board, clock.now()):
                board.retire(name)
            if not board.living().keys() - {self.name}:
                board.arguments = self.arguments
            if board.arguments == self.arguments:
                member = board.members.setdefault(self.name, Member())
                member.alive, member.quiet, member.seeding = True, False, True
                member.beat += 1

        await self._owned.finish_last_commit()
        beats: dict[str, int] = {}
        while True:
            board = await self.retries.until_done("join", partial(self.hub.update, offer))
            if board.arguments == self.arguments:
                self._joined = True
                return
            if any(beats.setdefault(name, m.beat) != m.beat for name, m in board.living().items()):
                theirs = " ".join(f"-a {k}={v}" for k, v in board.arguments.items())
                raise UserError(
                    f"The nodes that are running have other arguments ({theirs or 'none'}): "
                    "give this one the same, or stop them all first"
                )
            await asyncio.sleep(_QUICK_ROUND)

    async def _round(self) -> bool:
        """False if there is more to read at once."""
        worker, until_done = self._worker, self.retries.until_done
        if await until_done("report", self.hub.may_have_forgotten):
            await self.router.start_over()
            self._activity += 1
        else:
            self.router.forget_sent()
        board = await self._report()
        # Links are judged for good only once every seed for this worker's shards has been read.
        seeding = board.expects_seeds or bool(self._owned.wanted)
        if seeding:
            worker.set_seeding(True)
        pushed = await worker.take_pushed_seeds()
        self.has_seeds |= pushed
        more_seeds = worker.seeding or pushed
        # Each commit sends too, and fewer batches are cheaper.
        if self._is_settling() or self._seeding or clock.now() > self.router.sent_at + _BUSY_ROUND:
            await until_done("send links", self.router.send)
        self._seeding = more_seeds
        inbox = await until_done(
            "read links", partial(self.router.receive, self._state.admission.admit_here)
        )
        if inbox.any or pushed:
            self._activity += 1
            self._hurry_until = clock.now() + _HURRY
        worker.set_seeding(
            seeding or pushed or (inbox.more and self._state.admission.loading_seeds)
        )
        worker.on_board(board)
        return not (inbox.more or pushed)

    async def _rest(self) -> None:
        """For a whole round while busy, and briefly while waiting for something."""
        state, began = self._state, clock.now()
        # The more members, the more often their rewrites of the board collide.
        least, longest = 0.01 * len(self.board.living()) if self.board else 0, self._lease / 5
        while True:
            await asyncio.sleep(min(_QUICK_ROUND, longest))
            starved = state.pages_left(self.granted) <= 0 < state.frontier.live_hosts
            if self.asks or (self.board and any(m.asks for m in self.board.living().values())):
                self._hurry_until, rest = clock.now() + _HURRY, 0.0
            elif not (starved or self._is_settling()):
                self._hurry_until, rest = clock.now() + _HURRY, _BUSY_ROUND
            elif clock.now() > self._hurry_until and not starved:
                rest = _RESTING_ROUND
            else:
                rest = 0.0
            if clock.now() - began >= min(max(rest, least), longest, _BUSY_ROUND):
                return

    def _is_settling(self) -> bool:
        return self._state.admission.loading_seeds or self._owned.moving or self._worker.is_idle()

    def _is_idle(self) -> bool:
        owned = self._owned
        settled = not owned.moving and owned.loads == self._loads
        # A worker that closes because the crawl has finished must not open it again.
        done = self.board is not None and self.board.finished and self._worker.is_stopping()
        return done or (settled and self._worker.is_idle() and not self.router.waiting)

    async def _report(self) -> Board:
        state, owned, now = self._state, self._owned, clock.now()
        if not self._is_idle():
            self._activity += 1
            self._loads = owned.loads
        elif self._activity != self._committed_activity:
            self._worker.commit_soon()
        if now > self._sample[0] + 2:
            self._rate = (state.pages - self._sample[1]) / (now - self._sample[0])
            self._sample = now, state.pages
        report = Member(
            lease=self._lease,
            quiet=self._activity == self._committed_activity,
            activity=self._activity,
            seeding=self._seeding,
            asks=dict(self.asks),
            answers=dict(self.answers),
            pages=state.checkpoint.status.tally.get(Outcome.PAGE, 0),
            machine=socket.gethostname(),
            reported_at=now,
            rate=round(self._rate, 1),
            hosts=state.frontier.live_hosts,
            counts=self._worker.run_counts(),
        )
        # Until the board answers, spend no more than it is about to be told.
        needed = self.granted = state.pages + state.visits.open_pages
        given_up, known = set(owned.given_up), owned.served | owned.draining
        rewrite = partial(self._rewrite, report, needed, given_up, known)

        async def renew() -> tuple[float, Board]:
            return clock.now(), await self.hub.update(rewrite)

        asked_at, board = await self.retries.until_done("report", renew)
        self.board, self.granted = board, board.members[self.name].granted
        self._lease_ends = asked_at + _SAFE_PART * self._lease
        owned.given_up -= given_up
        assigned = set(board.members[self.name].shards)
        owned.follow(assigned, assigned if board.finished else set(board.share_of(self.name)))
        if owned.draining:
            self._worker.commit_soon()
        return board

    def _rewrite(
        self, report: Member, needed: int, given_up: set[int], known: set[int], board: Board
    ) -> None:
        before = board.members.get(self.name, Member())
        report.beat = before.beat + 1
        report.shards = bytes(shard for shard in before.shards if shard not in given_up)
        board.members[self.name] = report
        board.seeded |= self.has_seeds
        left = self._state.frontier.left()
        for shard in known.intersection(report.shards):
            board.queued[shard] = self._state.frontier.queued_in[shard]
            board.left[shard] = left[shard]
        board.left = {shard: count for shard, count in board.left.items() if count}
        for name in self._watch.silent(board, clock.now()):
            board.retire(name)
        over = self._watch.is_over(board, clock.now(), self.linger) and board.seeded
        # Only a node that joins through Redis can bring new work.
        board.finished = over or (board.finished and (report.quiet or not self.hub.holds_shards))
        # One that was given up for dead must first let go of what it thinks it has.
        if before.alive and not board.finished:
            board.take_shards(self.name, avoid=known)
        if (limit := self._state.bounds.max_pages) is not None:
            board.grant_pages(self.name, limit, needed, wants_more=report.hosts > 0)

    async def commit(self) -> None:
        if self._joined:  # or else its seeds would enter a crawl that may refuse it
            activity = self._activity if self._is_idle() else 0
            accepted = await self._owned.commit(self._worker.is_busy_with)
            self._committed_activity = activity if accepted else 0

    async def leave(self, *, cleanly: bool) -> None:
        """After the last commit, free the shards at once, and not when the lease runs out."""

        def retire(board: Board) -> None:
            if (member := board.members.get(self.name)) is None:
                return
            member.pages = self._state.pages
            for shard in self._owned.served.intersection(member.shards):
                board.queued[shard] = self._state.frontier.queued_in[shard]
            if self.hub.holds_shards:
                board.retire(self.name)

        with suppress(HubUnavailableError, UserError, OSError):
            if cleanly and self._joined:
                self.board = await self.retries.until_done(
                    "leave", partial(self.hub.update, retire)
                )
        await self.hub.close()
