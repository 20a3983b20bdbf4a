"""Spends a budget of revisits where it buys the most importance-weighted freshness.

As Cho and Garcia-Molina show ("Effective Page Refresh Policies for Web Crawlers", 2003), the
best plan is one in which a further fetch is worth the same everywhere. That worth is the price:
each document waits until a check is worth it, and the price is the least at which the budget
suffices. A document that changes faster than it can be followed never reaches the price, and
so waits for the greatest interval.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import ceil, exp, expm1, log2
from operator import mul

from msgspec import Struct

from webcrawl.features.revisits.change_rates import RATES, Belief, Evidence, SiteRates

TIERS = 10

#: Worth and prices are seconds of weighted freshness, on a logarithmic scale of so many levels.
_LEVELS, _LEVELS_PER_DOUBLING, _LEVEL_OF_ONE = 256, 5, 80
_STEPS_PER_DOUBLING = 2
#: Whatever the budget, a check must gain this share of the least interval in freshness.
_LEAST_GAIN = 0.05
#: A site learns from only the first checks of each document, or the busiest would dominate.
_CHECKS_LEARNED_FROM = 3


def _level(worth: float) -> float:
    level = _LEVEL_OF_ONE + _LEVELS_PER_DOUBLING * log2(worth) if worth > 0 else 0
    return min(max(level, 0), _LEVELS - 1)


def _gain(rate: float, interval: float) -> float:
    """The freshness, in seconds, that one more fetch buys when fetches are `interval` apart."""
    changes = rate * interval
    if changes < 1e-4:
        return changes * interval / 2
    return (-expm1(-changes) - changes * exp(-changes)) / rate


def learn(site: SiteRates, evidence: Evidence, belief: Belief) -> bool:
    """Let a site learn from a document that has just been checked. False if it does not."""
    if is_early := 0 < evidence.checks <= _CHECKS_LEARNED_FROM:
        site.learn(belief)
    return is_early


def tier_of(interval: float) -> int:
    """Documents whose intervals are within a factor of eight share one queue."""
    return min(int(log2(max(interval, 1)) / 3), TIERS - 1)


def lateness(tier: int, overdue: float) -> float:
    """How overdue a check is for its tier: a day is long for an hourly one. Most goes first."""
    return overdue / 8.0**tier


class Census(Struct, array_like=True):
    """How many fetches a set of documents asks for at each price. Its size is fixed."""

    documents: int = 0
    #: By level: the fetches a second that are wanted at that price, but not at a higher one.
    demand: list[float] = []

    def __post_init__(self) -> None:
        self.demand = self.demand or [0.0] * _LEVELS

    def add(self, other: Census, sign: int = 1) -> None:
        self.documents += sign * other.documents
        self.demand = [a + sign * b for a, b in zip(self.demand, other.demand, strict=True)]


class Planner:
    """Plans intervals between `least` and `most` seconds."""

    def __init__(self, least: float, most: float) -> None:
        self.least, self.most = least, most
        steps = max(ceil(_STEPS_PER_DOUBLING * log2(most / least)), 1)
        self._intervals = [least * (most / least) ** (step / steps) for step in range(steps + 1)]
        self._gains = [[_gain(rate, interval) for rate in RATES] for interval in self._intervals]
        self._savings = [1 / shorter - 1 / longer for shorter, longer in pairwise(self._intervals)]
        self._least_price = ceil(_level(_LEAST_GAIN * least))

    def worth(self, belief: Belief, weight: float) -> bytes:
        """The level of a check's worth after each of the possible intervals but the greatest."""
        gains = (sum(map(mul, belief, gains)) for gains in self._gains[:-1])
        return bytes(round(_level(weight * gain)) for gain in gains)

    def interval(self, worth: Sequence[int], price: float) -> float:
        """The first interval whose worth reaches the price, interpolated between two levels."""
        below = int(price)
        shorter, longer = (self._intervals[bisect_left(worth, n)] for n in (below, below + 1))
        return float(1 / (1 / shorter + (price - below) * (1 / longer - 1 / shorter)))

    def count(self, census: Census, worth: bytes, sign: int = 1) -> None:
        """Add a document, or with a `sign` of -1 take it out."""
        census.documents += sign
        demand = census.demand
        for level, saving in zip(worth, self._savings, strict=True):
            demand[level] += sign * saving

    def price(self, census: Census, fetches_a_second: float) -> float:
        left = fetches_a_second - census.documents / self.most
        for level in range(_LEVELS - 1, self._least_price - 1, -1):
            if (wanted := census.demand[level]) > left:
                return level + 1 - (left / wanted if left > 0 else 0)
            left -= wanted
        return self._least_price
