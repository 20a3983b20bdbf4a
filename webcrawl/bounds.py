"""Which URLs a crawl wants, and how many."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from webcrawl.urls import canonical

SCOPES = ("web", "domain", "host", "prefix")
_PORT = re.compile(r":\d+$")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,4}$")


def matches(pattern: re.Pattern[str], url: str) -> bool:
    """People write Persian paths in Persian, not in percent-escapes."""
    return bool(pattern.search(url) or ("%" in url and pattern.search(unquote(url))))


@dataclass(frozen=True, slots=True)
class Bounds:
    scope: str = "web"
    allow: re.Pattern[str] | None = None
    deny: tuple[re.Pattern[str], ...] = ()
    max_pages: int | None = None
    max_pages_per_host: int | None = None
    max_depth: int | None = None


def _location(url: str) -> str:
    """The port and the path: a site is the same over http and https."""
    _, _, authority, path = canonical(url.partition("?")[0]).split("/", 3)
    port = _PORT.search(authority) if ":" in authority else None
    return f"{port[0] if port else ''}/{path}"


def prefix_of(seed: str) -> str:
    """The folder that a seed stands for: /docs/ for /docs, /docs/ and /docs/index.html."""
    folder, _, name = _location(seed).rpartition("/")
    return f"{folder}/" if not name or _EXTENSION.search(name) else f"{folder}/{name}/"


def within_prefixes(url: str, prefixes: tuple[str, ...]) -> bool:
    return (_location(url) + "/").startswith(prefixes)
