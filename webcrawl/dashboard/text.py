"""Numbers, times and crawled text, as the pages show them. The templates do the escaping."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from datetime import datetime

from webcrawl.display import public, readable
from webcrawl.reading import Item

_LETTERS_JUDGED = 1000
_URL_DELIMITER = re.compile(r"([/?&=#]+)")


def number(value: float) -> str:
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}" if value >= 0.01 else "<0.01"


def compact(value: float) -> str:
    for unit, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if value >= size:
            return f"{number(value / size)}{unit}"
    return number(value)


def size(count: float) -> str:
    for unit, least in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= least:
            return f"{number(count / least)} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{number(round(seconds / length, 1))} {unit}"
    return f"{number(seconds * 1000)} ms" if 0 < seconds < 1 else f"{number(round(seconds, 2))} s"


def moment(when: float | str, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Seconds since the epoch, or ISO 8601, in this machine's time zone."""
    try:
        seconds = datetime.fromisoformat(when).timestamp() if isinstance(when, str) else when
        return datetime.fromtimestamp(seconds).strftime(pattern)
    except (ValueError, OverflowError, OSError):
        return str(when)


def direction(text: str) -> str:
    """That of most words. A browser goes by the first letter, often Latin in Persian text."""
    words = text[:_LETTERS_JUDGED].split()
    kinds = Counter(unicodedata.bidirectional(word[len(word) // 2]) for word in words)
    leftward = kinds["AL"] + kinds["R"]
    return "rtl" if leftward and leftward >= 0.6 * kinds["L"] else "ltr"


def url_parts(url: str) -> list[str]:
    """For a page to show each in isolation, or a path's Persian segments would swap places."""
    has_path = re.match(r"https?://[^/]+/", url)
    return _URL_DELIMITER.split(readable(public(url) if has_path else url))


def summary(item: Item) -> str:
    """Its text, or for a mined item that has none, its fields."""
    if item.text or item.kind != "item":
        return item.text
    return " · ".join(f"{name}: {value}" for name, value in item.fields.items() if name != "url")
