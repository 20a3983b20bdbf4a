"""What workers meet at: a SQLite file on one machine, or Redis."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Protocol

from webcrawl.cluster.board import Board
from webcrawl.storage.database import Changes

#: Batches of entries, by shard. A letter's id orders it among those of its shard.
Letters = dict[int, list[tuple[bytes, bytes]]]
LETTERS_PER_READ = 16


class HubUnavailableError(Exception):
    """It may come back. Every call can be repeated."""


class Hub(Protocol):
    #: Whether it holds the shards, so that the worker's own store is only a copy of them.
    holds_shards: bool

    async def update(self, change: Callable[[Board], None]) -> Board:
        """Apply `change` to the board atomically. It may be called more than once."""

    async def send(self, letters: Mapping[int, list[bytes]]) -> None: ...

    async def receive(self, after: Mapping[int, bytes]) -> Letters:
        """The first LETTERS_PER_READ letters that follow the given id in each shard."""

    async def may_have_forgotten(self) -> bool:
        """Whether it was restarted since the last call. The next commit then tests every shard."""

    def load(self, shards: Collection[int]) -> AsyncIterator[Changes]:
        """Fence off the shards' earlier owners, and give all that they committed."""

    def pack(self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]) -> bytes:
        """A parcel that stores the changes to `shards`, and drops the letters read."""

    async def commit(self, transaction: bytes) -> set[int]:
        """Returns the shards that were refused, as they are no longer this worker's."""

    async def close(self) -> None: ...
