"""Read a response that libcurl refuses, as a browser would.

libcurl still makes the connection, with its TLS and its proxy. The request asks the server to
close it afterwards, so the body ends there whenever its stated length cannot be believed.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from time import monotonic

import pycurl

from webcrawl.exchange import Exchange, Headers
from webcrawl.net.download import Download
from webcrawl.net.encodings import decode_content
from webcrawl.net.errors import FetchError
from webcrawl.net.heads import Head, final_head
from webcrawl.net.transfer import is_abrupt_tls_close

MAX_HEAD_BYTES = 1 << 20
#: How far into a reply its status line may start.
_STATUS_LINE_WITHIN = 1024
_STATUS_LINE = re.compile(rb"\A\W*HTTP|HTTP/[0-9]", re.IGNORECASE)
_BARE_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?[ \t]*(?:0[xX])?([0-9A-Fa-f]{1,16})[ \t]*(?:;[^\n]*)?\r?\n")
_MAX_CHUNK_LINE = 4096


class _Connection:
    """The socket of a CONNECT_ONLY handle, with what was read from it and not yet used."""

    def __init__(self, curl: pycurl.Curl) -> None:
        self._curl = curl
        self._socket = curl.getinfo(pycurl.ACTIVESOCKET)
        self._loop = asyncio.get_running_loop()
        self.unread = b""
        self.was_reset = False

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._curl.send(rest[: 1 << 16]) :]
            except BlockingIOError:
                await self._ready(self._loop.add_writer, self._loop.remove_writer)
            except pycurl.error:
                return  # the server may have answered before it hung up

    async def fill(self) -> bool:
        """Add to `unread`. False at the end of the stream."""
        await asyncio.sleep(0)  # a fast, endless sender must not keep the loop to itself
        while True:
            try:
                data = self._curl.recv(1 << 16)
            except BlockingIOError:
                await self._ready(self._loop.add_reader, self._loop.remove_reader)
            except pycurl.error as error:
                self.was_reset = not is_abrupt_tls_close(str(error))
                return False
            else:
                self.unread += data
                return bool(data)

    async def pieces(self, length: int | None) -> AsyncIterator[bytes]:
        """The next `length` bytes, or all that are left. Raises EOFError if they are cut short."""
        while length != 0:
            if not self.unread and not await self.fill():
                if length is None and not self.was_reset:
                    return
                raise EOFError
            piece = self.unread[:length]
            self.unread = self.unread[len(piece) :]
            if length is not None:
                length -= len(piece)
            yield piece

    async def _ready(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready = asyncio.Event()
        watch(self._socket, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(self._socket)


async def send_and_read(
    curl: pycurl.Curl, download: Download, proxy_line: bytes | None, seconds: float
) -> Exchange:
    """Send the request on `curl`'s open connection, and read the response."""
    request = download.request
    request.lines = [line for line in request.lines if not line.lower().startswith(b"connection:")]
    request.lines.append(b"Connection: close")
    sent = request.head()
    if proxy_line:
        sent = sent[:-2] + proxy_line + b"\r\n\r\n"
    connection, loop = _Connection(curl), asyncio.get_running_loop()
    head, latency = None, 0.0
    try:
        async with asyncio.timeout(seconds) as limit:
            await connection.send(sent + download.call.body)
            await connection.fill()
            latency = monotonic() - download.sent_at
            head = await _read_head(connection)
            has_body = request.method != b"HEAD" and head.status not in (204, 304)
            if download.take_head(head) and has_body:
                async for piece in _body(connection, head.headers):
                    if not download.take(piece):
                        break
                    if download.call.sink:
                        limit.reschedule(loop.time() + download.deadline - monotonic())
    except TimeoutError:
        download.truncated = "time"
    except EOFError:
        download.truncated = "disconnect"
    if head is None:
        raise FetchError("timeout", f"no response within {download.call.timeout:g} s")
    exchange = download.exchange(head, latency)
    if codings := head.headers.get(b"transfer-encoding"):
        exchange.load()
        exchange.body, cut = decode_content(exchange.body, codings, download.call.max_bytes)
        if cut:
            exchange.truncated = "length"
    return exchange


async def _read_head(connection: _Connection) -> Head:
    more, searched = True, 0
    while True:
        received = connection.unread
        start = _STATUS_LINE.search(received, 0, _STATUS_LINE_WITHIN)
        if start is None and (not more or len(received) >= _STATUS_LINE_WITHIN):
            return _missing_head(received)
        # Only a new blank line can complete the head.
        fresh = received[max(searched - 2, 0) :]
        ended = b"\n\r\n" in fresh or b"\n\n" in fresh
        if start and ended and (head := final_head(received[start.start() :])):
            connection.unread = received[start.start() + head.end :]
            return head
        if not more:
            raise FetchError("disconnect", "the reply ended in its head")
        if len(received) > MAX_HEAD_BYTES:
            message = f"the response head is longer than {MAX_HEAD_BYTES} bytes"
            raise FetchError("malformed", message, lasting=True)
        searched = len(received)
        more = await connection.fill()


def _missing_head(received: bytes) -> Head:
    """A page with no head at all is HTTP/0.9. Anything else is not HTTP."""
    if not received:
        raise FetchError("disconnect", "the server closed the connection without a reply")
    if not _BARE_PAGE.match(received):
        raise FetchError("malformed", "the reply is not HTTP", lasting=True)
    return Head(b"HTTP/0.9 200 OK\r\n\r\n", "HTTP/0.9", 200, {}, 0)


def _body(connection: _Connection, headers: Headers) -> AsyncIterator[bytes]:
    if b"chunked" in b",".join(headers.get(b"transfer-encoding", ())).lower():
        return _chunks(connection)
    lengths = {text.strip() for text in b",".join(headers.get(b"content-length", ())).split(b",")}
    length = lengths.pop()
    believable = not lengths and length.isdigit() and len(length) < 19
    return connection.pieces(int(length) if believable else None)


async def _chunks(connection: _Connection) -> AsyncIterator[bytes]:
    """Join chunks. From where they stop making sense, the rest is taken as it is."""
    started = False
    while True:
        line = _CHUNK_SIZE.match(connection.unread)
        if line is None:
            unread = connection.unread
            if len(unread) < _MAX_CHUNK_LINE and b"\n" not in unread[2:]:
                if await connection.fill():
                    continue
                if started:
                    raise EOFError
            async for piece in connection.pieces(None):
                yield piece
            return
        started, size = True, int(line[1], 16)
        if size == 0:
            return
        connection.unread = connection.unread[line.end() :]
        async for piece in connection.pieces(size):
            yield piece
