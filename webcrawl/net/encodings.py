"""Undo a response's Content-Encoding, in bounded memory."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import deflate
from isal import igzip_lib

from webcrawl.exchange import Exchange

ACCEPT_ENCODING = b"gzip, deflate, br, zstd"
#: Codings undone on one body, as each may cost `limit` bytes of work.
MAX_CODINGS = 5

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
#: Input is fed in steps, so that a body of many tiny members is not copied once for each.
_STEP = 1 << 15
_TEXT_BYTES = bytes([9, 10, 12, 13, *range(32, 256)])


class _UncleanEndError(Exception):
    """The stream and the body did not end together. `failed_at` is where a failing step began."""

    def __init__(self, failed_at: int | None = None) -> None:
        self.failed_at = failed_at


def decode_body(exchange: Exchange, limit: int) -> tuple[bytes, bool]:
    return decode_content(exchange.body, exchange.headers.get(b"content-encoding", ()), limit)


def decode_content(
    body: bytes, content_encodings: Sequence[bytes], limit: int
) -> tuple[bytes, bool]:
    """The decoded body, at most `limit` bytes of it, and whether it was cut there.

    A damaged or unfinished stream gives what can be read. A label that is unknown, or plainly
    wrong, is passed over.
    """
    labels = b",".join(content_encodings).lower().split(b",")
    decoders = [decoder for label in labels if (decoder := _DECODERS.get(label.strip()))]
    cut = False
    for decoder in reversed(decoders[-MAX_CODINGS:]):
        body = _decode(decoder, body, limit + 1)
        cut = cut or len(body) > limit
    return body[:limit], cut or len(body) > limit


def _decode(decoder: _Decoder, body: bytes, room: int) -> bytes:
    pieces: list[bytes] = []
    try:
        pieces.extend(decoder(body, room, len(body)))
    except _UncleanEndError as end:
        # Brotli and raw deflate have no signature, and text can pass for the start of either.
        if not body[:1024].translate(None, _TEXT_BYTES):
            return body
        if end.failed_at is not None:
            # A step that fails gives no output, so take that one again a byte at a time.
            pieces.clear()
            with suppress(_UncleanEndError):
                pieces.extend(decoder(body, room, end.failed_at))
            if not any(pieces):
                return body
    return b"".join(pieces)


def _step(body: bytes, position: int, careful_from: int) -> bytes:
    return body[position : position + (_STEP if position < careful_from else 1)]


def _members(
    new: Callable[[], Any], error: Any, magic: bytes, body: bytes, room: int, careful_from: int
) -> Iterator[bytes]:
    """Decode one stream, and then any others that follow it and start with `magic`."""
    decoder, position = new(), 0
    while position < len(body):
        fed = _step(body, position, careful_from)
        try:
            piece = decoder.decompress(fed, room)
        except error:
            raise _UncleanEndError(position) from None
        yield piece
        room -= len(piece)
        position += len(fed)
        if decoder.eof:
            position -= len(decoder.unused_data)
        if room <= 0 or (decoder.eof and position == len(body)):
            return
        if decoder.eof:
            if not (magic and body.startswith(magic, position)):
                break
            decoder = new()
    raise _UncleanEndError


def _gzip(body: bytes, room: int, careful_from: int) -> Iterator[bytes]:
    if not body.startswith(_GZIP_MAGIC):
        return iter([body])
    if (whole := _one_sound_member(body, room)) is not None:
        return iter([whole])
    return _members(_gzip_member, igzip_lib.IsalError, _GZIP_MAGIC, body, room, careful_from)


def _one_sound_member(body: bytes, room: int) -> bytes | None:
    """The usual case, which libdeflate decodes in half the time. It reads only the first member."""
    size = int.from_bytes(body[-4:], "little")
    if 0 < size < room:
        with suppress(deflate.DeflateError, ValueError):
            whole = bytes(deflate.gzip_decompress(body, size))
            if deflate.crc32(whole).to_bytes(4, "little") == body[-8:-4]:
                return whole
    return None


def _gzip_member() -> igzip_lib.IgzipDecompressor:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _deflate(body: bytes, room: int, careful_from: int) -> Iterator[bytes]:
    if body.startswith(_GZIP_MAGIC):
        return _gzip(body, room, careful_from)
    wrapped = len(body) > 1 and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    bits = zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS
    return _members(lambda: zlib.decompressobj(bits), zlib.error, b"", body, room, careful_from)


def _zstd(body: bytes, room: int, careful_from: int) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    if not body.startswith(_ZSTD_MAGIC):
        return iter([body])
    return _members(zstd.ZstdDecompressor, zstd.ZstdError, _ZSTD_MAGIC, body, room, careful_from)


def _brotli(body: bytes, room: int, careful_from: int) -> Iterator[bytes]:
    import brotli  # type: ignore[import-untyped]

    decoder, position = brotli.Decompressor(), 0
    while position < len(body):
        fed = _step(body, position, careful_from)
        start, position = position, position + len(fed)
        try:
            while room > 0 and (piece := decoder.process(fed, output_buffer_limit=1 << 16)):
                yield piece
                room -= len(piece)
                fed = b""
        except brotli.error:
            raise _UncleanEndError(start) from None
        if room <= 0 or (decoder.is_finished() and position == len(body)):
            return
        if decoder.is_finished():
            break
    raise _UncleanEndError


_Decoder = Callable[[bytes, int, int], Iterator[bytes]]
_DECODERS: dict[bytes, _Decoder] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
