"""The difference between two versions of a text, word by word, with a little context."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

#: A piece of text, and whether it is the "same", "removed" or "added".
Piece = tuple[str, str]

#: Matching takes quadratic time, so past this many pairs a passage counts as replaced whole.
_MOST_PAIRS = 1_000_000
_MOST_PASSAGES, _LONGEST_PIECE, _CONTEXT = 100, 2000, 120
_LONGEST_COMPARED = 200_000
_WORD = re.compile(r"\S+\s*|\s+")


class _Matcher:
    def __init__(self) -> None:
        self._pairs_left = _MOST_PAIRS

    def differences(self, old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
        """The ranges of `old` and `new` that differ."""
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        if (pairs := len(old) * len(new)) > self._pairs_left:
            yield head, head + len(old), head, head + len(new)
            return
        self._pairs_left -= pairs
        for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                yield head + a, head + b, head + c, head + d


def changed_passages(before: str, after: str) -> tuple[list[list[Piece]], int]:
    """The first passages that differ, and how many more there are."""
    old, new, by_word = before.splitlines(), after.splitlines(), _Matcher()
    ranges = list(_Matcher().differences(old, new))
    passages = [
        list(_pieces("\n".join(old[a:b]), "\n".join(new[c:d]), by_word))
        for a, b, c, d in ranges[:_MOST_PASSAGES]
    ]
    return passages, len(ranges) - len(passages)


def _pieces(before: str, after: str, matcher: _Matcher) -> Iterator[Piece]:
    if len(before) + len(after) > _LONGEST_COMPARED:
        # Start near the first difference, and compare only as much as can be shown.
        start = max(_common(before.split(" "), after.split(" ")) - _CONTEXT, 0)
        before, after = (
            whole.split(" ", start)[-1][: _LONGEST_COMPARED // 20] for whole in (before, after)
        )
    old, new, at = _words(before), _words(after), 0
    for a, b, c, d in matcher.differences(old, new):
        yield "same", _shortened("".join(old[at:a]), _CONTEXT * bool(at), _CONTEXT)
        yield "removed", _shortened("".join(old[a:b]), _LONGEST_PIECE, _CONTEXT)
        yield "added", _shortened("".join(new[c:d]), _LONGEST_PIECE, _CONTEXT)
        at = b
    yield "same", _shortened("".join(old[at:]), _CONTEXT, 0)


def _words(text: str) -> list[str]:
    return _WORD.findall(f"{text} ") if text else []


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (one, other) in pairs if one != other), min(len(old), len(new)))


def _shortened(text: str, head: int, tail: int) -> str:
    if len(text) <= head + tail + _CONTEXT // 2:
        return text
    start, end = text[:head], text[len(text) - tail :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"
