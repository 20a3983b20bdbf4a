"""Finds the damaged stretches of an output file, and puts filler in their place.

Filler is as long as what it replaces, so every other record keeps its offset: items, revisit
records, feeds, watches, Redis and users' own cursors all hold offsets.
"""

from __future__ import annotations

import struct
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from isal import isal_zlib

from webcrawl.display import timestamp
from webcrawl.storage.damage import keep_bytes
from webcrawl.storage.disk import sync_data
from webcrawl.storage.links import read_block

_READ_SIZE, _PIECE_SIZE = 1 << 14, 1 << 20
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
_SKIPPABLE_FRAME = struct.Struct("<II")
_STORED_BLOCK, _STORED_LIMIT = struct.Struct("<?HH"), 0xFFFF
#: The least that a filler record needs. Every real record is longer.
_LEAST_RECORD = 220


class Damage(msgspec.Struct):
    """What is to be taken out of one file."""

    size: int
    #: Stretches that have sound records after them.
    holes: list[tuple[int, int]]
    #: Where its last sound and committed record ends.
    end: int
    #: Whether committed bytes after `end` are damaged or missing.
    is_cut: bool

    @property
    def start(self) -> int | None:
        """Where the first committed byte was lost, if one was."""
        return self.holes[0][0] if self.holes else self.end if self.is_cut else None

    def covers(self, offset: int) -> bool:
        return offset >= self.end or any(start <= offset < end for start, end in self.holes)

    def length_after(self, name: str) -> int:
        """A WARC file that is cut ends in filler, as readers expect a record after a response."""
        closed = self.is_cut and self.end and name.startswith("warc/")
        return self.end + (_LEAST_RECORD if closed else 0)


def inspect(path: Path, length: int, on_item: Callable[[object], None]) -> Damage:
    """Test each record of the first `length` bytes."""
    if not path.exists():
        return Damage(0, [], 0, length > 0)
    size, kind = path.stat().st_size, path.parent.name
    limit, end = min(size, length), 0
    holes: list[tuple[int, int]] = []
    with path.open("rb") as file:
        if kind == "items":
            records = _sound_lines(file, limit, on_item)
        elif kind == "warc":
            records = _sound_frames(file, limit, _read_member, _GZIP_MAGIC, _LEAST_RECORD)
        else:
            records = _sound_frames(file, limit, read_block, _ZSTD_MAGIC, _SKIPPABLE_FRAME.size)
        for start, record_end in records:
            if start > end:
                holes.append((end, start))
            end = record_end
    return Damage(size, holes, end, end < length)


def _sound_lines(
    file: BinaryIO, limit: int, on_item: Callable[[object], None]
) -> Iterator[tuple[int, int]]:
    while (start := file.tell()) < limit:
        line = bytearray()
        # A run of zeros may be of any length, and is no part of a line.
        while piece := file.readline(min(_PIECE_SIZE, limit - file.tell())):
            line += piece
            if piece.endswith(b"\n") or b"\0" in piece:
                break
        try:
            item = msgspec.json.decode(line)
        except (msgspec.ValidationError, RecursionError):  # sound, but past what Python holds
            item = None
        except ValueError:
            continue
        if line.endswith(b"\n"):
            on_item(item)
            yield start, file.tell()


def _sound_frames(
    file: BinaryIO, limit: int, read: Callable[[BinaryIO, int], object], magic: bytes, least: int
) -> Iterator[tuple[int, int]]:
    """After damage, the next record is sought by its `magic`, `least` bytes on."""
    start, step = 0, least
    while start < limit:
        file.seek(start)
        try:
            read(file, limit)
        except ValueError:
            start, step = _find(file, magic, start + step, limit), 1
        else:
            yield start, (start := file.tell())
            step = least


def _find(file: BinaryIO, magic: bytes, start: int, limit: int) -> int:
    while start < limit:
        file.seek(start)
        if (found := file.read(_READ_SIZE + len(magic)).find(magic)) >= 0:
            return start + found
        start += _READ_SIZE
    return limit


def _read_member(file: BinaryIO, limit: int) -> None:
    """Read to the end of a gzip member, whose checksum is tested there."""
    member, opening = isal_zlib.decompressobj(31), b""
    try:
        while not member.eof:
            if not (data := file.read(min(_READ_SIZE, limit - file.tell()))):
                raise ValueError("it is cut short")
            opening = (opening + member.decompress(data)[:5])[:5]
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(error) from None
    if opening != b"WARC/":
        raise ValueError("it is a payload, and not a record")
    file.seek(-len(member.unused_data), 1)


def mend(folder: Path, name: str, damage: Damage, aside: Path) -> None:
    """Copy the damage to `aside`, and then overwrite it. It can be done again after a kill."""
    path, length = folder / name, damage.length_after(name)
    for start, end in (*damage.holes, (damage.end, damage.size)):
        keep_bytes(path, start, end, aside)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        for start, end in (*damage.holes, (damage.end, length)):
            if start < end:
                file.seek(start)
                file.writelines(_FILLERS[path.parent.name](end - start))
        file.truncate(length)
        sync_data(file.fileno())


def _spaces(size: int) -> Iterator[bytes]:
    """They become the start of the next line, where JSON allows them."""
    for done in range(0, size, _PIECE_SIZE):
        yield b" " * min(_PIECE_SIZE, size - done)


def _skippable_frame(size: int) -> Iterator[bytes]:
    """RFC 8878, 3.1.2."""
    yield _SKIPPABLE_FRAME.pack(0x184D2A50, size - _SKIPPABLE_FRAME.size)
    yield from _spaces(size - _SKIPPABLE_FRAME.size)


def _metadata_record(size: int) -> Iterator[bytes]:
    """A gzip member of blocks that are not deflated, since only their size can be foretold."""
    header, room = _GZIP_MAGIC + b"\0\0\0\0\0\0\xff", size - 18
    blocks = -(-room // (_STORED_BLOCK.size + _STORED_LIMIT))
    left = total = room - blocks * _STORED_BLOCK.size
    fields = (
        f"WARC/1.1\r\nWARC-Type: metadata\r\nWARC-Record-ID: <{uuid.uuid4().urn}>\r\n"
        f"WARC-Date: {timestamp(time.time())}\r\nContent-Length: "
    )
    length = total - len(fields) - len("123456789012\r\n\r\n\r\n\r\n")
    # The blank line lets it stand in for the request that follows a response.
    text, checksum = f"{fields}{length:12}\r\n\r\nset aside\r\n\r\n".encode(), 0
    yield header
    for remaining in range(blocks, 0, -1):
        count = left // remaining
        data = text.ljust(count) if remaining > 1 else text.ljust(count - 4) + b"\r\n\r\n"
        text, left, checksum = b"", left - count, isal_zlib.crc32(data, checksum)
        yield _STORED_BLOCK.pack(remaining == 1, count, count ^ 0xFFFF) + data
    yield struct.pack("<II", checksum, total & 0xFFFFFFFF)


_FILLERS = {"items": _spaces, "links": _skippable_frame, "warc": _metadata_record}
