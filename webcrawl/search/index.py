"""A crawl's search index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import numpy as np
import tantivy

from webcrawl.errors import UserError
from webcrawl.progress import Progress
from webcrawl.reading import Crawl
from webcrawl.reading.derived import Database
from webcrawl.search.indexer import TABLES, Indexer, ranks_path
from webcrawl.search.matching import Plan
from webcrawl.search.pagerank import read_ranks
from webcrawl.search.query import Query, parse_query
from webcrawl.search.results import Hit, Results
from webcrawl.search.schema import SCHEMA, open_index
from webcrawl.search.snippets import Highlighter

#: PageRank reorders BM25's matches in blocks of this size, so pages of results never overlap.
_BLOCK = 1000
#: The most that PageRank adds to a score, as a share of it.
_RANK_WEIGHT = 0.5


@dataclass(slots=True)
class _Family:
    """A document and its duplicates, among the matches."""

    id: int
    score: float
    item: int
    is_copy: int
    size: int = 0


class SearchIndex:
    """Any number of threads and processes may search and update one index."""

    def __init__(self, crawl: Crawl) -> None:
        self.crawl = crawl
        self._path = crawl.index_folder / "search"
        self._database = Database(crawl.index_folder / "search.sqlite", TABLES)
        self._opened: tuple[object, tantivy.Searcher] | None = None

    def update(self, progress: Progress = lambda *_: None) -> int:
        """Index what is new, after any other update has ended. Gives the documents written."""
        with self._database.lock(), self._explained():
            return Indexer(self.crawl, self._database, self._path, progress).run()

    def search(self, query: Query | str, *, limit: int = 10, offset: int = 0) -> Results:
        """As of the last update. It does not wait for one that is under way."""
        query = parse_query(query) if isinstance(query, str) else query
        if query.error or (searcher := self._searcher()) is None:
            return Results(error=query.error)
        plan, offset = Plan(query, searcher), max(offset, 0)
        end = offset + max(limit, 0)
        families, unseen = self._ranked(searcher, plan.query, end)
        total, hits, highlighter = len(families) + unseen, [], Highlighter(plan.sought)
        for family in families[offset:end]:
            size = _size(family, searcher, plan.query) if unseen else family.size
            if item := self.crawl.catalogue.by_id(family.item):
                hits.append(Hit.of(item, highlighter, family.score, size - 1))
        return Results(total, hits, exact=not unseen)

    def _searcher(self) -> tantivy.Searcher | None:
        try:
            version = (self._path / "meta.json").read_bytes()
        except FileNotFoundError:
            return None
        opened = self._opened
        if opened is None or opened[0] != version:
            with self._explained():
                opened = self._opened = version, open_index(self._path).searcher()
        return opened[1]

    def _ranked(
        self, searcher: tantivy.Searcher, query: tantivy.Query, wanted: int
    ) -> tuple[list[_Family], int]:
        """At least the first `wanted`, and the number of matches that were not looked at."""
        families: dict[int, _Family] = {}
        seen, count = 0, searcher.num_docs
        while seen < count and (not seen or len(families) < wanted):
            result = searcher.search(query, max(_BLOCK, 4 * seen), offset=seen)
            hits, count = result.hits, _count(result)
            for start in range(0, len(hits), _BLOCK):
                self._fold(searcher, hits[start : start + _BLOCK], families)
            seen += len(hits)
        return list(families.values()), count - seen

    def _fold(
        self,
        searcher: tantivy.Searcher,
        hits: list[tuple[float, tantivy.DocAddress]],
        families: dict[int, _Family],
    ) -> None:
        addresses = [address for _, address in hits]
        items, nodes, copies, ids = (
            cast("list[int]", searcher.fast_field_values(name, addresses))
            for name in ("item", "node", "copy", "family")
        )
        ranks = read_ranks(ranks_path(self._path), nodes)
        # A query of filters alone scores 0, and is then ordered by PageRank.
        scores = np.array([score or 1.0 for score, _ in hits])
        scores *= 1 + _RANK_WEIGHT * ranks / (ranks + 2)
        for n in np.lexsort((items, -scores)).tolist():
            if (family := families.get(ids[n])) is None:
                family = families[ids[n]] = _Family(ids[n], float(scores[n]), items[n], copies[n])
            elif copies[n] < family.is_copy:
                family.item, family.is_copy = items[n], copies[n]
            family.size += 1

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tantivy's only exception
            raise UserError(
                f"Cannot use the index: {error}. If {self._path} is deleted, it is made anew."
            ) from error


def _size(family: _Family, searcher: tantivy.Searcher, query: tantivy.Query) -> int:
    if searcher.doc_freq("family", family.id) == family.size:
        return family.size
    members = tantivy.Query.term_query(SCHEMA, "family", family.id)
    return _count(searcher.search(members.and_must_match(query), 1))


def _count(result: tantivy.SearchResult) -> int:
    return int(result.count)  # type: ignore[attr-defined]
