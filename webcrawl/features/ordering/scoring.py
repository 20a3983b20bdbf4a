"""A URL's score: its importance, as `-a topic=` or the function in `-a order=` changes that."""

from __future__ import annotations

import inspect
import logging
import math
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from webcrawl.arguments import choice
from webcrawl.errors import UserError
from webcrawl.features.ordering.importance import ONE, Candidate, count_domains, focused, importance
from webcrawl.features.ordering.topic import Topic
from webcrawl.frontier.records import Inlinks

logger = logging.getLogger(__name__)


class Order(NamedTuple):
    """By importance, unless it says otherwise."""

    breadth_first: bool = False
    topic: Topic | None = None
    function: Callable[[Candidate], float] | None = None


def read_order(arguments: Mapping[str, Any], *, is_given: bool) -> Order:
    """`is_given` says that the order was named in this run, and not saved by an earlier one."""
    name, words = arguments["order"], arguments.get("topic")
    topic = Topic(str(words)) if words else None
    if not isinstance(name, str):
        raise UserError("order must be text: give a function's name, as in scoring.py:score")
    if "." in name or ":" in name:
        if not is_given:  # a crawl folder or a Redis must not choose the code to run
            raise UserError(
                f"This crawl is ordered by the function {name!r}. "
                "Name it again with -a order=, or choose another order."
            )
        return Order(topic=topic, function=_load(name.strip()))
    breadth_first = choice("order", name, ("importance", "breadth")) == "breadth"
    if breadth_first and topic:
        raise UserError("A topic steers the order, so it cannot go with order=breadth")
    return Order(breadth_first, topic)


def _load(name: str) -> Callable[[Candidate], float]:
    if name.endswith(".py"):
        raise UserError(f"Say which function of the file to use, as in order={name}:score")
    path, _, attribute = name.rpartition(":")
    try:
        if path.endswith(".py"):
            names = runpy.run_path(str(Path(path).expanduser()))
            if attribute not in names:
                raise AttributeError(f"the file defines no {attribute!r}")
            function: Callable[[Candidate], float] = names[attribute]
        else:
            sys.path.append(str(Path.cwd()))
            function = resolve_name(name)
        inspect.signature(function).bind("link")
    except Exception as error:
        raise UserError(f"Cannot use {name!r} as the scoring function: {error}") from None
    return function


class Scorer:
    def __init__(self, order: Order, tally: Counter[str]) -> None:
        self._topic, self._function, self._tally = order.topic, order.function, tally
        self._has_failed = False

    def score(
        self, url: str, inlinks: Inlinks, depth: int, hints: Mapping[str, Any] | None
    ) -> float:
        score = importance(inlinks, depth, hints)
        if self._topic:
            score = focused(score, inlinks)
        if self._function is None:
            return score
        anchor, domains = " ".join(inlinks.anchor.split()), count_domains(inlinks.domain_bits)
        votes, promise = inlinks.votes / ONE, inlinks.promise / ONE
        candidate = Candidate(url, depth, anchor, votes, domains, promise, dict(hints or {}), score)
        try:
            if math.isnan(own_score := float(self._function(candidate))):
                raise ValueError("the score is not a number")
        except Exception:
            if not self._has_failed:
                logger.exception("The scoring function failed, first on %s", url)
            self._has_failed = True
            self._tally["marked/errors in the scoring function"] += 1
            return score
        return own_score
