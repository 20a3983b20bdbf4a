"""Bounds the memory that response bodies take, however many arrive at once."""

from __future__ import annotations

import asyncio
from collections import deque

from scrapy.settings import BaseSettings

from webcrawl.net.spool import SPILL_AT

#: A page that is being read takes several times its size: its tree, its text and its item.
_READING_FACTOR = 4


def _budget(settings: BaseSettings) -> int:
    return settings.getint("RESPONSE_MAX_ACTIVE_SIZE") or 2**62


def share_of_memory(settings: BaseSettings) -> int:
    """Past this, a body on the wire spills to disk."""
    return max(_budget(settings) // (settings.getint("CONCURRENT_REQUESTS") or 2**62), SPILL_AT)


class BodyMemory:
    """Makes the bodies that have arrived take turns to be decoded and read."""

    def __init__(self, settings: BaseSettings) -> None:
        self._room = _budget(settings) // _READING_FACTOR or 1
        self._taken: dict[int, int] = {}
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait_for_room(self) -> None:
        """Call `take` before the next await."""
        while self._room <= 0:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def take(self, request_id: int, size: int) -> None:
        self._taken[request_id] = size
        self._room -= size
        self._wake_next()

    def release(self, request_id: int) -> None:
        self._room += self._taken.pop(request_id, 0)
        self._wake_next()

    def _wake_next(self) -> None:
        while self._waiting and self._room > 0:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                return
