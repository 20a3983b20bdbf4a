"""Tests a few documents against saved queries, by the rules of a search."""

from __future__ import annotations

from collections.abc import Iterable

from webcrawl.reading import Item
from webcrawl.search.matching import Plan
from webcrawl.search.query import Query, parse_query
from webcrawl.search.results import Hit
from webcrawl.search.schema import is_searchable, open_index, to_document
from webcrawl.search.snippets import Highlighter

_LEAST_HEAP = 32_000_000


class Batch:
    """An index in memory. It has no anchor text, and folds no duplicates."""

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
