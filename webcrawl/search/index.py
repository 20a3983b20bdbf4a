"""A crawl's search index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import tantivy

from webcrawl.errors import UserError
from webcrawl.reading import Crawl
from webcrawl.reading.derived import Database
from webcrawl.search.indexer import TABLES, Indexer, ranks_path
from webcrawl.search.matching import Plan
from webcrawl.search.query import Query, parse_query
from webcrawl.search.ranking import Ranking
from webcrawl.search.results import Hit, Results
from webcrawl.search.schema import open_index
from webcrawl.search.snippets import Highlighter
from webcrawl.terminal.progress import Progress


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
        ranking = Ranking(searcher, plan, ranks_path(self._path))
        families, unseen = ranking.first(end)
        total, hits, highlighter = len(families) + unseen, [], Highlighter(plan.sought)
        for family in families[offset:end]:
            size = ranking.size_of(family) if unseen else family.size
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

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tantivy's only exception
            raise UserError(
                f"Cannot use the index: {error}. If {self._path} is deleted, it is made anew."
            ) from error
