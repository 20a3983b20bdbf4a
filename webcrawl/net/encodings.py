"""Undo a response's Content-Encoding, in bounded memory."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from isal import igzip_lib

ACCEPT_ENCODING = b"gzip, deflate, br, zstd"
#: Codings undone on one body, as each may cost `limit` bytes of work.
MAX_CODINGS = 5

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
#: Input is fed in steps, so that a body of many tiny members is not copied once for each.
_STEP = 1 << 15
#: A decoder that fails drops the output of that call. Small steps lose little.
_SALVAGE_STEP = 256
#: Brotli and raw deflate have no signature, and plain text can pass for the start of either.
_TEXT_BYTES = bytes([9, 10, 12, 13, *range(32, 256)])


class _DamagedError(Exception):
    pass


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
    try:
        return b"".join(decoder(body, room, _STEP)) or _unless_text(body)
    except _DamagedError:
        pass
    pieces: list[bytes] = []
    try:
        for piece in decoder(body, room, _SALVAGE_STEP):
            pieces.append(piece)
    except _DamagedError:
        pass
    return body if _is_text(body) else b"".join(pieces) or body


def _is_text(body: bytes) -> bool:
    return not body[:1024].translate(None, _TEXT_BYTES)


def _unless_text(body: bytes) -> bytes:
    return body if len(body) > 2 and _is_text(body) else b""


def _members(
    new: Callable[[], Any], error: type[Exception], magic: bytes, body: bytes, room: int, step: int
) -> Iterator[bytes]:
    """Decode streams that follow one another, each starting with `magic`, if there is one."""
    view, decoder, position = memoryview(body), new(), 0
    while position < len(body) and room > 0:
        fed = view[position : position + step]
        try:
            piece = decoder.decompress(fed, room)
        except error as problem:
            raise _DamagedError from problem
        yield piece
        room -= len(piece)
        position += len(fed)
        if decoder.eof:
            position -= len(decoder.unused_data)
            if not (magic and body.startswith(magic, position)):
                return
            decoder = new()
    if room > 0 and not magic:
        raise _DamagedError


def _gzip(body: bytes, room: int, step: int) -> Iterator[bytes]:
    if not body.startswith(_GZIP_MAGIC):
        return iter([body])
    if step == _SALVAGE_STEP:
        return _salvage_gzip(body, room)
    error: Any = igzip_lib.IsalError  # its stub calls the class an instance
    return _members(_gzip_member, error, _GZIP_MAGIC, body, room, step)


def _gzip_member() -> igzip_lib.IgzipDecompressor:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _salvage_gzip(body: bytes, room: int) -> Iterator[bytes]:
    # The last eight bytes go in alone: a wrong checksum must not take the page's end with it.
    return _members(
        lambda: zlib.decompressobj(31), zlib.error, _GZIP_MAGIC, body[:-8], room, _SALVAGE_STEP
    )


def _deflate(body: bytes, room: int, step: int) -> Iterator[bytes]:
    if body.startswith(_GZIP_MAGIC):
        return _gzip(body, room, step)
    wrapped = len(body) > 1 and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    bits = zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS
    return _members(lambda: zlib.decompressobj(bits), zlib.error, b"", body, room, step)


def _zstd(body: bytes, room: int, step: int) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    if not body.startswith(_ZSTD_MAGIC):
        return iter([body])
    return _members(zstd.ZstdDecompressor, zstd.ZstdError, _ZSTD_MAGIC, body, room, step)


def _brotli(body: bytes, room: int, step: int) -> Iterator[bytes]:
    import brotli  # type: ignore[import-untyped]

    decoder = brotli.Decompressor()
    for position in range(0, len(body), step):
        fed = body[position : position + step]
        try:
            while room > 0 and (
                piece := decoder.process(fed, output_buffer_limit=min(room, 1 << 18))
            ):
                yield piece
                room -= len(piece)
                fed = b""
        except brotli.error as problem:
            raise _DamagedError from problem
        if room <= 0 or decoder.is_finished():
            return
    raise _DamagedError


_Decoder = Callable[[bytes, int, int], Iterator[bytes]]
_DECODERS: dict[bytes, _Decoder] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
