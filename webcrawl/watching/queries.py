"""Finds the passages that answer saved queries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from webcrawl.reading import Item
from webcrawl.reading.catalogue import short_hash
from webcrawl.search import Batch, parse_query
from webcrawl.search.analysis import words
from webcrawl.search.schema import body_of
from webcrawl.search.snippets import Highlighter
from webcrawl.watching.records import Finding, Passage, Watch

#: A passage is a match with the rest of its sentence, up to this many letters on either side.
_CONTEXT = 40
_REACH = 4 * _CONTEXT
_SHOWN, _APART = 3, 250
_SENTENCE_END = re.compile(r"(?<![.!?؟۔।])[.!?؟۔।]++[\"'”»)]*\s|[\n。]")


class Queries:
    def __init__(self, watches: Mapping[int, Watch]) -> None:
        self._queries = {key: parse_query(watch.subject) for key, watch in watches.items()}

    def find(self, items: Sequence[Item]) -> Iterator[tuple[int, int, Finding]]:
        """The place of an item among `items`, the id of a watch, and what it found."""
        if not (self._queries and items):
            return
        batch, places = Batch(items), {id(item): place for place, item in enumerate(items)}
        for watch_id, query in self._queries.items():
            if hits := batch.matches(query):
                highlighter = batch.highlighter(query)
                for hit in hits:
                    yield places[id(hit.item)], watch_id, _finding(hit.item, highlighter)


def _finding(item: Item, highlighter: Highlighter) -> Finding:
    text, start = f"{body_of(item)}\n{item.title}", 0
    spans: dict[int, tuple[int, int]] = {}
    for piece, is_match in highlighter.marked(text):
        end = start + len(piece)
        if is_match:
            spans.setdefault(_mark(text, start, end), (start, end))
        start = end
    spans = spans or {0: (0, 0)}  # a query of filters alone matches the document as a whole

    def describe(new: set[int]) -> tuple[str, list[Passage]]:
        shown: list[tuple[int, int]] = []
        for span in sorted(map(spans.__getitem__, new)):
            if not shown or (len(shown) < _SHOWN and span[0] > shown[-1][1] + _APART):
                shown.append(span)
        has_gained = item.fields.get("change") == "changed"
        summary = "It has gained a match" if has_gained else "It matches"
        return summary, [_passage(text, *span, highlighter) for span in shown]

    return Finding(set(spans), 1, describe)


def _sentence(text: str, start: int, end: int) -> tuple[str, str]:
    """What comes before and after a match in its sentence, as far as `_REACH`."""
    before = _SENTENCE_END.split(text[max(start - _REACH, 0) : start])[-1]
    return before, _SENTENCE_END.split(text[end : end + _REACH], 1)[0]


def _mark(text: str, start: int, end: int) -> int:
    before, after, match = (
        "".join(words(part)) for part in (*_sentence(text, start, end), text[start:end])
    )
    return short_hash(before[-_CONTEXT:] + match + after[:_CONTEXT])


def _passage(text: str, start: int, end: int, highlighter: Highlighter) -> Passage:
    before, _ = _sentence(text, start, end)
    if len(before) == _REACH:
        before = "… " + before.split(" ", 1)[-1]
    after = text[end : end + _REACH].partition("\n")[0]
    if len(after) == _REACH:
        after = after.rsplit(" ", 1)[0] + " …"
    pieces = highlighter.marked(before.lstrip() + text[start:end] + after)
    return [("match" if is_match else "same", piece) for piece, is_match in pieces]
