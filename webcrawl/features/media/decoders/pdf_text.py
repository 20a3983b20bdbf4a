"""A PDF page's text. Lines with right-to-left letters are rebuilt from the glyphs' places."""

from __future__ import annotations

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pypdfium2.raw as pdfium  # type: ignore[import-untyped]

from webcrawl.features.media.decoders.reading_order import (
    RIGHT_TO_LEFT,
    glyph_text,
    leans_right_to_left,
    ordinary_letters,
    reading_order,
)

# PDFium marks a hyphen at the end of a line with U+0002 or U+FFFE, and joins the word.
_UNWANTED = re.compile("[\0-\x08\x0b-\x1f\u200e\u200f\u202a-\u202e\ufeff\ufffe\uffff]")
#: A gap of more than this share of the line's height parts two words.
_WORD_GAP = 0.1
#: Baselines nearer than this share of the line's height belong to one line.
_SAME_LINE = 0.25


@dataclass(slots=True)
class _Glyph:
    text: str
    left: float
    right: float
    height: float

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2


def page_text(page: Any) -> str:
    """`page` is a pypdfium2 text page."""
    text: str = page.get_text_range()
    if RIGHT_TO_LEFT.search(text):
        codes = (pdfium.FPDFText_GetUnicode(page.raw, n) for n in range(page.count_chars()))
        letters = [chr(min(code, 0x10FFFF)) for code in codes]
        is_rtl = leans_right_to_left(text)
        lines = _lines(page.raw, letters)
        text = "\n".join(_line(page.raw, letters, indexes, is_rtl) for indexes in lines)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return ordinary_letters(_UNWANTED.sub("", text)).strip()


def _lines(page: Any, letters: list[str]) -> list[list[int]]:
    """The letters of each line. PDFium also breaks lines at vowel signs, which stand higher."""
    lines: list[list[int]] = []
    level: float | None = None
    for is_end, group in groupby(range(len(letters)), lambda index: letters[index] in "\r\n"):
        if is_end:
            continue
        piece = list(group)
        bases = (i for i in piece if letters[i] != " " and not unicodedata.combining(letters[i]))
        own, height = _baseline(page, first) if (first := next(bases, -1)) >= 0 else (level, 0)
        if lines and (own is None or level is None or abs(own - level) <= _SAME_LINE * height):
            lines[-1] += piece
        else:
            lines.append(piece)
        level = own
    return lines


def _quarter_turns(page: Any, index: int) -> int:
    """By how many quarters the text is turned clockwise."""
    return int(round(pdfium.FPDFText_GetCharAngle(page, index) / (math.pi / 2)) % 4)


def _baseline(page: Any, index: int) -> tuple[float, float]:
    """Where a letter's baseline is, and the letter's height."""
    x, y, box = ctypes.c_double(), ctypes.c_double(), pdfium.FS_RECTF()
    turns = _quarter_turns(page, index)
    pdfium.FPDFText_GetCharOrigin(page, index, x, y)
    pdfium.FPDFText_GetLooseCharBox(page, index, box)
    return (x if turns % 2 else y).value, _along_line(box, turns)[2]


def _line(page: Any, letters: list[str], indexes: list[int], page_is_rtl: bool) -> str:
    as_given = "".join(map(letters.__getitem__, indexes))
    if not RIGHT_TO_LEFT.search(as_given):
        return as_given
    glyphs = _with_marks(_glyphs(page, letters, indexes))
    drawn: list[str] = []
    edge = math.inf
    for glyph in glyphs:
        if glyph.left - edge > _WORD_GAP * glyph.height and " " not in (drawn[-1], glyph.text):
            drawn.append(" ")
        edge = max(edge, glyph.right) if drawn else glyph.right
        drawn.append(glyph.text)
    return reading_order(drawn, page_is_rtl).strip()


def _glyphs(page: Any, letters: list[str], indexes: list[int]) -> list[_Glyph]:
    """Letters that follow each other from one origin are one glyph, such as a ligature."""
    glyphs: list[_Glyph] = []
    x, y, box, last_origin = ctypes.c_double(), ctypes.c_double(), pdfium.FS_RECTF(), None
    turns = _quarter_turns(page, next(index for index in indexes if letters[index] != " "))
    for index in indexes:
        letter = letters[index]
        pdfium.FPDFText_GetCharOrigin(page, index, x, y)
        pdfium.FPDFText_GetLooseCharBox(page, index, box)
        left, right, height = _along_line(box, turns)
        if letter == " " and left == right:  # PDFium's guess at a gap, and out of place
            continue
        # A joiner has no width, and so shares its origin with a neighbour.
        origin = None if letter in "\u200c\u200d" else (x.value, y.value, left, right)
        if origin is None:
            left = right = (x.value, -y.value, -x.value, y.value)[turns]
        if origin and origin == last_origin:
            glyphs[-1].text += letter
        else:
            glyphs.append(_Glyph(letter, left, right, height))
        last_origin = origin
    for glyph in glyphs:
        glyph.text = ordinary_letters(glyph_text(glyph.text)).strip() or " "
    return glyphs


def _along_line(box: Any, turns: int) -> tuple[float, float, float]:
    """The box's two ends and its height, for text that is turned clockwise by quarters."""
    if turns % 2:
        start, end, height = -box.top, -box.bottom, box.right - box.left
    else:
        start, end, height = box.left, box.right, box.top - box.bottom
    return (-end, -start, height) if turns > 1 else (start, end, height)


def _with_marks(glyphs: list[_Glyph]) -> list[_Glyph]:
    """The glyphs from left to right, each vowel sign joined to the letter that it stands on."""
    marks, bases = list[_Glyph](), list[_Glyph]()
    for glyph in glyphs:
        (marks if all(map(unicodedata.combining, glyph.text)) else bases).append(glyph)
    bases.sort(key=lambda glyph: (glyph.middle, glyph.text.isascii()))
    letters = [glyph for glyph in bases if glyph.text[0].isalpha()]
    if not letters:
        return bases or marks
    for mark in marks:
        at = bisect_left(letters, mark.middle, key=lambda glyph: glyph.right)
        letters[min(at, len(letters) - 1)].text += mark.text
    return bases
