"""Month names, and days of the Jalali (Solar Hijri) calendar."""

from __future__ import annotations

from datetime import date
from functools import lru_cache

from webcrawl import persian
from webcrawl.mining.context import find_locale

#: Later years are taken to be lunar Hijri ones, which cannot be converted exactly.
JALALI_YEARS = range(1250, 1430)

_IRANIAN = "فروردین اردیبهشت خرداد تیر مرداد|امرداد شهریور مهر ابان اذر دی بهمن اسفند"
_AFGHAN = "حمل ثور جوزا سرطان اسد سنبله میزان عقرب قوس جدی دلو|دلوه حوت"
_PASHTO = "وری غویی غبرگولی|غبرګولی چنگاښ|چنګاښ زمری وږی تله لړم لیندۍ مرغومی سلواغه کب"
_IN_LATIN = "farvardin ordibehesht khordad tir mordad shahrivar mehr aban azar dey bahman esfand"
_ENGLISH = (
    "january|jan february|feb march|mar april|apr may june|jun july|jul august|aug "
    "september|sep|sept october|oct november|nov december|dec"
)
_IN_PERSIAN = (
    "ژانویه|جنوری فوریه|فبروری مارس|مارچ اوریل|اپریل مه|می ژوین|جون ژوییه|جولای|ژویه "
    "اوت|اگوست|اگست سپتامبر|سپتمبر اکتبر|اکتوبر نوامبر|نومبر دسامبر|دسمبر"
)
_WIDESPREAD = ("de", "fr", "es", "it", "pt", "nl", "ru", "tr", "ar")


def _numbered(*years: str) -> dict[str, int]:
    return {
        name: number
        for year in years
        for number, names in enumerate(year.split(), 1)
        for name in names.split("|")
    }


JALALI_MONTHS = _numbered(_IRANIAN, _AFGHAN, _PASHTO, _IN_LATIN)
_COMMON_MONTHS = _numbered(_ENGLISH, _IN_PERSIAN)


def gregorian_month(word: str, language: str | None) -> int | None:
    """`word` is folded and in lower case. Many pages declare the wrong language, or none."""
    if language not in (None, "en") and (month := _months_in(language).get(word)):
        return month
    if month := _COMMON_MONTHS.get(word):
        return month
    months = {_months_in(other).get(word) for other in _WIDESPREAD} - {None}
    return months.pop() if len(months) == 1 else None


@lru_cache(maxsize=64)
def _months_in(language: str) -> dict[str, int]:
    locale = find_locale(language)
    return {
        persian.fold(name).lower().rstrip("."): number
        for use in (("format", "stand-alone") if locale else ())
        for width in ("wide", "abbreviated")
        for number, name in locale.months[use][width].items()  # type: ignore[union-attr]
    }


def from_jalali(year: int, month: int, day: int) -> date:
    """Raises ValueError for a day that does not exist, such as 30 Esfand in a common year."""
    import jdatetime

    if year not in JALALI_YEARS:
        raise ValueError(f"year {year} is out of range")
    gregorian: date = jdatetime.date(year, month, day).togregorian()
    return gregorian
