"""Keeps every document either in the due queue or in the frontier, with its history up to date.

All that is known of a document is in the store. Memory holds one census for each shard.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, msgpack

from webcrawl.features.revisits.change_rates import DAY, SiteRates, typical_rate, with_hints
from webcrawl.features.revisits.freshness import Census, Planner, learn, tier_of
from webcrawl.features.revisits.records import DueQueue, Tracked, decode_tracked, tracked_key
from webcrawl.features.revisits.terms import Terms
from webcrawl.frontier import keys
from webcrawl.frontier.records import (
    DOUBLING,
    LISTED,
    MEDIA,
    ORDINARY,
    UrlRecord,
    decode_url,
    encode,
)
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
from webcrawl.frontier.versions import KINDS, LISTINGS

_LISTING_WEIGHT, _FILE_WEIGHT, _GONE_WEIGHT = 16.0, 0.1, 0.1
#: A run from cron comes a little early for what the run before it fetched.
_CRON_SLACK = 0.9
#: After so many, a document's lastmod is ignored until it does change.
_FALSE_ALARMS = 2
_SURVEY_SLICE = 500


class _Shard(Struct, array_like=True):
    #: What its documents were planned under. With other terms, a new generation is counted.
    terms: tuple[float, float, int | None]
    generation: int
    census: Census
    #: Every document is in the census and has its time.
    surveyed: bool = False
    #: When a document was last planned. If that is in the future, the clock has gone back.
    planned_at: float = 0.0


_decode_site = msgpack.Decoder(SiteRates).decode


class RevisitPlan:
    """Gives each document the time of its next check."""

    def __init__(self, store: Store, terms: Terms, started_at: float) -> None:
        self._store, self._terms, self.started_at = store, terms, started_at
        self._planner = Planner(terms.least, terms.most)
        self.due_queue = DueQueue(store)
        self._shards: dict[int, _Shard] = {}
        self._table = Table[_Shard](store, _Shard, keys.CENSUS, limit=256, weigh=None)
        #: Of all this worker's shards.
        self.census = Census()
        #: The revisits a second that this worker's documents are planned for.
        self.pace = terms.revisits_a_day(0, 0) / DAY
        #: The shards that await a survey, and when each was opened.
        self.unsurveyed: dict[int, float] = {}
        #: The keys of their documents that have been checked since.
        self._checked: set[bytes] = set()

    def open(self, numbers: set[int], now: float) -> None:
        terms = self._terms
        wanted = terms.least, terms.most, terms.budget
        for number in numbers:
            shard = saved = self._table.get(bytes((number,)))
            if shard is None or shard.terms != wanted:
                shard = _Shard(wanted, secrets.randbits(31) + 1, Census())
            else:
                self.census.add(shard.census)
            self._shards[number] = shard
            if terms.mode in ("off", "all") or not shard.surveyed or shard.planned_at > now:
                shard.surveyed = False
                self.unsurveyed[number] = shard.planned_at = now
                if saved:
                    self._changed(number)
        if terms.mode != "off":
            self.due_queue.open(numbers)

    def drop(self, numbers: set[int]) -> None:
        for number in numbers & self._shards.keys():
            self.census.add(self._shards.pop(number).census, -1)
        self.unsurveyed = {n: at for n, at in self.unsurveyed.items() if n not in numbers}
        self.due_queue.drop(numbers)

    def _changed(self, number: int) -> None:
        self._table.put(bytes((number,)), self._shards[number])

    def tracked(self, key: bytes) -> Tracked | None:
        """With what links and sitemaps have said of it since it was last checked."""
        if not (saved := self._store.get(tracked_key(key))):
            return None
        tracked = decode_tracked(saved)
        if (saved := self._store.get(key)) and (record := decode_url(saved)).signature:
            tracked.record = record
        return tracked

    def plan(self, key: bytes, tracked: Tracked, now: float) -> None:
        """Give its next time to a document that has just been fetched or checked."""
        tracked.queued, self._shards[key[keys.SHARD]].planned_at = False, now
        if not tracked.failures:
            # A response is dated by the system's clock, which can jump away from the run's.
            tracked.checked_at = now
        if key[keys.SHARD] in self.unsurveyed:
            self._checked.add(key)
        self._estimate(key, tracked, just_checked=not tracked.failures)
        self._enter(key, tracked)

    def take_due(
        self, shards: set[int], horizon: float, count: int
    ) -> Iterator[tuple[bytes, Tracked]]:
        """The caller must queue each, and `plan` it when it has been checked."""
        for key in self.due_queue.take(shards, horizon, count):
            if tracked := self.tracked(key):
                tracked.due, tracked.queued = None, True
                self._store.put(tracked_key(key), encode(tracked))
                yield key, tracked

    def take_hints(self, key: bytes, hints: dict[str, Any]) -> None:
        """Take in what a sitemap or a feed now says of a known URL."""
        said = {name: value for name, value in hints.items() if name in ("lastmod", "changefreq")}
        if not said:
            return
        record = decode_url(self._store.get(key) or b"")
        earlier = record.hints or {}
        if said.items() <= earlier.items() or record.signature is None or record.cause not in KINDS:
            return
        tracked = self.tracked(key) or Tracked.of(record)
        if tracked.queued:
            return
        if said.get("lastmod") != earlier.get("lastmod") and (at := _lastmod(said)):
            # A date may lack its time of day, or its zone.
            is_news = at + DAY * ("lastmod" in earlier) > tracked.checked_at
            tracked.announced |= is_news and tracked.false_alarms < _FALSE_ALARMS
        tracked.record.hints = earlier | said
        self._estimate(key, tracked)
        self._enter(key, tracked)

    def survey(self) -> Iterator[None]:
        """Take in documents fetched without revisits or under other terms, a slice at a step.

        All are counted before any is given a time, since the price depends on them all.
        """
        shards = {number: self._shards[number] for number in self.unsurveyed}
        for counting in True, False:
            for number, shard in shards.items():
                for batch in self._store.batches(
                    keys.shard_prefix(keys.URLS, number), _SURVEY_SLICE
                ):
                    if self._shards.get(number) is not shard:
                        break
                    for key, saved in batch:
                        self._survey(key, decode_url(saved), counting=counting)
                    yield
        for number, shard in shards.items():
            if self._shards.get(number) is shard:
                shard.surveyed = True
                del self.unsurveyed[number]
                self._changed(number)
        self._checked = {key for key in self._checked if key[keys.SHARD] in self.unsurveyed}

    def _survey(self, key: bytes, record: UrlRecord, *, counting: bool) -> None:
        if record.signature is None:
            return
        tracked = self.tracked(key) or (Tracked.of(record) if record.cause in KINDS else None)
        if tracked is None or tracked.queued:
            return
        if not counting:
            is_postdated = (
                tracked.tried_at > self.unsurveyed[key[keys.SHARD]] and key not in self._checked
            )
            self._enter(key, tracked, postdated=is_postdated)
        elif tracked.generation != self._shards[key[keys.SHARD]].generation:
            self._estimate(key, tracked)
            self._store.put(tracked_key(key), encode(tracked))

    def _estimate(self, key: bytes, tracked: Tracked, *, just_checked: bool = False) -> None:
        """Work out what checks of it are worth, and count that in the census."""
        site_key = keys.SITE_RATES + key[keys.HOST] + tracked.kind.encode()
        site = _decode_site(saved) if (saved := self._store.get(site_key)) else SiteRates()
        hints = tracked.record.hints or {}
        # Once it has changed, its own history says more than one date can.
        modified = None if tracked.evidence.changed else _lastmod(hints)
        age = modified and tracked.record.fetched_at - modified
        belief = tracked.evidence.update(with_hints(site.prior(), hints.get("changefreq"), age))
        if just_checked and learn(site, tracked.evidence, belief):
            self._store.put(site_key, encode(site))
        shard, worth = self._shards[key[keys.SHARD]], self._planner.worth(belief, _weight(tracked))
        for census in shard.census, self.census:
            if tracked.generation == shard.generation:
                self._planner.count(census, tracked.worth, -1)
            self._planner.count(census, worth)
        tracked.worth, tracked.generation = worth, shard.generation
        tracked.rate = typical_rate(belief)
        self._changed(key[keys.SHARD])

    def _enter(self, key: bytes, tracked: Tracked, *, postdated: bool = False) -> None:
        """`postdated`: a clock that was ahead dated its last check, so its age is unknown."""
        terms, since, was_due = self._terms, tracked.tried_at, tracked.due
        if was_due is not None:
            self.due_queue.remove(key, tracked.tier, was_due)
        interval = self._planner.interval(
            tracked.worth, self._planner.price(self.census, self.pace)
        )
        wait = interval if terms.continuous else interval * _CRON_SLACK
        if tracked.failures:
            interval = min(terms.least * 4 ** min(tracked.failures - 1, 20), terms.most)
            wait = interval if terms.continuous else interval - terms.least
        elif tracked.announced:
            interval = terms.least
            wait = interval if terms.continuous else terms.min_interval or 0
        elif terms.unsparing and (tracked.kind in LISTINGS or not tracked.evidence.checks):
            wait = 0
        if terms.mode == "all" and since < self.started_at:
            wait = 0
        due = since + wait
        if postdated:
            due = self.started_at + (0 if terms.mode == "all" else terms.min_interval or 0)
        if was_due is not None and was_due < since:  # an earlier survey found it postdated
            due = min(due, was_due)
        tracked.tier, tracked.due = tier_of(interval), due
        self.due_queue.add(key, tracked.tier, tracked.due)
        self._store.put(tracked_key(key), encode(tracked))


def _weight(tracked: Tracked) -> float:
    record = tracked.record
    if tracked.kind in LISTINGS:
        weight = _LISTING_WEIGHT
    else:
        weight = _FILE_WEIGHT if record.lane == MEDIA else _importance(record.priority)
    return weight * _GONE_WEIGHT if tracked.gone else weight


def _importance(priority: int) -> float:
    """The importance behind a priority, from 1/8 to 64. An ordinary page has about 1."""
    if priority > ORDINARY // 2:  # only its depth is known
        return float(2.0 ** min(max(3 + priority, 0), 3))
    if priority < LISTED + 1000:
        return 0.25 + min(max(priority - LISTED, 0), 10) / 20
    return float(2.0 ** min(max((priority - ORDINARY) / DOUBLING, -3), 6))


def _lastmod(hints: dict[str, Any]) -> float | None:
    with suppress(KeyError, ValueError, OverflowError):
        date = datetime.fromisoformat(hints["lastmod"])
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None
