"""One HTTP request and its response, as they crossed the wire."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple

#: The values of each header, by lower-case name.
Headers = dict[bytes, list[bytes]]


@dataclass(slots=True)
class Exchange:
    url: str
    status: int
    #: Request line and header lines, with the closing blank line.
    request_head: bytes
    #: Status line and header lines of the final response, with the closing blank line.
    head: bytes
    headers: Headers
    #: The payload: chunks are joined, but the Content-Encoding is still on.
    body: bytes
    #: Seconds since the epoch.
    fetched_at: float
    request_body: bytes = b""
    #: Holds the payload in place of `body`, when it is too large for memory.
    body_file: Path | None = None
    protocol: str = "HTTP/1.1"
    address: str | None = None
    #: When the request left, on the `time.monotonic` clock.
    sent_at: float = 0.0
    #: Seconds from then to the first byte of the response.
    latency: float = 0.0
    #: Why the payload is incomplete, in WARC's words: "length", "time" or "disconnect".
    truncated: str | None = None
    #: It ran out of time while nothing was coming, and not while the body went on and on.
    stalled: bool = False
    #: Holds the start of `body`, until `load`.
    spilled: Path | None = None

    def load(self) -> None:
        if path := self.spilled:
            self.body, self.spilled = path.read_bytes() + self.body, None
            path.unlink()

    def header(self, name: bytes) -> bytes | None:
        values = self.headers.get(name)
        return values[-1] if values else None

    @property
    def content_type(self) -> str:
        return (self.header(b"content-type") or b"").decode("latin-1")


class WarcPosition(NamedTuple):
    """Where a record's gzip member is. `file` is relative to the crawl folder."""

    file: str
    offset: int
    length: int


class Original(NamedTuple):
    """The record that holds what a later response only repeats."""

    position: WarcPosition
    checksum: bytes
    fetched_at: float


def parse_headers(head: bytes) -> Headers:
    headers: Headers = {}
    values = None
    folded: list[bytes] = []
    for line in [*head.replace(b"\0", b" ").splitlines()[1:], b""]:
        if values and line.startswith((b" ", b"\t")):
            folded.append(line.strip())
            continue
        if values and folded:
            values[-1], folded = b" ".join(filter(None, [values[-1], *folded])), []
        name, colon, value = line.partition(b":")
        if colon and name:
            values = headers.setdefault(name.strip().lower(), [])
            values.append(value.strip())
        else:
            values = None
    return headers


def parse_date(text: str) -> datetime | None:
    """As HTTP, email and RSS write it. With no zone, it is in UTC."""
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
