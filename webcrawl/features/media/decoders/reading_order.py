"""Turn a line of right-to-left text, as it is drawn from left to right, into reading order.

A PDF says only where each glyph stands. This runs the Unicode bidirectional algorithm backwards,
for the levels that ordinary text has: words of the other direction, and numbers.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")

_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]")
# One letter for each class that matters: strong, European and Arabic digits, and what joins them.
_CLASSES = {
    "L": "L",
    "R": "R",
    "AL": "R",
    "EN": "1",
    "AN": "2",
    "CS": ",",
    "ES": "-",
    "ET": "%",
}
_NUMBER = r"[12](?:,?[12])*"
# After a Latin word, digits and signs run on from left to right.
_LEFT_TO_RIGHT_RUN = re.compile(rf"(?:{_NUMBER})?L(?:[^R2]*[L1]%?)?|{_NUMBER}")
_RIGHT_TO_LEFT_RUN = re.compile(r"[R2](?:[^L]*[R2])?")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "{}", "«»", "‹›") for bracket in pair}
_BRACKET = re.compile(f"[{re.escape(''.join(_BRACKETS))}]")


def ordinary_letters(text: str) -> str:
    """Replace ligatures, and the initial, medial and final shapes of letters."""
    return _PRESENTATION_FORMS.sub(lambda form: _plain(form[0]), text)


@cache
def _plain(form: str) -> str:
    # A vowel sign's own shape is defined with a space or a stroke to sit on.
    return unicodedata.normalize("NFKC", form).lstrip(" \u0640")


@cache
def _ligatures() -> frozenset[str]:
    forms = map(chr, (*range(0xFB50, 0xFE00), *range(0xFEF5, 0xFEFD)))
    return frozenset(unicodedata.normalize("NFKC", form) for form in forms)


def glyph_text(letters: str) -> str:
    """The letters of one glyph. PDFium reverses those that the font spells out, but no others."""
    if len(letters) == 1 or (letters in _ligatures() and letters[::-1] not in _ligatures()):
        return letters
    return re.sub(f"{RIGHT_TO_LEFT.pattern}+", lambda run: run[0][::-1], letters)


@cache
def _class_of(letter: str) -> str:
    return _CLASSES.get(unicodedata.bidirectional(letter), " ")


def leans_right_to_left(text: str) -> bool:
    classes = list(map(_class_of, text))
    return classes.count("R") >= classes.count("L")


def reading_order(glyphs: Sequence[str], page_is_rtl: bool) -> str:
    """`glyphs` holds the text of each glyph, with its marks, from left to right."""
    classes = "".join(_class_of(glyph[0]) for glyph in glyphs)
    strong = [found for found in classes if found in "LR"]
    # The page's direction, unless both ends of the line and most of its letters disagree.
    other = "L" if page_is_rtl else "R"
    differs = bool(strong) and strong[0] == strong[-1] == other
    if page_is_rtl != (differs and 2 * strong.count(other) > len(strong)):
        ordered = _reversed_order(glyphs, classes)
    else:
        ordered = list(glyphs)
        for run in _RIGHT_TO_LEFT_RUN.finditer(classes):
            start, end = run.span()
            ordered[start:end] = _reversed_order(glyphs[start:end], run[0])
    return _orient_brackets("".join(ordered))


def _reversed_order(glyphs: Sequence[str], classes: str) -> list[str]:
    ordered = list(glyphs)
    for run in _LEFT_TO_RIGHT_RUN.finditer(classes):
        start, end = run.span()
        ordered[start:end] = ordered[start:end][::-1]
    return ordered[::-1]


def _orient_brackets(line: str) -> str:
    """PDF writers disagree on whether brackets are mirrored, so judge each by its position."""
    unclosed = dict.fromkeys(_BRACKETS.values(), 0)

    def orient(found: re.Match[str]) -> str:
        pair = _BRACKETS[found[0]]
        before, after = line[found.start() - 1 : found.start()], line[found.end() :][:1]
        free_before, free_after = not before.strip(), not after.strip() or after in ".,:;!?،؛؟"
        opens = free_before if free_before != free_after else not unclosed[pair]
        unclosed[pair] = max(unclosed[pair] + (1 if opens else -1), 0)
        return pair[not opens]

    return _BRACKET.sub(orient, line)
