"""The requests that a simulated site receives, and the replies that it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass


@dataclass(slots=True)
class Hit:
    """A request. It is logged on arrival; `status` and `end` follow with the reply."""

    site: str
    method: str
    #: Path and query, as sent.
    target: str
    #: By lower-case name. Repeated headers are joined with commas.
    headers: dict[str, str]
    #: The request line and header lines, as sent.
    head: bytes
    body: bytes
    #: Requests on one connection share this number.
    connection: int
    #: On the `time.monotonic` clock.
    start: float
    end: float | None = None
    #: Stays 0 for a raw reply.
    status: int = 0

    @property
    def url(self) -> str:
        return self.site + self.target

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(slots=True)
class Reply:
    #: An iterable of pieces is streamed in chunks, and may be endless.
    body: bytes | str | Iterable[bytes] = b""
    status: int = 200
    #: Content-Type is HTML in UTF-8 unless it is given. An empty value leaves a header out.
    headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()
    #: Seconds before the first byte.
    delay: float = 0.0
    #: Seconds between pieces.
    pace: float = 0.0
    #: Bytes to send in place of a well-formed response, before hanging up.
    raw: bytes | Iterable[bytes] | None = None


Handler = Callable[[Hit], Reply]
