"""One worker's shards. Each is wanted, then served, then draining, then given up or lost."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from webcrawl import clock
from webcrawl.cluster.hub import Hub, Retries
from webcrawl.cluster.router import Router
from webcrawl.frontier import keys
from webcrawl.frontier.state import CrawlState
from webcrawl.shards import PRIVATE_SHARD
from webcrawl.storage.database import Changes

logger = logging.getLogger(__name__)

_SHARDS_PER_LOAD = 16


class OwnedShards:
    """Loads and drops shards as the board assigns them. One is given up only once committed."""

    def __init__(self, hub: Hub, state: CrawlState, router: Router, retries: Retries) -> None:
        self._hub, self._state, self._router, self._retry = hub, state, router, retries.until_done
        #: Owned, but not yet loaded.
        self.wanted: set[int] = set()
        #: Paused, until their open requests have ended.
        self.draining: set[int] = set()
        #: Those among the draining that can no longer be committed.
        self.lost: set[int] = set()
        #: Committed and dropped, which the board has yet to be told.
        self.given_up: set[int] = set()
        #: Rises whenever shards are opened.
        self.loads = 0
        self._loader: asyncio.Task[None] | None = None

    @property
    def served(self) -> set[int]:
        return self._state.frontier.shards - {PRIVATE_SHARD}

    @property
    def moving(self) -> bool:
        return bool(self.wanted or self.draining or self.given_up)

    async def finish_last_commit(self) -> None:
        """The last run may have died between its own commit and the hub's.

        The fences let its transaction change only the shards that nobody has loaded since.
        """
        if transaction := self._state.checkpoint.store.get(keys.LAST_TRANSACTION):
            await self._retry("commit", partial(self._hub.commit, transaction))

    def follow(self, owned: set[int], share: set[int]) -> None:
        """Let go of what is not `owned`, hand over what is outside the `share`, load the rest."""
        served = self.served
        self._lose((served | self.draining) - owned)
        self._drain(served - share)
        unloaded = owned - served - self.draining - self.given_up
        self.wanted = unloaded & share
        self.given_up |= unloaded - share
        if self._loader and self._loader.done():
            self._loader.result()
            self._loader = None
        if self.wanted and self._loader is None:
            self._loader = asyncio.create_task(self._load())

    def _lose(self, shards: set[int]) -> None:
        if shards := shards - self.lost:
            logger.warning("Lost %d shards: they were taken over, or rolled back", len(shards))
            self.lost |= shards
            self._drain(shards)

    def _drain(self, shards: set[int]) -> None:
        if shards:
            self._state.frontier.pause(shards)
            self.draining |= shards

    async def _load(self) -> None:
        while self.wanted:
            batch = set(sorted(self.wanted)[: _SHARDS_PER_LOAD if self._hub.holds_shards else None])
            if self._hub.holds_shards:
                await self._retry("load shards", partial(self._copy, batch))
            self._state.open_shards(batch & self.wanted, clock.now())
            self.wanted -= batch
            self.loads += 1

    async def _copy(self, shards: set[int]) -> None:
        store = self._state.checkpoint.store
        store.erase(shards)
        async for changes in self._hub.load(shards):
            store.write(changes)

    def stop_loading(self) -> None:
        if self._loader and not self._loader.cancel():
            self._loader.exception()  # whatever ended it will fail the last commit too

    async def commit(self, is_busy_with: Callable[[int], bool]) -> bool:
        """Commit the state with the batches sent and read. False if the hub refused any shard."""
        drained = {shard for shard in self.draining if not is_busy_with(shard)}
        shards, read = (self.served | self.draining) - self.lost, self._router.take_read()
        transaction = b""

        async def before_writing(changes: Changes) -> None:
            nonlocal transaction
            await self._retry("send links", self._router.send)
            transaction = self._hub.pack(changes, shards, read)
            if self._hub.holds_shards:
                changes[keys.LAST_TRANSACTION] = transaction

        await self._state.commit(before_writing)
        refused = await self._retry("commit", partial(self._hub.commit, transaction))
        self._state.drop_shards(drained)
        self._router.forget(drained)
        self.given_up |= drained - self.lost - refused
        self.draining -= drained
        self.lost -= drained
        self._lose(refused - drained)
        return not refused
