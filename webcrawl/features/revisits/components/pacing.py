"""Queues revisits as they come due, and keeps the whole crawl to its budget of fetches a day."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Mapping

from msgspec import msgpack
from scrapy import signals
from scrapy.core.engine import ExecutionEngine

from webcrawl import clock
from webcrawl.cluster.board import Member
from webcrawl.components import internals
from webcrawl.components.seeded import SeededSpider
from webcrawl.features.base import Feature
from webcrawl.features.revisits.change_rates import DAY
from webcrawl.features.revisits.plan import RevisitPlan
from webcrawl.features.revisits.records import Tracked
from webcrawl.features.revisits.terms import DISCOVERY_SHARE, Allowance, Terms
from webcrawl.frontier.records import encode

logger = logging.getLogger(__name__)

#: What each worker tells the others.
_FETCHES, _DOCUMENTS = "budgeted fetches", "revisited documents"
_TICK = 0.1
_QUEUED_AT_ONCE = 500
#: Discovery's share is averaged over about so many fetches.
_RECENT_FETCHES = 200
_Queue = Callable[[bytes, Tracked], None]


class Pacing(Feature):
    """Discovery and revisits share one budget, and revisits are sure of their part of it."""

    def __init__(
        self, spider: SeededSpider, terms: Terms, plan: RevisitPlan, queue: _Queue
    ) -> None:
        super().__init__(spider)
        self._terms, self._plan, self._queue = terms, plan, queue
        self._peers: Mapping[str, Member] = {}
        saved = spider.session.notes.get("allowance")
        #: The whole crawl's, and the part of it that this worker's revisits are sure of.
        self._allowance = msgpack.decode(saved, type=Allowance) if saved else Allowance()
        self._reserved = Allowance()
        #: In this run: this worker's fetches, and those of the others when they last said.
        self._fetches = 0
        self._heard: dict[str, int] = {}
        self._discovery = 0.0
        self._was_full = self._others_wait = False
        self._survey: Iterator[None] | None = None
        spider.crawler.signals.connect(self._start, signals.spider_opened)

    def _start(self) -> None:
        self.session.start_task(self._run(self.spider.crawler.engine))

    def peers_reported(self, peers: Mapping[str, Member]) -> None:
        self._peers = peers

    def may_start(self, now: float) -> bool:
        return self._left(now) >= 1

    def has_work(self) -> bool:
        if self._terms.continuous or self._plan.unsurveyed:
            return True
        return self.may_start(clock.now()) and self._is_anything_due()

    def shared_counts(self) -> dict[str, int]:
        return {_FETCHES: self._fetches, _DOCUMENTS: self._plan.census.documents}

    def spend(self, *, revisit: bool) -> None:
        self._discovery += ((not revisit) - self._discovery) / _RECENT_FETCHES
        if self._terms.budget:
            self._allowance.spent += 1
            self._fetches += 1

    def _left(self, now: float) -> float:
        if not (budget := self._terms.budget):
            return math.inf
        return self._allowance.left(now, budget, self._terms.savings(budget))

    def _horizon(self) -> float:
        """A single pass takes only what was due when it began, and so comes to an end."""
        return clock.now() if self._terms.continuous else self._plan.started_at

    def _is_anything_due(self) -> bool:
        earliest = self._plan.due_queue.earliest(self.session.frontier.shards)
        return earliest is not None and earliest <= self._horizon()

    def save(self) -> None:
        if self._terms.budget:
            self.session.notes["allowance"] = encode(self._allowance)

    async def _run(self, engine: ExecutionEngine) -> None:
        if self._terms.continuous and not self.session.opening.number:
            logger.info("This crawl is continuous: it keeps revisiting until it is stopped")
        while not internals.is_closing(engine):
            share = self._count_peers()
            hurry = self._survey_a_slice() or self._queue_due(share, clock.now())
            if self.session.frontier.store.needs_commit:
                self.session.commit_due.set()
                hurry = False
            internals.wake(engine)
            await asyncio.sleep(0 if hurry else _TICK)

    def _count_peers(self) -> float:
        """Charge the other workers' fetches, and give this worker's revisits a day."""
        own = documents = self._plan.census.documents
        self._others_wait = False
        for name, member in self._peers.items():
            if member.alive and _FETCHES in member.counts:
                self._charge(name, member.counts[_FETCHES])
                documents += member.counts[_DOCUMENTS]
                self._others_wait |= member.hosts > 0
        part = max(own, 1) / max(documents, 1)
        self._plan.pace = part * self._terms.revisits_a_day(documents, self._discovery) / DAY
        return part * self._terms.revisits_a_day(documents, DISCOVERY_SHARE)

    def _charge(self, worker: str, fetches: int) -> None:
        before, self._heard[worker] = self._heard.get(worker), fetches
        if before is not None and before <= fetches:
            self._allowance.spent += fetches - before
        elif budget := self._terms.budget:
            self._allowance.catch_up(fetches, self._terms.savings(budget))

    def _survey_a_slice(self) -> bool:
        if self._survey is None and self._plan.unsurveyed:
            self._survey = self._plan.survey()
        if self._survey is not None and next(self._survey, True):
            self._survey = None
        return self._survey is not None

    def _queue_due(self, reserved_a_day: float, now: float) -> bool:
        """True if there may be more to queue at once."""
        terms, frontier = self._terms, self.session.frontier
        reserved = self._reserved.left(now, reserved_a_day, terms.savings(reserved_a_day))
        room = reserved
        if terms.budget:  # what discovery leaves unspent goes to revisits too
            left = self._left(now)
            is_full = left >= terms.savings(terms.budget)
            # A worker that kept taking all that is left would starve the others for good.
            is_idle = not (frontier.live_hosts or (terms.continuous and self._others_wait))
            if is_idle or (is_full and self._was_full):
                room = max(reserved, left)
            self._was_full = is_full
        count, queued = int(min(room, _QUEUED_AT_ONCE)), 0
        for due in self._plan.take_due(frontier.shards, self._horizon(), count):
            self._queue(*due)
            queued += 1
        self._reserved.spent += min(queued, max(reserved, 0))
        return queued == _QUEUED_AT_ONCE
