"""What to ask a server, and how that is written on the wire."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from webcrawl.exchange import Headers
from webcrawl.lru import MB, memoized
from webcrawl.net.errors import FetchError
from webcrawl.net.heads import Head

TAKE = 0


class Sink(Protocol):
    """May take a body over. It is then free of `max_bytes`, and times out only if it stalls."""

    def inspect(self, start: bytes, read_head: Callable[[], Head]) -> int:
        """TAKE, or the size at which to be shown the body's start again."""

    def write(self, chunk: bytes) -> str | None:
        """None to go on, or else why the body is truncated."""


@dataclass(slots=True)
class Call:
    url: str
    method: str = "GET"
    #: Whole "Name: value" lines. Only Host and Content-Length are added to them.
    headers: Sequence[bytes] = ()
    body: bytes = b""
    #: Without a proxy, these IP addresses are dialled in turn, and no others.
    addresses: Sequence[str] = ()
    #: An http, https or socks URL. The proxy looks up the origin's name.
    proxy: str | None = None
    #: The value of a Proxy-Authorization header.
    proxy_authorization: bytes | None = None
    #: Seconds for everything, from connecting to the body's last byte.
    timeout: float = 60.0
    max_bytes: int = 1 << 30
    bind_address: str | None = None
    #: Read the response as a browser would, on a connection of its own. For a second try,
    #: after a "malformed" failure.
    lenient: bool = False
    #: Either callback stops the download by returning true.
    on_head: Callable[[int, Headers], bool] | None = None
    on_data: Callable[[bytes], bool] | None = None
    sink: Sink | None = None
    #: Past `spill_at` bytes, a body waits in the file that this names. See `Exchange.load`.
    spill_to: Callable[[], Path] | None = None
    spill_at: int = 0


_URL = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]+)([^#]*)", re.IGNORECASE)
_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^\x00-\x20\x7f:\[\]\\]+)(?::([0-9]{0,5}))?")
_UNSENDABLE = re.compile(r"[^!-~]+")
_TOKEN = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n\0", b"   ")
#: Framing is the client's business, and a proxy's password is not the origin's.
_WITHHELD = {b"content-length", b"transfer-encoding", b"proxy-authorization"}
_NOT_IN_HTTP2 = (b"connection:", b"keep-alive:", b"proxy-connection:", b"upgrade:")
_METHODS_WITH_BODY = {"POST", "PUT", "PATCH"}


class WireRequest:
    """A call in the form that is sent. Nothing in it can end a line early."""

    __slots__ = ("has_body", "lines", "method", "origin", "target")

    def __init__(self, call: Call) -> None:
        parts = _URL.match(call.url)
        if parts is None:
            raise FetchError("refused", f"not an http or https URL: {call.url!r}", lasting=True)
        scheme, authority, target = parts.groups()
        self.origin, host_line = _origin((scheme, authority))
        if not target.startswith("/"):
            target = "/" + target
        self.target = _UNSENDABLE.sub(lambda run: quote(run[0], errors="replace"), target).encode()
        self.method = call.method.encode()
        if call.method != "GET" and not _TOKEN.fullmatch(self.method):
            raise FetchError("refused", f"not an HTTP method: {call.method!r}", lasting=True)
        self.has_body = bool(call.body) or call.method in _METHODS_WITH_BODY

        # In libcurl's order: Host first and Connection last.
        lines = self.lines = [host_line]
        connection = None
        for given in call.headers:
            name, line = _header(given)
            if name == b"host":
                lines[0] = line
            elif name == b"connection":
                connection = line
            elif name:
                lines.append(line)
        if self.has_body:
            lines.append(b"Content-Length: %d" % len(call.body))
        if connection:
            lines.append(connection)

    def head(self, http2: bool = False) -> bytes:
        """What is sent. HTTP/2's frames are written out in the manner of HTTP/1.1."""
        protocol, sent = b"HTTP/1.1", self.lines
        if http2:
            protocol = b"HTTP/2"
            sent = [line for line in sent if not line.lower().startswith(_NOT_IN_HTTP2)]
        lines = b"\r\n".join(sent)
        return b"%b %b %b\r\n%b\r\n\r\n" % (self.method, self.target, protocol, lines)


@memoized(2 * MB)
def _origin(written: tuple[str, str]) -> tuple[bytes, bytes]:
    """A scheme and an authority as a URL, and their Host line."""
    scheme, authority = written
    parts = _AUTHORITY.fullmatch(authority)
    if parts is None or not authority.isascii():
        raise FetchError("refused", f"not a host name in ASCII: {authority!r}", lasting=True)
    scheme = scheme.lower()
    host, port = parts.groups()
    if port and int(port) != (443 if scheme == "https" else 80):
        host = f"{host}:{port}"
    return f"{scheme}://{host}".encode(), f"Host: {host}".encode()


@memoized(MB)
def _header(line: bytes) -> tuple[bytes, bytes]:
    """A header's name in lower case, and its line. The name is empty if it must not be sent."""
    name, colon, value = line.partition(b":")
    if not colon or not _TOKEN.fullmatch(name) or name.lower() in _WITHHELD:
        return b"", b""
    return name.lower(), (name + b": " + value.translate(_BREAKS_TO_SPACES).strip()).rstrip()
