"""Keep a body that may be large, and continue one that was cut short (RFC 9110, 13.1.5)."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from webcrawl.exchange import Exchange, Headers, parse_date
from webcrawl.net.heads import Head, final_head
from webcrawl.storage.partials import PartFile, Partials
from webcrawl.storage.warc_http import without_secrets

#: A body up to this size stays in memory.
SPILL_AT = 256 * 1024

_CONTENT_RANGE = re.compile(rb"bytes[ =]\s*(\d{1,18})-\d{1,18}/(\d{1,18}|\*)", re.IGNORECASE)
_RANGE_LINES = re.compile(rb"\r\n(?:If-)?Range:[^\r]*", re.IGNORECASE)
_STRONG_TAG = re.compile(rb'"[^"]*"')
#: The age in seconds at which Last-Modified is trusted. Date may come from another clock.
_SETTLED_AFTER = 60


def stated_length(headers: Headers) -> int | None:
    value = headers.get(b"content-length", [b""])[-1]
    believable = value.isdigit() and len(value) < 19 and b"transfer-encoding" not in headers
    return int(value) if believable else None


def _validator(headers: Headers) -> bytes | None:
    """The header whose value changes with any byte of the file, if there is one.

    A date will do only if there is no ETag, not even a weak one, and if the file was not new: it
    could have changed again in the same second (RFC 9110, 8.8.2.2).
    """
    if tags := headers.get(b"etag"):
        return b"etag" if _STRONG_TAG.fullmatch(tags[-1]) else None
    dates = (headers.get(name, [b""])[-1] for name in (b"date", b"last-modified"))
    sent, modified = (parse_date(date.decode("latin-1")) for date in dates)
    is_settled = sent and modified and (sent - modified).total_seconds() >= _SETTLED_AFTER
    return b"last-modified" if is_settled else None


class Spool:
    """One version of one file. `head` is that of the response which began it."""

    def __init__(self, partials: Partials, url: str, head: Head) -> None:
        self._partials, self._url, self.head = partials, url, head
        self.size = 0
        self.total = stated_length(head.headers)
        self._validator = _validator(head.headers)
        self.path: Path | None = None
        self._chunks: list[bytes] = []
        self._file: PartFile | None = None
        self._is_continued = False

    @classmethod
    def left_of(cls, partials: Partials, url: str) -> Spool | None:
        """What an earlier attempt got."""
        if (found := partials.resume(url)) is None:
            return None
        path, head = found[0], final_head(found[1])
        if head is None or not _validator(head.headers) or not path.exists():
            partials.discard(path)
            return None
        spool = cls(partials, url, head)
        # The last byte is always asked for again, so that the server confirms even a whole file.
        spool.path, spool.size = path, max(path.stat().st_size - 1, 0)
        spool._is_continued = True
        return spool

    @property
    def is_resumable(self) -> bool:
        refused = self.head.headers.get(b"accept-ranges") == [b"none"]
        return not refused and self._validator is not None

    def range_lines(self) -> list[bytes]:
        assert self._validator is not None
        version = self.head.headers[self._validator][-1]
        return [b"Range: bytes=%d-" % self.size, b"If-Range: " + version]

    def is_continued_by(self, head: Head) -> bool:
        """Not every server heeds If-Range, so the answer is checked too."""
        span = _CONTENT_RANGE.match(head.headers.get(b"content-range", [b""])[-1])
        if head.status != 206 or span is None or int(span[1]) != self.size:
            return False
        if span[2] != b"*":
            if self.total not in (None, int(span[2])):
                return False
            self.total = int(span[2])
        ours, theirs = self.head.headers, head.headers
        assert self._validator is not None
        return theirs.get(self._validator) == ours[self._validator] and (
            theirs.get(b"content-encoding") in (None, ours.get(b"content-encoding"))
        )

    def write(self, chunk: bytes) -> None:
        if self.path is None and self.size + len(chunk) <= SPILL_AT:
            self._chunks.append(chunk)
        else:
            (self._file or self._open()).write(chunk)
        self.size += len(chunk)

    def _open(self) -> PartFile:
        if self.path is None:
            head = without_secrets(self.head.raw) if self.is_resumable else None
            self.path = self._partials.begin(self._url, head)
        start = b"".join(self._chunks)
        self._file = file = PartFile(self.path, self.size - len(start))
        file.write(start)
        self._chunks.clear()
        return file

    def finish(self, exchange: Exchange) -> Exchange:
        """The exchange with the whole body. A continued one is given as one answer to a GET."""
        if self._file:
            self._file.close()
        exchange.body, exchange.body_file = b"".join(self._chunks), self.path
        if not self._is_continued:
            return exchange
        return replace(
            exchange,
            status=self.head.status,
            head=self.head.raw,
            headers=self.head.headers,
            request_head=_RANGE_LINES.sub(b"", exchange.request_head),
        )

    def set_aside(self) -> None:
        """Leave what there is for another attempt."""
        if self._chunks and self.is_resumable:
            self._open()
        if self._file:
            self._file.close()
        if self.path:
            self._partials.release(self.path)

    def discard(self) -> None:
        if self._file:
            self._file.close()
        if self.path:
            self._partials.discard(self.path)
