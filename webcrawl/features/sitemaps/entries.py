"""The frontier's entries for sitemaps and feeds."""

from __future__ import annotations

from webcrawl.frontier.records import LISTED, SITEMAP, Entry
from webcrawl.politeness.robots import RobotsRules
from webcrawl.urls import normalize

#: How a sitemap was found: the value of its SITEMAP hint.
IN_ROBOTS, USUAL, LINKED, IN_INDEX = "robots.txt", "usual location", "link", "index"
# A host's linked pages go first, then its listed pages, and only then its next sitemap. So a
# small budget is spent on linked pages, and reads no more sitemaps than it needs.
_PRIORITY = LISTED - 1000


def sitemap_entry(url: str, source: str, depth: int, via: bytes, nesting: int = 0) -> Entry:
    """A sitemap has the depth of the pages that it lists, which is never a seed's."""
    return Entry(url, depth, _PRIORITY + nesting, via, hints={SITEMAP: source, "nesting": nesting})


def source_of(entry: Entry) -> str:
    return str(entry.hints.get(SITEMAP, "")) if entry.hints else ""


def named_in(rules: RobotsRules, origin: str) -> list[str]:
    return [url for name in rules.sitemaps if (url := normalize(name, origin))]
