"""Dates and times, Gregorian and Jalali, written out or relative to when the page was served."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from webcrawl.mining.calendars import JALALI_MONTHS, JALALI_YEARS, from_jalali, gregorian_month
from webcrawl.mining.context import UNKNOWN, Context, UnreadableError
from webcrawl.mining.numbers import prepare

_ISO = re.compile(r"(?:19|2\d)\d\d-?\d\d-?\d\d(?:[T ]\d\d:?\d\d[\d:.]*(?:Z|[+-][\d:]{2,5})?)?")
_EPOCH = re.compile(r"(1\d{9})(?:\d{3})?")
_HALF_DAY = r"[ap]\.? ?m\b\.?|ق\.? ?ظ|ب\.? ?ظ|(?:قبل|بعد) ?از ?ظهر|صبح|بامداد|ظهر|عصر|شب|[صم]\b"
_CLOCK = re.compile(
    rf"(?<![\d:+])(\d\d?)(?:[:h](\d\d)(?::(\d\d)(?:\.\d+)?)?(?!\d)|(?= ?[ap]\.?m\b))"
    rf" ?({_HALF_DAY})?"
    r" ?(?:(?:gmt|utc)?([+-])([01]?\d):?([0-5]\d)?(?![\d/.-])|\(?([a-z]{1,4})\b)?"
)
_TIME_SPAN = re.compile(r"\d\d?:\d\d-\d\d?:\d\d")
_NUMERIC = re.compile(
    r"(?<![\d.])(\d{1,4}) ?([./-]) ?(\d\d?) ?\2 ?(\d{1,4})(?!\d|\.\d)"
    r"|(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?)"
)
_WORD, _DAY, _YEAR = r"[^\W\d]{2,}", r"(?P<d>\d\d?)", r"(?P<y>\d{4})"
_DAY_FIRST = re.compile(
    rf"(?<!\d){_DAY}(?:st|nd|rd|th|er|º| ?ام)?[ ./-]*(?:of |de )?(?P<m>{_WORD}?)(?: ?ماه)?"
    r"[ .,;/-]*(?:del? |سال )?(?P<y>\d{4}|(?<=[ /-])\d\d)(?![\d:])"
)
_MONTH_FIRST = re.compile(rf"\b(?P<m>{_WORD})[ .]*{_DAY}(?:st|nd|rd|th)?[ ,;]+{_YEAR}(?!\d)")
_YEAR_FIRST = re.compile(rf"(?<!\d){_YEAR}[ .,/-]+(?P<m>{_WORD})[ ./-]+{_DAY}(?!\d)")
_LUNAR = re.compile(r"\d ?(?:ه\.? ?ق|ق\b(?!\.? ?ظ)|ah\b)|قمری")
# Abbreviations with one meaning. CST, IST and BST each have several, and give no offset.
_OFFSETS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2,
    "eet": 2, "eest": 3, "msk": 3, "irst": 3.5, "irdt": 4.5, "aft": 4.5, "jst": 9, "kst": 9,
    "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8,
    "pdt": -7,
}  # fmt: skip
_ZONES = {"et": "America/New_York", "ct": "America/Chicago", "pt": "America/Los_Angeles"}
_UNITS = "یک|اول|یکم دو|دوم سه|سوم چهار|چهارم پنج|پنجم شش|ششم هفت|هفتم هشت|هشتم نه|نهم ده|دهم"
_TEENS = "یازدهم دوازدهم سیزدهم چهاردهم پانزدهم شانزدهم هفدهم هجدهم نوزدهم بیستم"
_COUNTS = {w: n for n, ws in enumerate(f"{_UNITS} {_TEENS}".split(), 1) for w in ws.split("|")}
_COUNT_WORD = re.compile(rf"\b(?:(بیست|سی) ?و ?)?({'|'.join(_COUNTS)})\b(?! ?شنبه)")
_PERSIAN_RELATIVE = {
    r"^(?:همین الان|هم اکنون|(?:لحظاتی|لحظه ای|چند لحظه) (?:پیش|قبل))$": "0 ثانیه پیش",
    r"\bنیم ساعت": "30 دقیقه",
    r"\bپریروز\b": "2 روز پیش",
    r"\bقبل$": "پیش",
    r"^حدود |\bساعت (?=\d\d?:)": "",
}


def parse_date(text: str, context: Context = UNKNOWN) -> date:
    """The day that `text` names, as written, with no change of zone. Raises UnreadableError."""
    moment = parse_datetime(text, context)
    return moment.date() if isinstance(moment, datetime) else moment


def parse_datetime(text: str, context: Context = UNKNOWN) -> date:
    """A `datetime` if `text` has a time, or else a `date`. Raises UnreadableError."""
    line, is_persian = prepare(text)
    zone = ZoneInfo(context.timezone) if context.timezone else None
    try:
        moment = _read(line, is_persian, context, zone)
    except UnreadableError:
        raise
    except (ValueError, OverflowError):
        raise UnreadableError("no such date") from None
    if zone and isinstance(moment, datetime) and moment.tzinfo is None:
        return moment.replace(tzinfo=zone)
    return moment


def _read(line: str, is_persian: bool, context: Context, zone: tzinfo | None) -> date:
    if _ISO.fullmatch(line):
        return date.fromisoformat(line) if len(line) <= 10 else datetime.fromisoformat(line)
    if epoch := _EPOCH.fullmatch(line):
        return datetime.fromtimestamp(int(epoch[1]), zone or UTC)
    line = line.lower()
    if not line.isascii():
        line = _COUNT_WORD.sub(_count_in_digits, line.replace("سی ام", "30"))
    clocks = list(_CLOCK.finditer(line))
    rest = _CLOCK.sub(_without_clock, line) if clocks else line
    days = {*_numeric_days(rest, is_persian, context), *_named_days(rest, context)}
    if len(days) > 1:
        raise UnreadableError("more than one date")
    if not days:
        return _relative(line, bool(clocks), context, zone)
    day = days.pop()
    is_one_time = len(clocks) == 1 and not _TIME_SPAN.fullmatch(clocks[0][0].strip())
    return datetime.combine(day, _time_of(clocks[0])) if is_one_time else day


def _count_in_digits(words: re.Match[str]) -> str:
    return str({"بیست": 20, "سی": 30}.get(words[1], 0) + _COUNTS[words[2]])


def _without_clock(clock: re.Match[str]) -> str:
    """The word after a time may be a month rather than a zone."""
    word = clock[8] or ""
    return " " if word in _OFFSETS or word in _ZONES else f" {word}"


def _time_of(clock: re.Match[str]) -> time:
    hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
    if (half := clock[4]) and hour <= 12:
        morning = half.startswith(("a", "ق", "ص", "بامداد"))
        morning |= half == "شب" and not 4 < hour < 12
        morning |= half == "ظهر" and 9 < hour < 12
        hour = hour % 12 + (0 if morning else 12)
    zone: tzinfo | None = None
    if clock[5]:
        offset = timedelta(hours=int(clock[6]), minutes=int(clock[7] or 0))
        zone = timezone(offset if clock[5] == "+" else -offset)
    elif clock[8] in _OFFSETS:
        zone = timezone(timedelta(hours=_OFFSETS[clock[8]]))
    elif clock[8] in _ZONES:
        zone = ZoneInfo(_ZONES[clock[8]])
    return time(hour, minute, second, tzinfo=zone)


def _numeric_days(line: str, is_persian: bool, context: Context) -> Iterator[date]:
    for found in _NUMERIC.finditer(line):
        parts = found.group(1, 3, 4) if found[1] else found.group(5, 6, 7)
        first, second, third = map(int, parts)
        if len(parts[0]) == 4:
            year, month, day = first, second, third
        elif len(parts[2]) == 4:
            year = third
            day_first = year in JALALI_YEARS or _is_day_first(first, second, found[2], context)
            day, month = (first, second) if day_first else (second, first)
        elif len(parts[2]) == 2 or first > 31:
            year, month, day = _with_century(first, second, third, found[2], is_persian, context)
        else:
            continue
        if year in JALALI_YEARS and context.language != "ar" and not _LUNAR.search(line):
            yield from_jalali(year, month, day)
        elif year < 1500:
            raise UnreadableError("not a Gregorian or Jalali year")
        else:
            yield date(year, month, day)


def _is_day_first(first: int, second: int, mark: str, context: Context) -> bool:
    if first > 12 or second > 12 or first == second:
        return first >= second
    order = _field_order(context)
    if order is None and mark != ".":  # dots are written only where the day comes first
        raise UnreadableError("the day and the month could be either way round: set a locale")
    return order != "mdy"


def _field_order(context: Context) -> str | None:
    locale = context.conventions
    if locale is None or (locale.language == "en" and not locale.territory):
        return None  # English is written both ways
    pattern = locale.date_formats["short"].pattern.lower()
    return "".join(sorted("dmy", key=pattern.find))


def _with_century(
    first: int, second: int, third: int, mark: str, is_persian: bool, context: Context
) -> tuple[int, int, int]:
    if is_persian or context.language == "fa":
        if first > 31 or third > 31:
            year, day = max(first, third), min(first, third)
            return (year + 1000 if year > 99 else year + 1300), second, day
    elif (order := _field_order(context)) == "ymd":
        return _full_year(first), second, third
    elif order:
        day_first = _is_day_first(first, second, mark, context)
        day, month = (first, second) if day_first else (second, first)
        return _full_year(third), month, day
    raise UnreadableError("the year has two digits and could be at either end")


def _full_year(year: int) -> int:
    """The POSIX reading of a year of two digits."""
    return year + (2000 if year < 69 else 1900)


def _named_days(line: str, context: Context) -> list[date]:
    for pattern in _DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST:
        days = []
        for day, word, year in (found.group("d", "m", "y") for found in pattern.finditer(line)):
            number = int(year)
            if word in JALALI_MONTHS:
                if len(year) == 2:
                    number += 1300 if number >= 30 else 1400
                days.append(from_jalali(number, JALALI_MONTHS[word], int(day)))
            elif (len(year) == 4 or "-" in line) and (
                month := gregorian_month(word, context.language)
            ):
                number = number if len(year) == 4 else _full_year(number)
                days.append(date(number, month, int(day)))
        if days:
            return days
    return []


def _relative(line: str, has_clock: bool, context: Context, zone: tzinfo | None) -> date:
    if len(line) > 80 or not any(map(str.isalpha, line)):
        raise UnreadableError("no date")
    languages = [context.language or "en", "en"]
    if re.search("[\u0620-\u06ff]", line) and context.language != "ar":
        languages = ["fa"]
        zone = zone or ZoneInfo("Asia/Kabul" if context.region == "AF" else "Asia/Tehran")
        for pattern, replacement in _PERSIAN_RELATIVE.items():
            line = re.sub(pattern, replacement, line)
    line = re.sub(r"^(?:posted|published|updated|about)\b:? ", "", line)
    now = (context.now or datetime.now(UTC)).astimezone(zone or UTC)
    # dateparser keeps a copy of its settings for each base, so the base moves once a day.
    base = now.replace(hour=12, minute=0, second=0, microsecond=0, tzinfo=None)
    settings = {"PARSERS": ["relative-time"], "RELATIVE_BASE": base, "TIMEZONE": "UTC"}
    found = _by_dateparser(line, languages, settings)
    # A bare length of time, such as "5 min", points either way.
    forwards = {**settings, "PREFER_DATES_FROM": "future"}
    if not found or found != _by_dateparser(line, languages, forwards):
        raise UnreadableError("no date")
    if has_clock:
        return found if found.tzinfo else found.replace(tzinfo=zone)
    if found.time() == base.time() and not re.search(r"\b0 |now|hour|ساعت", line):
        return found.date()
    return (now + (found.replace(tzinfo=None) - base)).replace(microsecond=0)


def _by_dateparser(line: str, languages: list[str], settings: dict[str, Any]) -> datetime | None:
    import dateparser

    for language in dict.fromkeys(languages):
        with suppress(ValueError):  # a language that it does not know
            found: datetime | None = dateparser.parse(line, languages=[language], settings=settings)
            if found:
                return found
    return None
