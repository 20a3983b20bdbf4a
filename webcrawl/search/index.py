"""Runs a query, on a crawl's index or on a few documents in memory, and gives its hits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import tantivy

from webcrawl.errors import UserError
from webcrawl.reading import Crawl, Item
from webcrawl.reading.derived import Database
from webcrawl.search.indexer import RANKS_FILE, TABLES, Indexer
from webcrawl.search.matching import Plan
from webcrawl.search.query import Query, parse_query
from webcrawl.search.ranking import Ranking
from webcrawl.search.schema import body_of, is_searchable, open_index, to_document
from webcrawl.search.snippets import Highlighter, Snippet
from webcrawl.terminal.progress import Progress

_LEAST_HEAP = 32_000_000


@dataclass(frozen=True, slots=True)
class Hit:
    """All its text is crawled, so it must be escaped wherever it is shown."""

    url: str
    title: str
    kind: str
    language: str | None
    #: Pieces of the original text, each with whether it is a match.
    snippet: Snippet
    #: How many other matching documents were folded into this one.
    duplicates: int
    score: float
    item: Item = field(repr=False)

    @classmethod
    def of(cls, item: Item, highlighter: Highlighter, score: float, duplicates: int = 0) -> Hit:
        snippet = highlighter.snippet(body_of(item) or item.title)
        return cls(item.url, item.title, item.kind, item.language, snippet, duplicates, score, item)


@dataclass(frozen=True, slots=True)
class Results:
    #: Duplicates count once. If it is not `exact`, those far down the list count separately.
    total: int = 0
    hits: list[Hit] = field(default_factory=list)
    exact: bool = True
    #: What is wrong with the query, for the user.
    error: str | None = None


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
        ranking = Ranking(searcher, plan, self._path / RANKS_FILE)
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


class Batch:
    """A few documents in memory, to test saved queries on. No anchor text, no duplicate folding."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = list(filter(is_searchable, items))
        index = open_index(None)
        with index.writer(_LEAST_HEAP, 1) as writer:
            for number, item in enumerate(self._items):
                writer.add_document(to_document(item, (), item=number))
        index.reload()
        self._searcher = index.searcher()

    def highlighter(self, query: Query) -> Highlighter:
        return Highlighter(Plan(query, self._searcher).sought)

    def matches(self, query: Query | str) -> list[Hit]:
        """In the order in which the items were given."""
        if not self._items:
            return []
        plan = Plan(parse_query(query) if isinstance(query, str) else query, self._searcher)
        hits = self._searcher.search(plan.query, len(self._items), count=False).hits
        numbers = self._searcher.fast_field_values("item", [address for _, address in hits])
        scores = {int(number or 0): hit[0] for number, hit in zip(numbers, hits, strict=True)}
        highlighter = Highlighter(plan.sought)
        return [Hit.of(self._items[n], highlighter, scores[n]) for n in sorted(scores)]
