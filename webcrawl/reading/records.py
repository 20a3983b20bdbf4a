"""What a `Crawl` gives: items and stored responses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from webcrawl.exchange import WarcPosition
from webcrawl.items import DOCUMENT_TYPES, DocumentItem
from webcrawl.storage.warc import read_exchange

#: A body is cut here, so that a compression bomb cannot fill the memory.
MAX_BODY = 256 << 20


@dataclass(frozen=True, slots=True)
class Item:
    """A line of the item log: a document of `broad`, or whatever another spider gave."""

    fields: dict[str, Any]
    #: The crawl folder that holds it. Its `warc_file`, `path` and `thumbnail` lie under this.
    folder: Path

    def string(self, *names: str) -> str:
        """The first of these fields that holds some text, or else ""."""
        for name in names:
            if (value := self.fields.get(name)) and isinstance(value, str):
                return value
        return ""

    @property
    def url(self) -> str:
        return self.string("url")

    @property
    def kind(self) -> str:
        """One of page, pdf, image and video for a document, and "item" for anything else."""
        return kind_of(self.fields.get("kind"), self.fields.get("fetched_at"))

    @property
    def title(self) -> str:
        return self.string("title", "headline", "name", "alt")

    @property
    def text(self) -> str:
        return self.string("text", "description")

    @property
    def language(self) -> str | None:
        return self.string("language") or None

    @property
    def gone(self) -> bool:
        """Whether it records that the URL has vanished."""
        return self.fields.get("change") == "gone"

    @property
    def position(self) -> WarcPosition | None:
        match [self.fields.get(f"warc_{part}") for part in WarcPosition._fields]:
            case [str(file), int(offset), int(length)]:
                return WarcPosition(file, offset, length)
        return None

    def document(self) -> DocumentItem | None:
        """The same as a `Page`, `Pdf`, `Image` or `Video`. None if it is not one of them."""
        try:
            return msgspec.convert(self.fields, DOCUMENT_TYPES[self.kind])
        except (KeyError, msgspec.ValidationError):
            return None


def kind_of(kind: object, fetched_at: object) -> str:
    is_document = isinstance(kind, str) and kind in DOCUMENT_TYPES and isinstance(fetched_at, str)
    return str(kind) if is_document else "item"


@dataclass(frozen=True, slots=True)
class StoredPage:
    """A response from the archive."""

    url: str
    status: int
    #: The values of each header as it was received, by lower-case name.
    headers: Mapping[str, list[str]]
    #: Without its Content-Encoding.
    body: bytes = field(repr=False)
    fetched_at: datetime
    #: Whether the crawl, or `max_body`, cut it short.
    truncated: bool

    @classmethod
    def read(cls, folder: Path, position: WarcPosition, max_body: int) -> StoredPage:
        from webcrawl.net.encodings import decode_body

        exchange = read_exchange(folder, position, max_body)
        body, is_cut = decode_body(exchange, max_body)
        headers = {
            name.decode("latin-1"): [value.decode(errors="replace") for value in values]
            for name, values in exchange.headers.items()
        }
        fetched_at = datetime.fromtimestamp(exchange.fetched_at, UTC)
        truncated = is_cut or bool(exchange.truncated)
        return cls(exchange.url, exchange.status, headers, body, fetched_at, truncated)

    def header(self, name: str) -> str | None:
        values = self.headers.get(name.lower())
        return values[-1] if values else None

    @property
    def text(self) -> str:
        """The body in the encoding that a browser would choose."""
        from webcrawl.extraction.decoding import decode_page

        content_type = self.header("content-type") or "text/html"
        return decode_page(self.body, content_type, self.url, is_html="html" in content_type)[0]
