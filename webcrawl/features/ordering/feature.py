"""What `broad` does with a page's links: keeps them, and queues them in the crawl's order."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from operator import neg
from typing import Any, NamedTuple

from msgspec import msgpack

from webcrawl.features.ordering.importance import (
    ONE,
    Candidate,
    Inlinks,
    count_domains,
    focused,
    importance,
    priority_of,
)
from webcrawl.features.ordering.ranking import Ranking
from webcrawl.features.ordering.shorter_paths import ShorterPaths
from webcrawl.features.ordering.topic import Topic
from webcrawl.frontier.records import encode
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.visits import Visit
from webcrawl.storage.links import LinkLog

logger = logging.getLogger(__name__)

SCORING_ERRORS = "marked/errors in the scoring function"


class Order(NamedTuple):
    """By importance, unless it says otherwise."""

    breadth_first: bool = False
    topic: Topic | None = None
    function: Callable[[Candidate], float] | None = None


class Ordering:
    def __init__(self, state: CrawlState, order: Order) -> None:
        self._admission, self._tally = state.admission, state.tally
        self._notes = state.checkpoint.notes
        self._topic, self._function = order.topic, order.function
        self._has_failed = False
        self._log = LinkLog(state.checkpoint.outputs)
        state.savers.append(self._log.flush)
        self._ranking = None
        if not order.breadth_first:
            self._ranking = ranking = Ranking(state.frontier, state.admission, self._score)
            # First, as its raises change what the other savers hold.
            state.savers.insert(0, ranking.save)
            state.shard_listeners.append(lambda _: ranking.forget())
        if state.bounds.max_depth is not None:
            priority_at = neg if order.breadth_first else lambda depth: priority_of(0.5 / depth)
            admit = state.admission.admit
            state.admission.shortcuts = ShorterPaths(state.frontier.store, admit, priority_at)
        if self._topic:
            state.savers.append(self._save_topic)
            words, counts = msgpack.decode(self._notes.get("topic") or encode(("", ())))
            if words == self._topic.words:
                self._topic.counts = counts

    def _save_topic(self) -> None:
        assert self._topic is not None
        self._notes["topic"] = encode((self._topic.words, self._topic.counts))

    def follow(
        self, visit: Visit, links: list[str], anchors: list[str], relevance: float, now: float
    ) -> None:
        """Call once for a document, as its visit ends, with its distinct links and their text."""
        entry, ranking = visit.lease.entry, self._ranking
        # A revisit that finds no change gives only some of the links, and those are on record.
        is_whole = visit.change in ("new", "changed")
        if is_whole and not visit.transient:  # or it will be fetched again
            self._log.append(entry.url, links, anchors)
        if is_whole and (shortcuts := self._admission.shortcuts):
            shortcuts.keep_links(visit.key, entry, links)
        if ranking is None:
            depth = entry.depth + 1
            self._admission.admit_links(links, depth, -depth, visit.key, now)
            return
        ranking.settle(entry)
        promises: Sequence[int] = ()
        if self._topic:
            own = entry.inlinks.promise if entry.inlinks else 0
            promises = self._topic.promises(relevance, own, links, anchors)
        texts = anchors if self._function else ()
        ranking.follow(entry, visit.key, links, now, promises, texts, barren=visit.barren)

    def _score(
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
            self._tally[SCORING_ERRORS] += 1
            return score
        return own_score
