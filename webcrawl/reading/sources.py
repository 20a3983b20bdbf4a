"""The folders of a crawl, and places in their logs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from webcrawl.reading.records import Item
from webcrawl.storage import itemlog
from webcrawl.storage.commits import last_statuses
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder, Status

#: A length for each file of each folder. It is plain JSON, and {} is the start of any crawl.
Cursor = Mapping[str, int]

_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


class Source:
    """One folder. Its id stays the same when the folder is moved."""

    def __init__(self, path: str | Path) -> None:
        self.folder, manifest = CrawlFolder.with_manifest(path)
        self.path = self.folder.path.resolve()
        self.created_at = manifest.created_at
        self.id = xxh3_64_hexdigest(f"{manifest.created_at!r} {manifest.node}".encode())[:12]

    def committed(self) -> Status:
        """The sum of its writers' last commits."""
        return Status.sum(last_statuses(self.folder).values())

    def cursor(self) -> dict[str, int]:
        return {f"{self.id}/{name}": length for name, length in self.committed().lengths.items()}

    def lengths(self, cursor: Cursor) -> dict[str, int]:
        """This folder's part of a cursor, by file name."""
        prefix = f"{self.id}/"
        return {k.removeprefix(prefix): n for k, n in cursor.items() if k.startswith(prefix)}


class Line(NamedTuple):
    """An item's bytes, and where they are."""

    source: Source
    #: As a cursor names it.
    file: str
    offset: int
    data: bytes

    def item(self) -> Item:
        try:
            fields = msgspec.json.decode(self.data)
        except (ValueError, RecursionError) as error:
            raise self.damaged(error) from None
        return Item(fields if isinstance(fields, dict) else {"value": fields}, self.source.path)

    def checked(self) -> bytes:
        """Its bytes, without a repair's filler. Raises if they are not JSON."""
        try:
            return bytes(_decode_raw(self.data)) + b"\n"
        except (ValueError, RecursionError) as error:
            raise self.damaged(error) from None

    def damaged(self, error: Exception) -> DamageError:
        path = self.source.path / self.file.partition("/")[2]
        return DamageError(self.source.path, f"{path} is damaged at byte {self.offset}: {error}")


def iter_lines(sources: Iterable[Source], after: Cursor, until: Cursor) -> Iterator[Line]:
    for source in sources:
        for name, length in itemlog.item_lengths(source.lengths(until)).items():
            file = f"{source.id}/{name}"
            offset = after.get(file, 0)
            for data in itemlog.iter_lines(source.path, {name: length}, {name: offset}):
                yield Line(source, file, offset, data)
                offset += len(data)


def bytes_between(after: Cursor, until: Cursor, kind: str) -> int:
    """How much the files of a kind, such as "items", have grown."""
    return sum(max(n - after.get(file, 0), 0) for file, n in until.items() if f"/{kind}/" in file)
