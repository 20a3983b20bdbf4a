"""A URL's score: its importance, as a topic or the user's function changes that."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from webcrawl.features.ordering.arguments import Order
from webcrawl.features.ordering.importance import ONE, Candidate, count_domains, focused, importance
from webcrawl.frontier.records import Inlinks

logger = logging.getLogger(__name__)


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
