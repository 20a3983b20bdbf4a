"""The storage that a crawl's workers share: a SQLite file on one machine, or Redis."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Protocol

from webcrawl.cluster.board import Board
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
