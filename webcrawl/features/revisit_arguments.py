"""Reads the `-a` arguments that are about revisits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from webcrawl.arguments import choice, count
from webcrawl.errors import UserError
from webcrawl.policies.change_rates import DAY, HOUR
from webcrawl.policies.revisit_terms import MODES, Terms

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
