"""The link graph with its anchor text: a line of JSON for each page, compressed in blocks."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct, json

from webcrawl.storage.damage import DamageError
from webcrawl.storage.itemlog import ROTATE_AT, committed_parts
from webcrawl.storage.outputs import Outputs

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

#: Large enough to hold several pages of a site, whose shared menu then costs next to nothing.
_BLOCK_SIZE = 1 << 20
_READ_SIZE = 1 << 14
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class PageLinks(NamedTuple):
    url: str
    #: Each distinct target with its anchor text, which may be empty.
    links: list[tuple[str, str]]


class _Line(Struct, gc=False):
    url: str
    links: list[str]
    anchors: list[str]


_encode_into = json.Encoder().encode_into
_decode_lines = json.Decoder(_Line).decode_lines


class LinkLog:
    def __init__(self, outputs: Outputs) -> None:
        self._series = outputs.series("links", ROTATE_AT)
        self._block = bytearray()
        self._compressor = zstd.ZstdCompressor(options=_OPTIONS)

    def append(self, url: str, links: list[str], anchors: list[str]) -> None:
        """`anchors` holds the text of each of `links`."""
        _encode_into(_Line(url, links, anchors), self._block, -1)
        self._block += b"\n"
        if len(self._block) >= _BLOCK_SIZE:
            self.flush()

    def flush(self) -> None:
        """Call before each commit, so that a committed length is always the end of a block."""
        if self._block:
            self._series.append(
                self._compressor.compress(self._block, self._compressor.FLUSH_FRAME)
            )
            self._block = bytearray()


def iter_links(
    folder: Path, lengths: Mapping[str, int], after: Mapping[str, int] | None = None
) -> Iterator[PageLinks]:
    """The pages between two sets of committed lengths. A revisited page can come again."""
    for file, length in committed_parts(folder, "links", lengths, after):
        try:
            while file.tell() < length:
                yield from read_block(file, length)
        except ValueError as error:
            raise DamageError(folder, f"{file.name} is damaged: {error}") from None


def read_block(file: BinaryIO, end: int) -> list[PageLinks]:
    """Read the block that starts here, and stop at its end. Raises ValueError if it is damaged."""
    frame, pieces = zstd.ZstdDecompressor(), []
    while not frame.eof:
        if not (data := file.read(min(_READ_SIZE, end - file.tell()))):
            raise ValueError("its last block is incomplete")
        try:
            pieces.append(frame.decompress(data))
        except zstd.ZstdError as error:
            raise ValueError(error) from None
    file.seek(-len(frame.unused_data), 1)
    return [
        PageLinks(line.url, list(zip(line.links, line.anchors, strict=True)))
        for line in _decode_lines(b"".join(pieces))
    ]
