"""Building WARC 1.1 records, each as one gzip member."""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import file_digest, sha256
from io import BufferedReader
from itertools import chain, count
from typing import BinaryIO
from urllib.parse import urlsplit

from isal import isal_zlib

from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.storage import warc_http
from webcrawl.storage.disk import read_pieces
from webcrawl.urls import canonical

METHOD_FIELD = "Webcrawl-Request-Method"
BODY_DIGEST_FIELD = "Webcrawl-Request-Body-Digest"
ORIGINAL_FIELD = "Webcrawl-Refers-To-Position"
IDENTICAL_PAYLOAD = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"
NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
#: The payload differed from the original's, but only in timestamps, tokens or adverts.
SAME_CONTENT = "urn:webcrawl:revisit:same-content"
RENDERED_TYPE = "text/html; charset=utf-8"
#: The values of WARC-Protocol. HTTP/1 needs none, as the head tells it.
PROTOCOLS = {"HTTP/2": "h2", "HTTP/2.0": "h2", "h2": "h2", "HTTP/3": "h3", "h3": "h3"}

_GZIP = 31
_LEVEL = 1
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_STORED_BLOCK = struct.Struct("<?HH")
_STORED_LIMIT = 0xFFFF
_GZIP_TRAILER = struct.Struct("<II")
_END = b"\r\n\r\n"
# gzip, zstd, JPEG, PNG, GIF, zip and WebM.
_COMPRESSED_STARTS = (
    b"\x1f\x8b",
    b"\x28\xb5\x2f\xfd",
    b"\xff\xd8\xff",
    b"\x89PNG",
    b"GIF8",
    b"PK\x03\x04",
    b"\x1a\x45\xdf\xa3",
)
_RECORD = (
    b"WARC/1.1\r\nWARC-Type: %b\r\nWARC-Record-ID: %b\r\n%b"
    b"WARC-Block-Digest: sha256:%b\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
)
_RESPONSE_TYPE = b"application/http; msgtype=response"


def payload_digest(exchange: Exchange) -> bytes:
    """SHA-256: as fast as SHA-1 on current processors, and no site can forge a duplicate."""
    if exchange.body_file is None:
        return sha256(exchange.body).digest()
    with exchange.body_file.open("rb") as file:
        return file_digest(file, "sha256").digest()


def record_ids() -> Iterator[bytes]:
    """Version 4 UUIDs that share 74 random bits and count in the rest."""
    random = os.urandom(10).hex()
    start = f"<urn:uuid:{random[:8]}-{random[8:12]}-4{random[12:15]}-a{random[15:18]}-"
    return map((start.encode() + b"%012x>").__mod__, count(int.from_bytes(os.urandom(5))))


def warc_date(seconds: float) -> bytes:
    whole, microseconds = divmod(round(seconds * 1e6), 1_000_000)
    return b"%b.%06dZ" % (_whole_seconds(whole), microseconds)


@lru_cache(maxsize=64)
def _whole_seconds(seconds: int) -> bytes:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)).encode()


def warcinfo(record_id: bytes, file_name: str | None, info: Mapping[str, str]) -> bytes:
    entries = {"format": "WARC File Format 1.1", **info}
    lines = (" ".join(f"{name}: {value}".split()) + "\r\n" for name, value in entries.items())
    block = "".join(lines).encode(errors="replace")
    fields = b"WARC-Date: %b\r\n" % warc_date(time.time())
    if file_name:
        fields += b"WARC-Filename: %b\r\n" % file_name.encode()
    return _small_record(b"warcinfo", record_id, fields, b"application/warc-fields", block)


def conversion(record_id: bytes, url: str, html: bytes, original_id: str | None) -> bytes:
    """A page as a browser has drawn it. `url` keeps its hash route."""
    target = warc_http.archived_url(url)
    fields = b"WARC-Date: %b\r\nWARC-Target-URI: %b\r\n" % (warc_date(time.time()), target)
    if original_id:
        fields += b"WARC-Refers-To: %b\r\n" % original_id.encode()
    return _small_record(b"conversion", record_id, fields, RENDERED_TYPE.encode(), html)


def rendering_request(url: str) -> tuple[str, str, bytes]:
    """A made-up method, URL and body, under whose `request_key` a conversion is found."""
    address, _, route = url.partition("#")
    return "RENDER", canonical(address), route.encode()


class Capture:
    """The records of one exchange: a response or a revisit, and the request."""

    __slots__ = ("_exchange", "_fields", "_head", "_id", "_request", "_request_id", "_shared")

    def __init__(self, exchange: Exchange, ids: Iterator[bytes]) -> None:
        self._exchange = exchange
        self._id, self._request_id = next(ids), next(ids)
        self._head = warc_http.archived_response_head(exchange)
        url = warc_http.archived_url(exchange.url)
        self._request = exchange.request_head or _plain_get(url)

        shared = b"WARC-Date: %b\r\nWARC-Target-URI: %b\r\n" % (warc_date(exchange.fetched_at), url)
        if exchange.address:
            shared += b"WARC-IP-Address: %b\r\n" % exchange.address.encode()
        if exchange.protocol in PROTOCOLS:
            shared += b"WARC-Protocol: %b\r\n" % PROTOCOLS[exchange.protocol].encode()
        self._shared = shared

        self._fields = b"%bWARC-Concurrent-To: %b\r\n" % (shared, self._request_id)
        if exchange.truncated:
            self._add("WARC-Truncated", exchange.truncated)
        if not self._request.startswith(b"GET "):
            self._add(METHOD_FIELD, self._request.split(None, 1)[0].decode("ascii", "replace"))
        if exchange.request_body:
            digest = warc_http.body_digest(exchange.request_body)
            self._add(BODY_DIGEST_FIELD, f"sha256:{digest.hex()}")

    def request(self) -> bytes:
        head = warc_http.archived_request_head(self._request, bool(self._exchange.request_body))
        fields = b"%bWARC-Concurrent-To: %b\r\n" % (self._shared, self._id)
        content_type = b"application/http; msgtype=request"
        return _small_record(b"request", self._request_id, fields, content_type, head)

    def response(self, digest: bytes) -> bytes:
        body = self._exchange.body
        block = sha256(self._head)
        block.update(body)
        record = b"".join((self._response_start(digest, block.hexdigest(), len(body)), body, _END))
        if self._is_compressed(body):
            return b"".join(_stored_stream([record]))
        return isal_zlib.compress(record, _LEVEL, _GZIP)

    def streamed_response(self, digest: bytes, body: BufferedReader) -> Iterator[bytes]:
        """Reads the body now for the block's digest, and again as the pieces are taken."""
        block = file_digest(body, lambda: sha256(self._head))
        start = self._response_start(digest, block.hexdigest(), size := body.tell())
        body.seek(0)
        is_compressed = self._is_compressed(body.read(16))
        body.seek(0)
        pieces = chain([start], _pieces(body, size), [_END])
        return _stored_stream(pieces) if is_compressed else _deflated_stream(pieces)

    def revisit(
        self, digest: bytes, original: WarcPosition, url: str, fetched_at: float, profile: str
    ) -> bytes:
        self._add("WARC-Profile", profile)
        self._add("WARC-Refers-To-Target-URI", warc_http.archived_url(url).decode())
        self._add("WARC-Refers-To-Date", warc_date(fetched_at).decode())
        self._add(ORIGINAL_FIELD, "{} {} {}".format(*original))
        self._add("WARC-Payload-Digest", f"sha256:{digest.hex()}")
        head = warc_http.without_framing(self._head) if profile == SAME_CONTENT else self._head
        return _small_record(b"revisit", self._id, self._fields, _RESPONSE_TYPE, head)

    def _add(self, name: str, value: str) -> None:
        self._fields += f"{name}: {value}\r\n".encode()

    def _response_start(self, digest: bytes, block_digest: str, size: int) -> bytes:
        fields = b"%bWARC-Payload-Digest: sha256:%b\r\n" % (self._fields, digest.hex().encode())
        length = len(self._head) + size
        values = (b"response", self._id, fields, block_digest.encode(), _RESPONSE_TYPE, length)
        return _RECORD % values + self._head

    def _is_compressed(self, body: bytes) -> bool:
        return (
            body.startswith(_COMPRESSED_STARTS)
            or self._exchange.header(b"content-encoding") in (b"br", b"deflate")
            or body.startswith(b"WEBP", 8)
            or body.startswith(b"ftyp", 4)
        )


def _plain_get(url: bytes) -> bytes:
    """For a download handler that does not show what it sent."""
    parts = urlsplit(url)
    target = (parts.path or b"/") + (b"?" + parts.query if parts.query else b"")
    return b"GET %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (target, parts.netloc)


def _small_record(
    kind: bytes, record_id: bytes, fields: bytes, content_type: bytes, block: bytes
) -> bytes:
    digest = sha256(block).hexdigest().encode()
    header = _RECORD % (kind, record_id, fields, digest, content_type, len(block))
    # For a mere head, setting up a higher level takes several times as long as compressing.
    return isal_zlib.compress(header + block + _END, _LEVEL if len(block) > 2048 else 0, _GZIP)


def _stored_stream(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A gzip member that is not deflated. isal has no such level: its 0 still searches."""
    yield _GZIP_HEADER
    checksum = size = 0
    for piece in pieces:
        checksum, size = isal_zlib.crc32(piece, checksum), size + len(piece)
        parts: list[bytes | memoryview] = []
        for start in range(0, len(piece), _STORED_LIMIT):
            block = memoryview(piece)[start : start + _STORED_LIMIT]
            parts += (_STORED_BLOCK.pack(False, len(block), len(block) ^ 0xFFFF), block)
        yield b"".join(parts)
    yield _STORED_BLOCK.pack(True, 0, 0xFFFF) + _GZIP_TRAILER.pack(checksum, size & 0xFFFFFFFF)


def _pieces(body: BinaryIO, size: int) -> Iterator[bytes]:
    yield from read_pieces(body, size)
    if body.tell() < size:
        raise OSError(f"{body.name} shrank while it was being archived")


def _deflated_stream(pieces: Iterator[bytes]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, _GZIP)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
