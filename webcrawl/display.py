"""Crawled text, URLs and times, in the forms that people are shown."""

from __future__ import annotations

import re
import time
from urllib.parse import unquote

from webcrawl.urls import origin_of

_ESCAPED_TEXT = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")


def printable(text: str) -> str:
    """Crawled text cannot steer the terminal. Persian's half-space is kept."""
    return "".join(c if c.isprintable() or c == "\u200c" else " " for c in text)


def public(url: str) -> str:
    """Without any password."""
    return origin_of(url) + url[url.index("/", 8) :] if url.startswith("http") else url


def readable(url: str) -> str:
    """With letters in place of their percent-escapes."""

    def decode(run: re.Match[str]) -> str:
        text = unquote(run[0])
        return text if "\ufffd" not in text and printable(text) == text else run[0]

    return _ESCAPED_TEXT.sub(decode, url)


def timestamp(seconds: float | None = None) -> str:
    """Seconds since the epoch, or else the present, as ISO 8601 in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
