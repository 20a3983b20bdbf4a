"""What passes between the crawler and a decoder, as length-prefixed MessagePack."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, msgpack

PREFIX_BYTES = 4


class Job(Struct, kw_only=True):
    kind: str
    format: str
    path: str
    #: The longer side of the thumbnail, or 0 for none.
    thumbnail_size: int = 256
    #: An image that is narrower or lower is unwanted.
    least_size: tuple[int, int] = (0, 0)
    #: For HLS: each track's files, to be played one after another and joined at `path`.
    tracks: list[list[str]] = []


class Description(Struct, kw_only=True):
    #: The item's fields, as far as they could be read.
    fields: dict[str, Any] = {}
    #: A JPEG.
    thumbnail: bytes = b""
    links: list[str] = []
    #: Why fields are missing.
    error: str | None = None
    #: Why the file is not worth keeping.
    unwanted: str | None = None


def framed(message: Job | Description) -> bytes:
    data = msgpack.encode(message)
    return len(data).to_bytes(PREFIX_BYTES) + data
