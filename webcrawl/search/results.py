"""What a search gives. All its text is crawled, so it must be escaped wherever it is shown."""

from __future__ import annotations

from dataclasses import dataclass, field

from webcrawl.reading import Item
from webcrawl.search.schema import body_of
from webcrawl.search.snippets import Highlighter, Snippet


@dataclass(frozen=True, slots=True)
class Hit:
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
    #: With duplicates folded. If it is not `exact`, some far down the list are still counted.
    total: int = 0
    hits: list[Hit] = field(default_factory=list)
    exact: bool = True
    #: What is wrong with the query, for the user.
    error: str | None = None
