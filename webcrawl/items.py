"""The items that `broad` gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


class _Unexported:
    """Carries the parsed document from the spider to its pipeline. It is not a field."""

    __slots__ = ("source",)
    source: Any


@dataclass(slots=True, kw_only=True)
class DocumentItem(_Unexported):
    url: str
    kind: str
    status: int
    #: ISO 8601, in UTC.
    fetched_at: str
    depth: int
    content_type: str
    #: The record in the crawl folder's archive.
    warc_file: str | None = None
    warc_offset: int | None = None
    warc_length: int | None = None
    #: An earlier URL that gave the very same bytes.
    duplicate_of: str | None = None
    #: The limit at which it was cut, if it was.
    truncated: str | None = None


@dataclass(slots=True, kw_only=True)
class Page(DocumentItem):
    """An HTML or plain-text page."""

    kind: str = "page"
    title: str | None = None
    description: str | None = None
    language: str | None = None
    canonical: str | None = None
    #: The site asks that it be kept out of search indexes.
    noindex: bool = False
    #: An earlier page whose main text is almost the same.
    near_duplicate_of: str | None = None
    #: It came with status 200, but says that there is no such page.
    soft_404: bool = False
    text: str | None = None
