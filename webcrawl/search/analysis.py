"""Text as it is matched: lower-case words in one spelling, with white space between them.

Each character is folded by itself, through a table. That is quick, and it tells which character
of the original each folded one came from.
"""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from webcrawl import persian

#: What a half-space becomes. It parts words as a space does, but can be told from one.
HALF_SPACE = "\t"

_WIDTH = 4
_CODE_POINTS = 0x110000
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u06d6-\u06ed\u200d\ufe00-\ufe0f]")
_MORE_LOOKALIKES = str.maketrans("ەہھۂےۍڪ", "ههههییک", "ء")
#: Scripts without spaces. Each character counts as a word, so a word is sought as a phrase.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")

# Filled in as characters are met. The system gives memory only to the parts that are written.
_folded = np.zeros((_WIDTH, _CODE_POINTS), "<u4")
#: 0 for a character that has not been met, 1 if it folds to at most one, and 2 if to several.
_fold_kind = np.zeros(_CODE_POINTS, np.uint8)


def _fold_character(character: str) -> str:
    if character == "\u200c":
        return HALF_SPACE
    if unicodedata.category(character)[0] in "SP" and character != "﷼":
        return " "
    plain = persian.fold(unicodedata.normalize("NFKC", character).casefold())
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", plain)).translate(_MORE_LOOKALIKES)
    if _UNSPACED.match(plain) or _UNSPACED.match(character):
        return f" {unicodedata.normalize('NFC', plain)[:2]} "
    if "\ufe70" <= character <= "\ufe7f":  # vowel marks that are drawn on a space
        return ""
    plain = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in plain)
    return plain if len(plain) <= _WIDTH else " "


_ASCII = "".join(map(_fold_character, map(chr, range(128)))).encode().ljust(256)


def _look_up(text: str) -> NDArray[np.uint32]:
    """A row for each character: what it folds to, padded with zeros."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.intp)
    kinds = _fold_kind.take(codes)
    if not kinds.all():
        for code in np.unique(codes[kinds == 0]).tolist():
            folded = _fold_character(chr(code))
            _folded[: len(folded), code] = [*map(ord, folded)]
            _fold_kind[code] = 1 + (len(folded) > 1)
        kinds = _fold_kind.take(codes)
    return _folded[: _WIDTH if kinds.max() > 1 else 1].take(codes, axis=1).T


def fold(text: str) -> str:
    if text.isascii():
        return text.encode().translate(_ASCII).decode()
    codes = _look_up(text).ravel()
    return str(codes[codes != 0].tobytes(), "utf-32-le")


def origins(text: str) -> NDArray[np.intp]:
    """For each character of `fold(text)`, its place in `text`; then the length of `text`."""
    if text.isascii():
        return np.arange(len(text) + 1)
    rows = _look_up(text)
    return np.append(np.flatnonzero(rows) // rows.shape[1], len(text))


def words(text: str) -> list[str]:
    return fold(text).split()


def pair_term(before: str, after: str) -> str:
    return f"{before}_{after}"


def half_space_pairs(folded: str) -> set[str]:
    """The pairs of words that a half-space joins."""
    return {
        pair_term(before[before.rfind(" ") + 1 :], after.partition(" ")[0])
        for before, after in pairwise(folded.split(HALF_SPACE))
    }
