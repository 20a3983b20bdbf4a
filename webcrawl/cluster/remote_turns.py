"""Turns at other workers' hosts, for the requests that cannot travel to them.

Those are requests that cannot be stored, and those that bypass the scheduler: awaited ones, an
item's files, a rendered page's, and robots.txt's redirects. The worker asks on the board. The
host's owner takes a turn, says so, and holds it until the question is withdrawn. So the host still
has one clock.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable

from webcrawl import clock
from webcrawl.cluster.board import Board
from webcrawl.cluster.node import Node
from webcrawl.components.throttle import OutcomeError, Throttle
from webcrawl.frontier.frontier import Frontier
from webcrawl.shards import shard_of

_POLL = 0.02
#: In a stop the owner may be gone, and turning the request away would lose it.
_WAIT_IN_A_STOP = 2.0


class RemoteTurns:
    def __init__(
        self, node: Node, frontier: Frontier, throttle: Throttle, is_stopping: Callable[[], bool]
    ) -> None:
        self._node, self._frontier, self._throttle = node, frontier, throttle
        self._is_stopping = is_stopping
        self._borrowed: dict[object, int] = {}
        self._lent: dict[int, tuple[int, asyncio.Task[None]]] = {}

    async def borrow(self, host: str) -> None:
        """Wait for a turn. The same task must `give_back`, whatever happens."""
        ticket = self._borrowed[asyncio.current_task()] = secrets.randbits(63)
        self._node.asks[ticket] = host
        running_at = clock.now()
        while (answer := self._answer(ticket)) is None:
            if not self._is_stopping():
                running_at = clock.now()
            elif clock.now() > running_at + _WAIT_IN_A_STOP:
                return
            await asyncio.sleep(_POLL)
        if answer:
            raise OutcomeError(answer)

    def _answer(self, ticket: int) -> str | None:
        if (board := self._node.board) and self._node.may_fetch(clock.now()):
            for member in board.living().values():
                if ticket in member.answers:
                    return member.answers[ticket]
        return None

    def give_back(self) -> None:
        if self._borrowed and (ticket := self._borrowed.pop(asyncio.current_task(), None)):
            del self._node.asks[ticket]

    def has_lent(self, shard: int) -> bool:
        return any(shard == lent_in for lent_in, _ in self._lent.values())

    def follow(self, board: Board) -> None:
        """Lend what the others ask for, and take back what they no longer need."""
        served = self._frontier.shards
        asks = {t: host for member in board.living().values() for t, host in member.asks.items()}
        for ticket, (shard, task) in list(self._lent.items()):
            if ticket not in asks or not (shard in served or ticket in self._node.answers):
                task.cancel()
                del self._lent[ticket]
                self._node.answers.pop(ticket, None)
        for ticket, host in asks.items():
            if ticket not in self._lent and (shard := shard_of(host)) in served:
                self._lent[ticket] = shard, asyncio.create_task(self._lend(ticket, host))

    async def _lend(self, ticket: int, name: str) -> None:
        """Runs until it is cancelled."""
        host = self._frontier.hosts[name]
        booking = self._throttle.book(host)
        try:
            await self._throttle.take_turn(booking, "")
            self._node.answers[ticket] = ""
            try:
                await asyncio.Future()
            finally:
                # The request may have left only just now.
                host.politeness.started(host.clock, clock.now())
                self._throttle.end_turn(host, "")
        except OutcomeError as refusal:
            self._node.answers[ticket] = refusal.outcome
        finally:
            self._throttle.close(booking)

    def close(self) -> None:
        for _, task in self._lent.values():
            task.cancel()
