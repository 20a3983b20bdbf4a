"""How often a document changes, learned from checks that show only whether it did.

Changes are taken as a Poisson process, with the likelihood of Cho and Garcia-Molina ("Estimating
Frequency of Change", 2003): a check after `t` seconds finds a change with probability
1 - exp(-rate * t), however many changes it missed. A belief gives each of RATES a probability,
so that a few checks count for as little as they should.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, expm1, log, log2
from operator import mul

from msgspec import Struct

from webcrawl.frontier.versions import Intervals

HOUR, DAY = 3600.0, 86_400.0
#: Changes a second: from one each second to one in four years, by halves.
RATES = [0.5**step for step in range(28)]

Belief = Sequence[float]

_CHANGES_KEPT = 12
_PERIODS = {
    "always": 600.0,
    "hourly": HOUR,
    "daily": DAY,
    "weekly": 7 * DAY,
    "monthly": 30 * DAY,
    "yearly": 365 * DAY,
    "never": 1500 * DAY,
}
#: The part of a belief that ignores a sitemap, as many are careless.
_DISTRUST = 0.15
#: In a site's prior, ANY_SITE weighs as so many checks, and the site's own as at most so many.
_ASSUMED_CHECKS, _MOST_SITE_CHECKS = 8, 200


def _normalized(weights: Sequence[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]


ANY_SITE = _normalized([1.0 if rate < 1 / HOUR else 0.25 for rate in RATES])


class Evidence(Intervals):
    """All that a document's checks say about its rate."""

    def observe(self, interval: float, *, changed: bool) -> None:
        self.checks += 1
        if changed:
            self.changed.append(max(interval, 0.001))
            if len(self.changed) > _CHANGES_KEPT:
                del self.changed[0]
                self.unchanged *= _CHANGES_KEPT / (_CHANGES_KEPT + 1)
        else:
            self.unchanged += max(interval, 0.0)

    def update(self, prior: Belief) -> Belief:
        if not self.checks:
            return prior
        scores = [log(p) - rate * self.unchanged for p, rate in zip(prior, RATES, strict=True)]
        for interval in self.changed:
            scores = [
                score + log(-expm1(-rate * interval))
                for score, rate in zip(scores, RATES, strict=True)
            ]
        best = max(scores)
        return _normalized([exp(score - best) for score in scores])


class SiteRates(Struct, array_like=True):
    """The average belief about a site's documents, from which its new ones start."""

    average: list[float] = []
    checks: int = 0

    def learn(self, belief: Belief) -> None:
        self.checks = min(self.checks + 1, _MOST_SITE_CHECKS)
        self.average = _mix(self.average or belief, belief, 1 / self.checks)

    def prior(self) -> Belief:
        if not self.checks:
            return ANY_SITE
        return _mix(self.average, ANY_SITE, _ASSUMED_CHECKS / (_ASSUMED_CHECKS + self.checks))


def with_hints(prior: Belief, changefreq: str | None, age: float | None) -> Belief:
    """Take in a sitemap's `changefreq`, and how long before the first fetch its `lastmod` was."""
    if period := _PERIODS.get(changefreq or ""):
        prior = _with_likelihood(prior, [exp(-(log2(rate * period) ** 2) / 4) for rate in RATES])
    if age is not None and age > DAY:  # a later date is often just the time of the request
        age = min(age, _PERIODS["never"])
        prior = _with_likelihood(prior, [rate * exp(-rate * age) for rate in RATES])
    return prior


def typical_rate(belief: Belief) -> float:
    """The geometric mean, in changes a second."""
    return exp(sum(map(mul, belief, map(log, RATES))))


def _with_likelihood(prior: Belief, likelihood: Sequence[float]) -> list[float]:
    return _mix(_normalized(list(map(mul, prior, likelihood))), prior, _DISTRUST)


def _mix(first: Belief, second: Belief, part: float) -> list[float]:
    return [a + (b - a) * part for a, b in zip(first, second, strict=True)]
