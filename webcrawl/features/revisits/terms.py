"""What the user has asked of revisits, and the budget of fetches that follows from it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from webcrawl.arguments import choice, count
from webcrawl.errors import UserError
from webcrawl.features.revisits.change_rates import DAY, HOUR

MODES = ("off", "once", "all", "continuous")

_LEAST, _MOST = 60.0, 90 * DAY
#: Without a budget, revisits get one fetch a day for each document, or this many if that is more.
_USUAL_REVISITS = 10_000
#: The most of a budget that discovery takes while revisits are due.
DISCOVERY_SHARE = 0.5
#: What a continuous crawl may save up: an hour's fetches, but no more than so many or 2 seconds'.
_BURST = 100


@dataclass(frozen=True, slots=True)
class Terms:
    mode: str
    #: Fetches a day, for discovery and revisits together.
    budget: int | None = None
    min_interval: float | None = None
    max_interval: float | None = None

    @property
    def least(self) -> float:
        return self.min_interval or min(_LEAST, self.most)

    @property
    def most(self) -> float:
        return self.max_interval or max(_MOST, self.min_interval or 0)

    @property
    def unsparing(self) -> bool:
        """A single pass with no limits also checks each sitemap, and all it has never checked."""
        return not (self.continuous or self.budget or self.min_interval)

    @property
    def continuous(self) -> bool:
        return self.mode == "continuous"

    def revisits_a_day(self, documents: int, discovery: float) -> float:
        """`discovery` is the share of the fetches that new URLs would take."""
        if self.budget is None:
            return max(documents, _USUAL_REVISITS, documents * DAY / self.most)
        return self.budget * (1 - min(discovery, DISCOVERY_SHARE))

    def savings(self, fetches_a_day: float) -> float:
        """The most that may be spent at once. A run from cron spends what has accrued."""
        if not self.continuous:
            return max(fetches_a_day, 1) if self.budget else math.inf
        return max(min(fetches_a_day / 24, _BURST), 2 * fetches_a_day / DAY, 1)


class Allowance(Struct, array_like=True):
    """A token bucket that all workers keep a copy of. It may run into debt, which is repaid."""

    #: How far it is from full.
    spent: float = 0.0
    at: float = 0.0

    def left(self, now: float, fetches_a_day: float, savings: float) -> float:
        self.spent = max(self.spent - max(now - self.at, 0) * fetches_a_day / DAY, 0)
        self.at = now
        return savings - self.spent

    def catch_up(self, fetches: int, savings: float) -> None:
        """Charge what another worker did before it was first heard. That leaves no debt."""
        self.spent = max(self.spent, min(self.spent + fetches, savings))


_UNITS = {"s": 1.0, "m": 60.0, "h": HOUR, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?"
)
_SHORTEST, _LONGEST = 0.1, 3650 * DAY
_LARGEST_BUDGET = 10**12


def _duration(name: str, value: Any) -> float | None:
    if value in (None, "", "none"):
        return None
    if not (found := _DURATION.fullmatch(str(value).strip().lower())):
        raise UserError(f"{name} must be a time such as 30s, 15m, 6h or 7d, not {value!r}")
    return min(max(float(found[1]) * _UNITS[(found[2] or "s")[0]], _SHORTEST), _LONGEST)


def read_terms(given: Mapping[str, Any]) -> Terms:
    budget = count("budget", given.get("budget"), 1)
    terms = Terms(
        choice("revisit", str(given.get("revisit", "off")), MODES),
        budget and min(budget, _LARGEST_BUDGET),
        _duration("min_interval", given.get("min_interval")),
        _duration("max_interval", given.get("max_interval")),
    )
    if terms.least > terms.most:
        raise UserError(
            f"min_interval ({given['min_interval']}) is longer than "
            f"max_interval ({given['max_interval']})"
        )
    if "revisit" not in given and terms != Terms("off"):
        raise UserError(
            "budget, min_interval and max_interval need -a revisit=once or -a revisit=continuous; "
            "to limit a single crawl, use max_pages"
        )
    return terms
