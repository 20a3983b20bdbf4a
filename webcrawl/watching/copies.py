"""Finds whole and partial copies of watched texts inside larger documents.

Texts are compared as their folded letters, without spaces, so spelling, punctuation, line breaks
and Persian half-spaces make no difference. A watched text is indexed by the run of 24 letters at
every place, and a document is probed at every eighth, so a shared run of 31 is always noticed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webcrawl.reading import Item
from webcrawl.search.analysis import fold, origins
from webcrawl.search.schema import body_of
from webcrawl.search.tags import document_tags
from webcrawl.watching.records import Finding, Passage, Watch

FEWEST_LETTERS = 40

_GRAM, _STEP = 24, 8
#: A copy has this many of a text's letters, about 30 words, or half of a short text.
_COPY = 150
#: A shorter stretch that stands alone is a stock phrase.
_STRETCH = 60
#: The letters that a copier may add, drop or replace without ending a stretch.
_EDIT = 40
#: A mark stands for this many letters of the watched text.
_BLOCK = 4
_PLACES_TRIED = 8
_SHOWN, _LONGEST_SHOWN = 3, 400
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class _Run(NamedTuple):
    """Letters that a document has in common with a watched text."""

    start: int
    original_start: int
    length: int


def _codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(fold(text).encode("utf-32-le"), "<u4")


def letters(text: str) -> bytes:
    """A byte for each letter or digit. Those of one alphabet stay distinct."""
    if text.isascii():
        return fold(text).encode().translate(None, b" ")
    codes = _codes(text)
    # Spaces become 255, as bytes drop them faster than an array does.
    small = np.minimum((codes + (codes >> 8) * 37).astype(np.uint8), 254)
    return (small | (codes <= ord(" ")) * np.uint8(255)).tobytes().translate(None, b"\xff")


def _grams(data: bytes, step: int) -> NDArray[np.uint64]:
    """The hash of the run that starts at every `step`th letter."""
    count = max((len(data) - _GRAM) // step + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for part, mixer in enumerate(_MIXERS if count else ()):
        hashes ^= np.ndarray(count, "<u8", data, 8 * part, (step,))
        hashes *= mixer
    return hashes


class _Original:
    def __init__(self, watch: Watch) -> None:
        self.letters, self.allowed = letters(watch.subject), watch.allowed
        grams = _grams(self.letters, 1)
        self._places = np.argsort(grams, kind="stable")
        self.grams = grams[self._places]
        self.least = min(_COPY, max(len(self.letters) // 2, FEWEST_LETTERS - _BLOCK))

    def stretches(self, document: _Document) -> list[list[_Run]]:
        """Runs that follow one another in both texts, with small edits between them."""
        chains: list[list[_Run]] = []
        for run in self._runs(document):
            if chains and _follows(chains[-1][-1], run):
                chains[-1].append(run)
            else:
                chains.append([run])
        shortest = min(_STRETCH, self.least)
        return [chain for chain in chains if sum(run.length for run in chain) >= shortest]

    def _runs(self, document: _Document) -> Iterator[_Run]:
        firsts = np.minimum(self.grams.searchsorted(document.grams), len(self.grams) - 1)
        is_shared = self.grams[firsts] == document.grams
        starts, firsts = document.starts[is_shared], firsts[is_shared]
        at = 0
        while at < len(starts):
            start = int(starts[at])
            places = self._places[firsts[at] :][:_PLACES_TRIED].tolist()
            runs = (
                _Run(start, place, _shared(document.letters, start, self.letters, place))
                for place in places
            )
            yield (longest := max(runs, key=lambda run: run.length))
            at = int(starts.searchsorted(start + max(longest.length, 1)))


def _shared(one: bytes, start: int, other: bytes, other_start: int) -> int:
    """For how many letters they agree."""
    length, step, most = 0, _GRAM, min(len(one) - start, len(other) - other_start)
    while step := min(step, most - length):
        a, b = start + length, other_start + length
        if one[a : a + step] == other[b : b + step]:
            length, step = length + step, step * 2
        else:
            most, step = length + step - 1, step // 2
    return length


def _follows(last: _Run, run: _Run) -> bool:
    gap = run.start - last.start - last.length
    original_gap = run.original_start - last.original_start - last.length
    return gap <= _EDIT and -_GRAM < original_gap <= _EDIT


class _Document(NamedTuple):
    text: str
    letters: bytes
    #: Where the runs start that some watched text may have, and their hashes.
    starts: NDArray[np.intp]
    grams: NDArray[np.uint64]


class Copies:
    def __init__(self, watches: Mapping[int, Watch]) -> None:
        self._originals = {key: _Original(watch) for key, watch in watches.items()}
        if not watches:
            return
        parts = [np.unique(original.grams) for original in self._originals.values()]
        grams = np.concatenate(parts)
        order = np.argsort(grams)
        self._grams = grams[order]
        self._owners = np.repeat(list(watches), list(map(len, parts)))[order]
        # Most probes end at this table, which is much quicker than a search.
        bits = min(len(grams).bit_length() + 4, 26)
        self._shift, self._maybe = np.uint64(64 - bits), np.zeros(1 << bits, np.bool_)
        self._maybe[grams >> self._shift] = True

    def find(self, items: Sequence[Item]) -> Iterator[tuple[int, int, Finding]]:
        """The place of an item among `items`, the id of a watch, and what it found."""
        for place, item in enumerate(items if self._originals else ()):
            data = letters(text := f"{body_of(item)}\n{item.title}")
            if not (candidates := self._candidates(data)):
                continue
            document = _Document(text, data, *self._prefiltered(_grams(data, 1)))
            for watch_id in candidates:
                original = self._originals[watch_id]
                finding = _finding(document, original)
                if finding and not any(map(set(document_tags(item)).issuperset, original.allowed)):
                    yield place, watch_id, finding

    def _prefiltered(
        self, grams: NDArray[np.uint64]
    ) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
        kept = np.flatnonzero(self._maybe.take((grams >> self._shift).view(np.int64)))
        return kept, grams[kept]

    def _candidates(self, data: bytes) -> list[int]:
        probes = np.unique(self._prefiltered(_grams(data, _STEP))[1])
        starts, ends = self._grams.searchsorted(probes), self._grams.searchsorted(probes, "right")
        if not (found := np.flatnonzero(starts < ends)).size:
            return []
        owners = np.concatenate([self._owners[starts[at] : ends[at]] for at in found])
        watch_ids, counts = np.unique(owners, return_counts=True)
        return [
            watch_id
            for watch_id, count in zip(watch_ids.tolist(), counts.tolist(), strict=True)
            if count >= self._originals[watch_id].least // 50
        ]


def _marks(stretch: list[_Run]) -> set[int]:
    return {
        block
        for _, start, length in stretch
        for block in range(start // _BLOCK, (start + length) // _BLOCK)
    }


def _finding(document: _Document, original: _Original) -> Finding | None:
    stretches, text = original.stretches(document), document.text
    marks, least = set[int]().union(*map(_marks, stretches)), original.least // _BLOCK
    if len(marks) < least:
        return None

    def describe(new: set[int]) -> tuple[str, list[Passage]]:
        share = len(marks) / (len(original.letters) // _BLOCK)
        places = origins(text)[:-1][_codes(text) > ord(" ")]
        shown = [stretch for stretch in stretches if len(new & _marks(stretch)) > 1][:_SHOWN]
        summary = f"It has {f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the text"
        return summary, [_passage(text, places, stretch) for stretch in shown]

    return Finding(marks, least, describe)


def _passage(text: str, places: NDArray[np.intp], stretch: list[_Run]) -> Passage:
    first, last = stretch[0], stretch[-1]
    copied = text[places[first.start] : places[last.start + last.length - 1] + 1]
    if len(copied) > _LONGEST_SHOWN:
        copied = copied[:_LONGEST_SHOWN].rsplit(" ", 1)[0] + " …"
    return [("same", copied)]
