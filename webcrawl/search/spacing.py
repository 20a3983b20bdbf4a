"""Persian compounds, which are written with a half-space, with a space, or joined.

The index holds words as they were written, parted at half-spaces. A query's compound is joined,
and then sought in every way in which the indexed words can spell it, so it does not matter how
either side typed it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

import tantivy

from webcrawl.search.analysis import pair_term
from webcrawl.search.schema import WEIGHTS

#: Words in a row.
Spelling = tuple[str, ...]

_PREFIXES = frozenset(["می", "نمی"])
_PLURALS = ("ها", "های", "هایی")
_SUFFIX = re.compile("ها(ی(ی|م|ت|ش|مان|تان|شان)?)?|تر(ی|ین)?|ی|ا[یمتش]|ا(یم|ید|ند)")
_PERSIAN_WORD = re.compile("[\u0621-\u06d3]{1,40}")
#: These never join the next letter, so nobody needs a half-space after them.
_UNJOINED = "ادذرزژو"
_MOST_PARTS = 5
_MOST_SPELLINGS = 12
#: Two words are a compound if so written at least once for this many uses of the rarer one.
_RARITY = 200


class Lexicon:
    """Finds compounds and their spellings from an index's word counts. One is made per query."""

    def __init__(self, searcher: tantivy.Searcher) -> None:
        self.frequency = cache(searcher.doc_freq)

    def uses(self, word: str) -> int:
        return sum(self.frequency(field, word) for field in WEIGHTS)

    def is_compound(self, before: str, after: str) -> bool:
        """Whether the space between these words stands for a half-space."""
        if not is_persian(before + after):
            return False
        if before in _PREFIXES or _SUFFIX.fullmatch(after):
            return True
        seen = self._half_space_uses(before, after)
        if before[-1] not in _UNJOINED:
            seen += self.uses(before + after)
        return seen > 0 and seen * _RARITY >= min(self.uses(before), self.uses(after))

    def spellings(self, typed: Spelling) -> list[Spelling]:
        """The ways of writing one word or compound."""
        joined = "".join(typed)
        if not is_persian(joined):
            return [typed]
        found = list(islice(self._splits((), joined), 10 * _MOST_SPELLINGS))
        found.sort(key=lambda parts: (len(parts), -min(map(self.uses, parts))))
        return list(dict.fromkeys([*found[:_MOST_SPELLINGS], typed]))

    def plurals(self, typed: Spelling) -> list[Spelling]:
        """Plurals written as one word. Those with a half-space match the singular already."""
        if len(joined := "".join(typed)) < 3 or not is_persian(joined):
            return []
        return [
            (*parts[:-1], parts[-1] + ending)
            for parts in dict.fromkeys([(joined,), *self.spellings(typed)])
            for ending in _PLURALS
            if self.uses(parts[-1] + ending)
        ]

    def _splits(self, start: Spelling, rest: str) -> Iterator[Spelling]:
        if not rest:
            yield start
        elif len(start) < _MOST_PARTS:
            for cut in range(len(rest), 0, -1):
                part = rest[:cut]
                if self.uses(part) and (not start or self._may_part(start[-1], part)):
                    yield from self._splits((*start, part), rest[cut:])

    def _may_part(self, before: str, after: str) -> bool:
        """Whether a word may be split here: مادر (mother) is not ما در (we, in)."""
        return bool(
            _SUFFIX.fullmatch(after)
            or (before[-1] not in _UNJOINED and len(before) > 1 and len(after) > 1)
            or self._half_space_uses(before, after)
        )

    def _half_space_uses(self, before: str, after: str) -> int:
        return self.frequency("seams", pair_term(before, after))


def is_persian(word: str) -> bool:
    return bool(_PERSIAN_WORD.fullmatch(word))
