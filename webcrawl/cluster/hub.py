"""What workers meet at: a SQLite file on one machine, or Redis."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Protocol

from webcrawl.cluster.board import Board
from webcrawl.frontier.store import Changes

#: Batches of entries, by shard. A letter's id orders it among those of its shard.
Letters = dict[int, list[tuple[bytes, bytes]]]


class HubUnavailableError(Exception):
    """It may come back. Every call can be repeated."""


class Hub(Protocol):
    #: Whether it holds the shards, so that the worker's own store is only a copy of them.
    holds_shards: bool

    async def update(self, change: Callable[[Board], None]) -> Board:
        """Apply `change` to the board atomically. It may be called more than once."""

    async def send(self, letters: Mapping[int, list[bytes]]) -> None: ...

    async def receive(self, after: Mapping[int, bytes]) -> Letters:
        """Some of the letters that follow the given id in each shard; at least one, if any."""

    def load(self, shard: int) -> AsyncIterator[Changes]:
        """Fence off the shard's earlier owner, and give all that it committed."""

    async def commit(
        self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]
    ) -> set[int]:
        """Store the changes to `shards` and drop the letters read. Returns the shards lost."""

    async def close(self) -> None: ...
