"""Bounds the memory that response bodies take, however many arrive at once."""

from __future__ import annotations

import asyncio
from collections import deque

from scrapy.settings import BaseSettings

from webcrawl.net.spool import SPILL_AT

#: A page that is being read takes several times its size: its tree, its text and its item.
_READING_FACTOR = 4


class BodyMemory:
    """Bodies on the wire spill to disk past their share. Then they take turns to be read."""

    def __init__(self, settings: BaseSettings) -> None:
        budget = settings.getint("RESPONSE_MAX_ACTIVE_SIZE") or 2**62
        self.share = max(budget // (settings.getint("CONCURRENT_REQUESTS") or budget), SPILL_AT)
        self._room = budget // _READING_FACTOR or 1
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait_for_room(self) -> None:
        """Call `take` before the next await."""
        while self._room <= 0:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def take(self, size: int) -> None:
        self._room -= size
        self._wake_next()

    def release(self, size: int) -> None:
        self._room += size
        self._wake_next()

    def _wake_next(self) -> None:
        while self._waiting and self._room > 0:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                return
