"""Everything that one worker commits together: its frontier, its visits and its outputs."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterable

from webcrawl import clock
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.scope import Bounds
from webcrawl.frontier.set_aside import bring_back, count_untried
from webcrawl.frontier.store import Changes
from webcrawl.frontier.visits import PAGE, Visits
from webcrawl.politeness.delays import Politeness
from webcrawl.shards import PRIVATE_SHARD
from webcrawl.storage.folder import Status
from webcrawl.storage.itemlog import ItemLog


class CrawlState:
    def __init__(
        self,
        checkpoint: Checkpoint,
        bounds: Bounds,
        politeness_for: Callable[[str], Politeness],
        max_url_length: int = 0,
    ) -> None:
        self.checkpoint, self.bounds, self.tally = checkpoint, bounds, checkpoint.tally
        self.frontier = Frontier(checkpoint.store, politeness_for, bounds.max_pages_per_host)
        self.admission = Admission(self.frontier, self.tally, bounds, max_url_length)
        self.kept_out = self.admission.kept_out
        self.visits = Visits(self.frontier, self.tally, ItemLog(checkpoint.outputs), self.kept_out)
        #: Called before each commit, to put in the store what they keep in memory.
        self.savers: list[Callable[[], None]] = []
        #: Told of shards that have come to this worker, or left it: caches of them are stale.
        self.shard_listeners: list[Callable[[set[int]], None]] = []
        self._opened_before: set[int] = set()

    @property
    def pages(self) -> int:
        return self.tally[PAGE]

    @property
    def seeding(self) -> bool:
        return self.admission.loading_seeds

    def pages_left(self, allowed: int) -> float:
        """How many more page requests may start, if each in progress turns out to be a page."""
        if self.bounds.max_pages is None:
            return math.inf
        return allowed - self.pages - self.visits.open_pages

    def open_shards(self, shards: Iterable[int], now: float) -> None:
        shards = set(shards)
        self.frontier.open(shards, now)
        self.visits.open(shards)
        self._tell_listeners(shards)
        # Each run tries once more what has been set aside.
        bring_back(self.frontier, self.tally, shards - self._opened_before, math.inf)
        self._opened_before |= shards
        count_untried(self.frontier, shards)
        self.kept_out.open(shards - {PRIVATE_SHARD})
        if not self.seeding:
            self.admission.decide_undecided(shards)

    def drop_shards(self, shards: set[int]) -> None:
        """Forget paused shards, which another worker now owns."""
        if shards:
            self.frontier.drop(shards)
            self.visits.drop(shards)
            self.admission.forget_recent()
            self._tell_listeners(shards)
            self.checkpoint.store.erase(shards)

    def _tell_listeners(self, shards: set[int]) -> None:
        for listener in self.shard_listeners:
            listener(shards)

    async def commit(
        self, before_writing: Callable[[Changes], Awaitable[None]] | None = None
    ) -> Changes:
        for save in *self.savers, self.kept_out.save, self.visits.save, self.frontier.save:
            save()
        frontier = self.frontier
        status = Status(
            clock.now(), queued=frontier.queued, hosts=frontier.live_hosts, parked=frontier.parked()
        )
        changes = await self.checkpoint.commit(status, before_writing)
        self.frontier.seen.maintain()
        return changes

    def close(self) -> None:
        self.frontier.seen.close()
        self.checkpoint.close()
