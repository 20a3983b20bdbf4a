"""Numbers as people write them, in any script."""

from __future__ import annotations

import re
from decimal import Decimal
from math import prod
from typing import NamedTuple

from webcrawl import persian
from webcrawl.mining.context import LONGEST_VALUE, UNKNOWN, Context, UnreadableError

_SCALES = {
    **dict.fromkeys(("هزار", "الف", "الاف", "thousand", "k", "K", "тыс"), 10**3),
    **dict.fromkeys(("万", "萬", "만"), 10**4),
    **dict.fromkeys(("lakh", "lakhs", "Lakh", "Lakhs", "lac"), 10**5),
    **dict.fromkeys(("میلیون", "ملیون", "million", "Million", "Millionen", "millions"), 10**6),
    **dict.fromkeys(("M", "Mio", "mln", "млн"), 10**6),
    **dict.fromkeys(("crore", "crores", "Crore", "Cr"), 10**7),
    **dict.fromkeys(("亿", "億"), 10**8),
    **dict.fromkeys(("میلیارد", "ملیارد", "ملیار", "billion", "Billion", "bn", "Mrd"), 10**9),
}
# One letter is a scale only when it touches the number: 5K is five thousand, and 5 K is cold.
_SCALE = "|".join(
    word if word in "万萬만亿億" else rf"{' ?' * (len(word) > 1)}{word}(?!(?!توم|ریال)[^\W\d])"
    for word in sorted(_SCALES, key=len, reverse=True)
)
_FIGURE = re.compile(
    r"((?:\d{1,3}(?: \d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:[.,'٫٬/]\d+)*)"
    rf"((?:{_SCALE})*)"
)
_SCALE_WORD = re.compile("|".join(sorted(_SCALES, key=len, reverse=True)))
_MARK = re.compile(r"([.,'٫٬/ ])")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3}")  # the second is Indian
_MINUS = re.compile(r"(?:^|[ (:=])-[^\w\s]?$")
_PERSIAN = re.compile("[۰-۹]|توم[ا]?ن|ر[یي]ال|هزار|م[یي]ل[یي]|درصد")
_SIGNS = str.maketrans("−–—’‘،，．٪", "---'',,.%")
_COMMA_AS_PUNCTUATION = re.compile(r"(?<=\d)،(?!\d{3}(?!\d))")
_LONGEST_FIGURE = 40


class Figure(NamedTuple):
    """A number in a line of text. Which separators are decimal is not yet decided."""

    digits: str
    scale: int
    start: int
    end: int


def prepare(text: str) -> tuple[str, bool]:
    """The text on one line, in ASCII digits, and whether it is written the Persian way."""
    if len(text) > LONGEST_VALUE:
        raise UnreadableError("too long to be one value")
    if text.isascii():
        return " ".join(text.split()), False
    plain = _COMMA_AS_PUNCTUATION.sub(" ; ", persian.fold(text)).translate(_SIGNS)
    return " ".join(plain.split()), bool(_PERSIAN.search(text))


def find_figures(line: str) -> list[Figure]:
    return [
        Figure(found[1], prod(_SCALES[w] for w in _SCALE_WORD.findall(found[2])), *found.span())
        for found in _FIGURE.finditer(line)
    ]


def join_parts(line: str, figures: list[Figure]) -> list[list[Figure]]:
    """Gather the figures of each number: "2 میلیون و 500 هزار" has two."""
    numbers: list[list[Figure]] = []
    for figure in figures:
        last = numbers[-1][-1] if numbers else None
        if last and last.scale > figure.scale and line[last.end : figure.start] in (" و ", ""):
            numbers[-1].append(figure)
        else:
            numbers.append([figure])
    return numbers


def is_negative(line: str, start: int) -> bool:
    return bool(_MINUS.search(line, 0, start))


def read_parts(parts: list[Figure], context: Context, is_persian: bool, grouping: str) -> Decimal:
    """`grouping` holds the marks that are known to group thousands here."""
    return sum((_read_figure(part, context, is_persian, grouping) for part in parts), Decimal())


def _read_figure(figure: Figure, context: Context, is_persian: bool, grouping: str) -> Decimal:
    digits = figure.digits
    if len(digits) > _LONGEST_FIGURE or figure.scale > 10**15:
        raise UnreadableError("too many digits")
    if digits.isdigit():
        return Decimal(digits) * figure.scale
    if "/" in digits and not is_persian:
        raise UnreadableError("more than one number")
    parts = _MARK.split(digits)
    runs, marks = parts[::2], parts[1::2]
    as_groups = len(set(marks)) == 1 and _GROUPED.fullmatch("_".join(runs))
    whole_part_fits = len(marks) == 1 or (
        len(set(marks[:-1])) == 1
        and marks[-1] != marks[0]
        and _GROUPED.fullmatch("_".join(runs[:-1]))
    )
    as_fraction = marks[-1] in ".,٫/" and whole_part_fits
    if as_groups and as_fraction:
        known = marks[0] in grouping and figure.scale == 1
        as_fraction = not known and _is_decimal_mark(marks[0], digits, context, is_persian)
    if as_fraction:
        return Decimal(f"{''.join(runs[:-1])}.{runs[-1]}") * figure.scale
    if as_groups:
        return Decimal("".join(runs)) * figure.scale
    raise UnreadableError(f"{digits} is not a number")


def _is_decimal_mark(mark: str, digits: str, context: Context, is_persian: bool) -> bool:
    """For one mark before three digits, which could be either."""
    if mark in "٫/":
        return True
    if is_persian:
        return mark == "."
    if locale := context.conventions:
        return bool(locale.number_symbols["latn"]["decimal"] == mark)
    raise UnreadableError(f"{digits} has two readings: set a locale")


def plain(number: Decimal) -> int | float:
    """As a type that JSON and spreadsheets take for a number."""
    return int(number) if number == number.to_integral_value() else float(number)


def parse_number(text: str, context: Context = UNKNOWN, grouping: str = "") -> int | float:
    """The one number in `text`. Raises UnreadableError."""
    line, is_persian = prepare(text)
    numbers = join_parts(line, find_figures(line))
    if len(numbers) != 1:
        raise UnreadableError("more than one number" if numbers else "no number")
    first = numbers[0][0]
    value = read_parts(numbers[0], context, is_persian, grouping)
    # Laid out right to left, a minus sign is often typed after its number.
    trailing_minus = is_persian and line[first.end :] == "-"
    leading_minus = is_negative(line, first.start) or line[: first.start].endswith("منفی ")
    return plain(-value if leading_minus or trailing_minus else value)
