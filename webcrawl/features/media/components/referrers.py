"""Finds the page that linked to a URL, and the link's words, once the URL turns out to be media.

Few links do, so nothing is carried along with each. The page is read again from the archive.
"""

from __future__ import annotations

import re
from contextlib import suppress

from webcrawl.components.session import Session
from webcrawl.errors import ParserError
from webcrawl.exchange import WarcPosition
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.frontier.records import Entry, State, UrlRecord
from webcrawl.lru import MB, memoized
from webcrawl.net.encodings import decode_body

_LONGEST_CHAIN = 30
_BYTES_READ, _BYTES_REMEMBERED = 2 * MB, 16 * MB
_LOOKS_LIKE_MEDIA = re.compile(
    r"pdf|download|\.(?:jpe?g|png|gif|webp|avif|svg|mp4|m4v|mov|webm|mkv|mpe?g|m3u8)\b", re.I
)


class Referrers:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._anchors = memoized(_BYTES_REMEMBERED)(self._read_anchors)
        #: The key of the page whose links are being followed, and the page.
        self.reading: tuple[bytes, Document] | None = None

    def add_to(self, entry: Entry) -> None:
        """Another worker cannot look the page up, so links that may be media take it along."""
        if self.reading and not entry.hints and _LOOKS_LIKE_MEDIA.search(entry.url):
            key, document = self.reading
            if entry.via == key:
                entry.hints = {"referrer": document.url, "alt": document.anchors.get(entry.url)}

    def of(self, entry: Entry) -> tuple[str | None, str | None]:
        """The referring page's URL, and the alt or anchor text there."""
        if entry.hints and "referrer" in entry.hints:
            return entry.hints["referrer"], entry.hints.get("alt") or None
        linked, via = entry.url, entry.via
        for _ in range(_LONGEST_CHAIN):
            if not via or (record := self._record(via)) is None:
                break
            if not 300 <= record.status < 400:
                anchors = self._anchors(record.archived) if record.archived else {}
                return record.url, anchors.get(linked)
            linked, via = record.url, record.via
        return None, None

    def _record(self, key: bytes) -> UrlRecord | None:
        if (record := self._session.frontier.record(key)) and record.url:
            return record
        # Its visit may not have ended yet.
        for visit in self._session.by_request.values():
            if visit.key == key:
                record = UrlRecord.of(visit.lease.entry, State.FETCHED)
                record.archived = visit.archived.position if visit.archived else None
                return record
        return None

    def _read_anchors(self, position: WarcPosition) -> dict[str, str]:
        if exchange := self._session.archive.read(position, _BYTES_READ):
            body, _ = decode_body(exchange, _BYTES_READ)
            if sniff_kind(body, exchange.content_type) == "html":
                with suppress(ParserError):
                    return Document(exchange.url, body, exchange.content_type).anchors
        return {}
