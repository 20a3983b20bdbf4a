"""The storage that a crawl's workers share: a SQLite file on one machine, or Redis."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from typing import Any, Protocol, TypeVar

from webcrawl import clock
from webcrawl.cluster.board import Board
from webcrawl.errors import UserError
from webcrawl.storage.database import Changes

#: By shard: the id and the encoded entries of each batch. Ids rise within a shard's inbox.
Batches = dict[int, list[tuple[bytes, bytes]]]
BATCHES_PER_READ = 16


class HubUnavailableError(Exception):
    """The hub cannot be reached for now. Every call is safe to repeat."""


class Hub(Protocol):
    """Stores the board, and an inbox for each shard."""

    #: Whether it also stores the shards, so that the worker's own store is only a copy of them.
    holds_shards: bool

    async def update(self, change: Callable[[Board], None]) -> Board:
        """Apply `change` to the board atomically. It may be called more than once."""

    async def send(self, batches: Mapping[int, list[bytes]]) -> None: ...

    async def receive(self, after: Mapping[int, bytes]) -> Batches:
        """The first BATCHES_PER_READ batches after the given id in each shard's inbox."""

    async def may_have_forgotten(self) -> bool:
        """Whether it was restarted since the last call. The next commit then tests every shard."""

    def load(self, shards: Collection[int]) -> AsyncIterator[Changes]:
        """Fence off the shards' earlier owners, and give all that they committed."""

    def pack(self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]) -> bytes:
        """A transaction that stores the changes to `shards`, and deletes the batches read."""

    async def commit(self, transaction: bytes) -> set[int]:
        """Returns the shards that were refused, as this worker no longer owns them."""

    async def close(self) -> None: ...


logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_RETRY_AFTER = 0.25
_REMIND_AFTER = 30


class Retries:
    """Repeats calls to a hub that is unavailable."""

    def __init__(self, is_stopping: Callable[[], bool], lease: float) -> None:
        self._is_stopping, self._lease = is_stopping, lease
        #: How many calls are being repeated. No request is started meanwhile.
        self.waiting = 0
        self._remind_at = 0.0

    async def until_done(self, purpose: str, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """Repeat a call until the hub answers. Raises UserError if the worker stops first."""
        failed = False
        try:
            while True:
                try:
                    return await self._attempt(call)
                except HubUnavailableError as error:
                    if self._is_stopping():
                        raise UserError(f"Cannot {purpose}. {error}") from None
                    if clock.now() > self._remind_at:
                        logger.warning("Waiting to %s. %s", purpose, error)
                        self._remind_at = clock.now() + _REMIND_AFTER
                self.waiting += not failed
                failed = True
                await asyncio.sleep(_RETRY_AFTER)
        finally:
            self.waiting -= failed
            if failed and not self.waiting and not self._is_stopping():
                logger.warning("Able to %s again", purpose)
                self._remind_at = 0.0

    async def _attempt(self, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """A hub that hangs delays a stop for one lease at most."""
        task, give_up_at = asyncio.create_task(call()), clock.now() + self._lease
        try:
            while not (await asyncio.wait([task], timeout=_RETRY_AFTER))[0]:
                if self._is_stopping() and clock.now() > give_up_at:
                    raise HubUnavailableError("Redis does not answer")
            return task.result()
        finally:
            task.cancel()
