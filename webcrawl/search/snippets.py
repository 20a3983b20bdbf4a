"""The passage of the original text that shows best why it was found."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice

from webcrawl.search.analysis import fold, origins
from webcrawl.search.spacing import Spelling

#: Pieces of text, each with whether it is a match.
Snippet = list[tuple[str, bool]]

_LENGTH = 220
_LEAD = 60
_MATCHES_WEIGHED = 30
_SPACE = re.compile(r"\s+")


class Highlighter:
    def __init__(self, sought: Sequence[Sequence[Spelling]]) -> None:
        self._patterns = [
            (term, _pattern(spelling))
            for term, spellings in enumerate(sought)
            for spelling in spellings
        ]

    def snippet(self, text: str) -> Snippet:
        matches = self._matches(text, _MATCHES_WEIGHED)
        first, first_end, _ = max(matches, key=lambda m: _worth(m[0], matches), default=(0, 0, 0))
        start = max(min(first - _LEAD, len(text) - _LENGTH), 0)
        if start and (space := _SPACE.search(text, start, first)):
            start = space.end()
        end = max(start + _LENGTH, min(first_end, start + 4 * _LENGTH))
        # Neither a word nor a matched phrase is cut in two.
        end = max([end, *(stop for at, stop, _ in matches if at < end < stop < end + _LENGTH)])
        if space := _SPACE.search(text, end, end + _LEAD):
            end = space.start()
        elif len(text) < end + _LEAD:
            end = len(text)
        lead, tail = "… " if start else "", " …" if text[end : end + _LEAD].strip() else ""
        return self.marked(lead + _SPACE.sub(" ", text[start:end]).strip() + tail)

    def marked(self, text: str) -> Snippet:
        """All of a short text."""
        pieces, done = [], 0
        for start, end, _ in self._matches(text, None):
            if end > done:
                pieces += [(text[done:start], False), (text[max(start, done) : end], True)]
                done = end
        return [piece for piece in [*pieces, (text[done:], False)] if piece[0]]

    def _matches(self, text: str, most: int | None) -> list[tuple[int, int, int]]:
        """The start and end in the original, and the term's number, in order."""
        folded = fold(text)
        found = [
            (*match.span(), term)
            for term, pattern in self._patterns
            for match in islice(pattern.finditer(folded), most)
        ]
        if not found:
            return []
        places = origins(text)
        # Up to the next character that counts, so that a last vowel mark is included.
        return sorted(
            (int(places[start]), int(max(places[end], places[end - 1] + 1)), term)
            for start, end, term in found
        )


def _pattern(spelling: Spelling) -> re.Pattern[str]:
    first, *rest = map(re.escape, spelling)
    # With a literal in front, the search runs many times faster.
    return re.compile(r"\s++".join([rf"{first}(?<!\S{first})", *rest]) + r"(?!\S)")


def _worth(start: int, matches: list[tuple[int, int, int]]) -> int:
    """How many different terms a passage that starts here would show."""
    first, last = (bisect_left(matches, (at,)) for at in (start, start + _LENGTH - _LEAD))
    return len({term for _, _, term in matches[first:last]})
