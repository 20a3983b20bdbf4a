"""Reorders BM25's matches by what is known of each page, and folds duplicates."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import tantivy
from numpy.typing import NDArray

from webcrawl.search.matching import Plan
from webcrawl.search.pagerank import read_ranks
from webcrawl.search.schema import SCHEMA

#: Matches are reordered in blocks of this size, so pages of results never overlap.
_BLOCK = 1000
#: The most that PageRank adds to a score, as a share of it.
_RANK_WEIGHT = 0.5
#: The share of its score that a page loses if it is nothing but a list.
_LIST_DISCOUNT = 0.5


@dataclass(slots=True)
class Family:
    """A document and its duplicates, among the matches."""

    id: int
    score: float
    item: int
    is_copy: int
    size: int = 0


class Ranking:
    def __init__(self, searcher: tantivy.Searcher, plan: Plan, ranks: Path) -> None:
        self._searcher, self._plan, self._ranks = searcher, plan, ranks

    def first(self, wanted: int) -> tuple[list[Family], int]:
        """The best `wanted` families or more, and the number of matches left unread."""
        families: dict[int, Family] = {}
        seen, count = 0, self._searcher.num_docs
        while seen < count and (not seen or len(families) < wanted):
            result = self._searcher.search(self._plan.query, max(_BLOCK, 4 * seen), offset=seen)
            hits, count = result.hits, _count(result)
            for start in range(0, len(hits), _BLOCK):
                self._fold(hits[start : start + _BLOCK], families)
            seen += len(hits)
        return list(families.values()), count - seen

    def size_of(self, family: Family) -> int:
        """How many of its documents match, including those that `first` left unread."""
        if self._searcher.doc_freq("family", family.id) == family.size:
            return family.size
        members = tantivy.Query.term_query(SCHEMA, "family", family.id)
        return _count(self._searcher.search(members.and_must_match(self._plan.query), 1))

    def _fold(
        self, hits: list[tuple[float, tantivy.DocAddress]], families: dict[int, Family]
    ) -> None:
        addresses = [address for _, address in hits]
        items, nodes, copies, ids = (
            cast("list[int]", self._searcher.fast_field_values(name, addresses))
            for name in ("item", "node", "copy", "family")
        )
        ranks = read_ranks(self._ranks, nodes)
        # A query of filters alone scores 0, and is then ordered by PageRank.
        scores = np.array([score or 1.0 for score, _ in hits])
        scores *= 1 + _RANK_WEIGHT * ranks / (ranks + 2)
        if self._plan.sought:
            scores *= 1 - _LIST_DISCOUNT * self._list_shares(addresses, np.array(ids))
        for n in np.lexsort((np.array(items), -scores)).tolist():
            if (family := families.get(ids[n])) is None:
                family = families[ids[n]] = Family(ids[n], float(scores[n]), items[n], copies[n])
            elif copies[n] < family.is_copy:
                family.item, family.is_copy = items[n], copies[n]
            family.size += 1

    def _list_shares(
        self, addresses: list[tantivy.DocAddress], ids: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """From 0 to 1. A list whose title matches, such as a data sheet, is what was asked for."""
        searcher = self._searcher
        shares = 1 - np.array(searcher.fast_field_values("prose", addresses), np.float64)
        if shares.any():
            lists = tantivy.Query.term_set_query(SCHEMA, "family", ids[shares > 0].tolist())
            hits = searcher.search(lists.and_must_match(self._plan.in_title()), _BLOCK).hits
            titled = searcher.fast_field_values("family", [address for _, address in hits])
            shares[np.isin(ids, np.array(titled, np.int64))] = 0
        return shares


def _count(result: tantivy.SearchResult) -> int:
    return int(result.count)  # type: ignore[attr-defined]
