"""Turns at other workers' hosts, for the requests that cannot be forwarded to them.

Those are requests that cannot be stored, and those that bypass the scheduler: awaited ones, an
item's files, a rendered page's, and robots.txt's redirects. The worker asks on the board. The
host's owner takes a turn, says so, and keeps it until the question is withdrawn. So the host still
has one clock.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from webcrawl import clock
from webcrawl.cluster.board import Board
from webcrawl.cluster.node import Node
from webcrawl.outcome import Outcome
from webcrawl.shards import shard_of

_POLL = 0.02
#: In a stop the owner may be gone, and refusing the request would lose it.
_WAIT_IN_A_STOP = 2.0


class RemoteTurns:
    def __init__(
        self,
        node: Node,
        served: set[int],
        turn_at: Callable[[str], AbstractAsyncContextManager[Outcome | None]],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._node, self._served = node, served
        self._turn_at, self._is_stopping = turn_at, is_stopping
        self._asked: dict[object, int] = {}
        self._granted: dict[int, tuple[int, asyncio.Task[None]]] = {}

    async def ask(self, host: str) -> Outcome | None:
        """Wait for a turn, or the reason for none. The same task must `withdraw` in any case."""
        ticket = self._asked[asyncio.current_task()] = secrets.randbits(63)
        self._node.asks[ticket] = host
        running_at = clock.now()
        while (answer := self._answer(ticket)) is None:
            if not self._is_stopping():
                running_at = clock.now()
            elif clock.now() > running_at + _WAIT_IN_A_STOP:
                return None
            await asyncio.sleep(_POLL)
        return Outcome(answer) if answer else None

    def _answer(self, ticket: int) -> str | None:
        if (board := self._node.board) and self._node.may_fetch(clock.now()):
            for member in board.living().values():
                if ticket in member.answers:
                    return member.answers[ticket]
        return None

    def withdraw(self) -> None:
        if self._asked and (ticket := self._asked.pop(asyncio.current_task(), None)):
            del self._node.asks[ticket]

    def has_granted(self, shard: int) -> bool:
        return any(shard == granted_in for granted_in, _ in self._granted.values())

    def follow(self, board: Board) -> None:
        """Grant what the others ask for, and end the turns that they no longer need."""
        served = self._served
        asks = {t: host for member in board.living().values() for t, host in member.asks.items()}
        for ticket, (shard, task) in list(self._granted.items()):
            if ticket not in asks or not (shard in served or ticket in self._node.answers):
                task.cancel()
                del self._granted[ticket]
                self._node.answers.pop(ticket, None)
        for ticket, host in asks.items():
            if ticket not in self._granted and (shard := shard_of(host)) in served:
                self._granted[ticket] = shard, asyncio.create_task(self._grant(ticket, host))

    async def _grant(self, ticket: int, host: str) -> None:
        async with self._turn_at(host) as refusal:
            self._node.answers[ticket] = refusal or ""
            if not refusal:
                await asyncio.Future()  # until `follow` cancels it

    def close(self) -> None:
        for _, task in self._granted.values():
            task.cancel()
