"""Watches, what they find, and the alerts that they raise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["query", "url", "text"]
#: Pieces of text, each with its role: "same", "match", "removed" or "added".
Passage = list[tuple[str, str]]

_BRACKETS = {"removed": "[-{}-]", "added": "{{+{}+}}"}


class Watch(Struct, kw_only=True):
    kind: Kind
    #: The query, the text, or the URL followed by the one that it redirects to.
    subject: str
    name: str
    #: For a text: the sites that may have it, each as the tags of a `site:` filter.
    allowed: list[tuple[str, ...]] = []
    #: Whether it also looks at what was crawled before it was added.
    past: bool = False
    added_at: str = ""
    #: The ids of the folders that it was added to.
    sources: list[str] = []


class Route(NamedTuple):
    """Where a watch's alerts go, besides the terminal."""

    feed: str | None = None
    webhook: str | None = None


class Finding(NamedTuple):
    """What a query or a text has found in a document."""

    #: Identify the passages found, and stay the same if those move within the document.
    marks: set[int]
    #: How many marks must be new for an alert.
    least: int
    #: Gives a summary and the passages to show, for the marks that are new.
    describe: Callable[[set[int]], tuple[str, list[Passage]]]


class Alert(Struct, kw_only=True):
    id: str
    watch: int
    watch_name: str
    #: "match", "copy", "new", "changed" or "gone".
    event: str
    url: str
    title: str
    fetched_at: str | None
    raised_at: str
    summary: str
    #: The passages as plain text, a line each.
    snippet: str
    passages: list[Passage]


def bracketed(role: str, text: str) -> str:
    """A difference as `git diff --word-diff` writes it."""
    words = text.rstrip()
    return _BRACKETS.get(role, "{}").format(words) + text[len(words) :]
