"""Everything that one worker commits together: its frontier, its visits and its outputs."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterable

from webcrawl import clock
from webcrawl.bounds import Bounds
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hooks import FrontierHooks
from webcrawl.frontier.set_aside import bring_back, count_untried
from webcrawl.frontier.tracker import VisitTracker
from webcrawl.outcome import Outcome
from webcrawl.politeness.delays import Politeness
from webcrawl.storage.database import Changes
from webcrawl.storage.folder import Status
from webcrawl.storage.itemlog import ItemLog


class CrawlState:
    def __init__(
        self,
        checkpoint: Checkpoint,
        bounds: Bounds,
        politeness_for: Callable[[str], Politeness],
        max_url_length: int = 0,
        hooks: FrontierHooks | None = None,
    ) -> None:
        self.checkpoint, self.bounds, self.tally = checkpoint, bounds, checkpoint.tally
        self.frontier = Frontier(checkpoint.store, politeness_for, bounds.max_pages_per_host, hooks)
        self.admission = Admission(self.frontier, self.tally, bounds, max_url_length)
        items, kept_out = ItemLog(checkpoint.outputs), self.admission.kept_out
        self.visits = VisitTracker(self.frontier, self.tally, items, kept_out)
        self._opened_before: set[int] = set()

    @property
    def pages(self) -> int:
        return self.tally[Outcome.PAGE]

    def pages_left(self, allowed: int) -> float:
        """How many more page requests may start, if each in progress turns out to be a page."""
        if self.bounds.max_pages is None:
            return math.inf
        return allowed - self.pages - self.visits.open_pages

    def open_shards(self, shards: Iterable[int], now: float) -> None:
        self.frontier.open(shards := set(shards), now)
        self.visits.open_shards(shards)
        for shards_changed in self.frontier.hooks.shards_changed:
            shards_changed(shards)
        # Each run tries once more what has been set aside.
        bring_back(self.frontier, self.tally, shards - self._opened_before, math.inf)
        self._opened_before |= shards
        count_untried(self.frontier, shards)
        if not self.admission.loading_seeds:
            self.admission.decide_undecided(shards)

    def drop_shards(self, shards: set[int]) -> None:
        """Forget paused shards, which another worker now owns."""
        if shards:
            self.frontier.drop(shards)
            self.visits.drop(shards)
            self.admission.recent.clear()
            for shards_changed in self.frontier.hooks.shards_changed:
                shards_changed(shards)
            self.checkpoint.store.erase(shards)

    async def commit(
        self, before_writing: Callable[[Changes], Awaitable[None]] | None = None
    ) -> Changes:
        frontier = self.frontier
        for save in *frontier.hooks.save, self.admission.kept_out.save, self.visits.save:
            save()
        frontier.compact()
        status = Status(
            clock.now(), queued=frontier.queued, hosts=frontier.live_hosts, parked=frontier.parked()
        )
        changes = await self.checkpoint.commit(status, before_writing)
        frontier.seen.maintain()
        return changes

    def close(self) -> None:
        self.frontier.seen.close()
        self.checkpoint.close()
