"""The HTTP/1.1 side of a simulated site: the requests that it receives, and its replies."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from http.client import responses
from time import monotonic

_RANGE = re.compile(r"bytes=(?:(\d+)-(\d*)|-(\d+))")
_connection_numbers = itertools.count(1)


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


async def serve_connection(
    origin: str, answer: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Answer requests until either side hangs up."""
    number = next(_connection_numbers)
    while True:
        try:
            hit = await _read_request(origin, number, reader)
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            return
        reply = answer(hit)
        try:
            if reply.delay:
                await asyncio.sleep(reply.delay)
            pieces, keep_open = _render(hit, reply)
            for index, piece in enumerate(pieces):
                if index:
                    await asyncio.sleep(reply.pace)
                # Noted before writing, so that it is there once the client has its reply.
                hit.end = monotonic()
                writer.write(piece)
                await writer.drain()
        except OSError:
            return
        finally:
            hit.end = hit.end or monotonic()
        if not keep_open:
            return


async def _read_request(origin: str, connection: int, reader: asyncio.StreamReader) -> Hit:
    head = await reader.readuntil(b"\r\n\r\n")
    start = monotonic()
    request_line, *lines = head[:-4].decode(errors="replace").split("\r\n")
    method, target, _ = request_line.split(" ")
    headers: dict[str, str] = {}
    for line in lines:
        name, _, value = line.partition(":")
        name, value = name.lower(), value.strip()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    if headers.get("transfer-encoding") == "chunked":
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return Hit(origin, method, target, headers, head, body, connection, start)


def _render(hit: Hit, reply: Reply) -> tuple[Iterable[bytes], bool]:
    """The pieces to write, and whether the connection stays open."""
    if reply.raw is not None:
        return [reply.raw] if isinstance(reply.raw, bytes) else reply.raw, False
    lines = list(reply.headers.items() if isinstance(reply.headers, Mapping) else reply.headers)
    given = {name.lower(): value for name, value in lines}
    defaults = {"Content-Type": "text/html; charset=utf-8"}
    body = reply.body.encode() if isinstance(reply.body, str) else reply.body
    status = reply.status
    if not isinstance(body, bytes):
        defaults["Transfer-Encoding"] = "" if "content-length" in given else "chunked"
    else:
        if status == 200 and (wanted := _wanted_range(hit, given)):
            status, body, defaults["Content-Range"] = _part(body, wanted)
        defaults["Content-Length"] = str(len(body))
    if hit.headers.get("connection", "").lower() == "close" or b"HTTP/1.0\r\n" in hit.head:
        defaults["Connection"] = "close"
    lines += [(name, value) for name, value in defaults.items() if name.lower() not in given]
    fields = "".join(f"{name}: {value}\r\n" for name, value in lines if value)
    head = f"HTTP/1.1 {status} {responses.get(status, 'Unknown')}\r\n{fields}\r\n".encode()
    hit.status = status
    keep_open = given.get("connection", defaults.get("Connection", "")).lower() != "close"
    if hit.method == "HEAD" or status in (204, 304):
        return [head], keep_open
    if isinstance(body, bytes):
        # A false or missing length leaves closing as the only way to end the body.
        honest = given.get("content-length") in (None, defaults["Content-Length"])
        return [head + body], keep_open and honest
    if "content-length" in given:
        return itertools.chain([head], body), False
    return _chunked(head, body), keep_open


def _chunked(head: bytes, pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield head
    for piece in pieces:
        if piece:
            yield b"%x\r\n%b\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


def _wanted_range(hit: Hit, given: dict[str, str]) -> re.Match[str] | None:
    version = hit.headers.get("if-range")
    changed = version is not None and version not in (given.get("etag"), given.get("last-modified"))
    if changed or given.get("accept-ranges") == "none":
        return None
    return _RANGE.fullmatch(hit.headers.get("range", ""))


def _part(body: bytes, wanted: re.Match[str]) -> tuple[int, bytes, str]:
    first, last, suffix = wanted.groups()
    start = max(len(body) - int(suffix), 0) if suffix else int(first)
    stop = min(int(last) + 1, len(body)) if last else len(body)
    if start >= stop:
        return 416, b"", f"bytes */{len(body)}"
    return 206, body[start:stop], f"bytes {start}-{stop - 1}/{len(body)}"
