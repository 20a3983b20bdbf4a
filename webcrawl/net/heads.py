"""Find and read the head of a response, forgiving what browsers forgive."""

from __future__ import annotations

import re
from typing import NamedTuple

from webcrawl.exchange import Headers, parse_headers

_STATUS_LINE = re.compile(rb"HTTP(?:/([0-9.]*))?[ \t]*([0-9]{3})?", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_MAX_HEADS = 100
_PROTOCOLS = {b"1.1": "HTTP/1.1", b"2": "HTTP/2"}


class Head(NamedTuple):
    raw: bytes
    protocol: str
    status: int
    headers: Headers
    #: Where the body starts in the bytes that were searched.
    end: int

    def states_its_end(self) -> bool:
        """False if only the closing of the connection ends the body."""
        framing = b",".join(self.headers.get(b"transfer-encoding", ())).lower()
        return (
            self.protocol == "HTTP/2" or b"content-length" in self.headers or b"chunked" in framing
        )


def final_head(received: bytes) -> Head | None:
    """The first complete head in `received` that is not an interim (1xx) one."""
    position = 0
    for _ in range(_MAX_HEADS):
        status_line = _STATUS_LINE.search(received, position)
        if status_line is None or not (blank := _BLANK_LINE.search(received, status_line.end())):
            break
        position = blank.end()
        status = int(status_line[2] or 200)
        if not 100 <= status < 200:
            raw = received[status_line.start() : position]
            protocol = _PROTOCOLS.get(status_line[1], "HTTP/1.0")
            return Head(raw, protocol, status, parse_headers(raw), position)
    return None
