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
    #: "new", or after a revisit "changed" or "gone".
    change: str = "new"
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
    #: Its text and links are those that a browser drew.
    rendered: bool = False
    text: str | None = None


@dataclass(slots=True, kw_only=True)
class MediaItem(DocumentItem):
    """A stored file. Its `content_type` is what its bytes show, whatever the server said."""

    #: The page that led here, and the alt text or the link's text there.
    referrer: str | None = None
    alt: str | None = None
    #: The site asks, in a header, that it be kept out of search indexes.
    noindex: bool = False
    format: str | None = None
    #: Paths are relative to the crawl folder.
    path: str | None = None
    thumbnail: str | None = None
    sha256: str | None = None
    #: In bytes.
    size: int | None = None
    #: Why some of its metadata is missing.
    error: str | None = None


@dataclass(slots=True, kw_only=True)
class Image(MediaItem):
    kind: str = "image"
    #: As it is shown, after any turn that its EXIF asks for.
    width: int | None = None
    height: int | None = None
    taken_at: str | None = None
    camera: str | None = None
    #: 64 bits in hex. Those of near duplicates differ in few bits.
    phash: str | None = None


@dataclass(slots=True, kw_only=True)
class Video(MediaItem):
    kind: str = "video"
    container: str | None = None
    video_codec: str | None = None
    audio_codec: str | None = None
    #: In seconds.
    duration: float | None = None
    width: int | None = None
    height: int | None = None
    frame_rate: float | None = None


@dataclass(slots=True, kw_only=True)
class Pdf(MediaItem):
    kind: str = "pdf"
    title: str | None = None
    author: str | None = None
    created_at: str | None = None
    modified_at: str | None = None
    pages: int | None = None
    encrypted: bool = False
    #: Its pages are drawn, but hold no text, as in a scan.
    image_only: bool = False
    text: str | None = None


DOCUMENT_TYPES = {"page": Page, "pdf": Pdf, "image": Image, "video": Video}
