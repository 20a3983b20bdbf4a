"""Where each item is in the logs, by URL, and which items have been replaced by later ones."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from webcrawl.reading.derived import Database
from webcrawl.reading.records import Item, kind_of
from webcrawl.reading.sources import Cursor, Line, Source, bytes_between, iter_lines
from webcrawl.urls import canonical

_BATCH = 50_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS items(
    id INTEGER PRIMARY KEY, key INTEGER, kind TEXT, fetched_at TEXT, replaced_by INTEGER,
    file TEXT, start INTEGER, length INTEGER
);
CREATE INDEX IF NOT EXISTS by_url ON items(key, fetched_at);
CREATE INDEX IF NOT EXISTS by_kind ON items(kind) WHERE replaced_by IS NULL;
CREATE INDEX IF NOT EXISTS replaced ON items(file, start) WHERE replaced_by IS NOT NULL;
"""


class _Head(msgspec.Struct, gc=False):
    url: Any = None
    kind: Any = None
    fetched_at: Any = None


_decode_head = msgspec.json.Decoder(_Head).decode


class Snapshot(NamedTuple):
    cursor: Cursor
    last_id: int
    #: Changes whenever the catalogue is rebuilt, which renumbers the items.
    edition: str


def short_hash(text: str) -> int:
    """63 bits, which SQLite can hold."""
    return xxh3_64_intdigest(text.encode()) >> 1


def url_key(url: str) -> int:
    return short_hash(canonical(url))


class Catalogue:
    """Only documents replace one another: a mining spider may give many items with one URL."""

    def __init__(self, sources: Sequence[Source], folder: Path) -> None:
        self._sources = {source.id: source for source in sources}
        self._database = Database(folder / "catalogue.sqlite", _SCHEMA)

    def refresh(self) -> Snapshot:
        """Take in what has been committed since the last call, by any process."""
        database, sources = self._database, self._sources.values()
        with database.lock():
            until = {file: n for source in sources for file, n in source.cursor().items()}
            done: dict[str, int] = database.note("cursor", {})
            repaired_at = max(source.committed().repaired_at for source in sources)
            is_current = database.note("repaired at", 0.0) == repaired_at
            # A folder is shorter than it was when it has been restored from a backup.
            is_current = is_current and not bytes_between(until, done, "items")
            if not (is_current and database.note("edition", None)):
                with database.transaction():
                    database.run("DELETE FROM items")
                    database.set_note("cursor", done := {})
                    database.set_note("repaired at", repaired_at)
                    database.set_note("edition", os.urandom(8).hex())
            while bytes_between(done, until, "items"):
                with database.transaction():
                    for line in islice(iter_lines(sources, done, until), _BATCH):
                        self._add(line)
                        done[line.file] = line.offset + len(line.data)
                    database.set_note("cursor", done)
            last_id = database.run("SELECT max(id) FROM items").fetchone()[0] or 0
            return Snapshot(until, last_id, database.note("edition", None))

    def _add(self, line: Line) -> None:
        try:
            head = _decode_head(line.data)
        except msgspec.ValidationError:
            head = _Head()
        except (ValueError, RecursionError) as error:
            raise line.damaged(error) from None
        run, kind = self._database.run, kind_of(head.kind, head.fetched_at)
        key = url_key(head.url) if head.url and isinstance(head.url, str) else None
        fetched_at, latest = "" if kind == "item" else head.fetched_at, None
        if kind != "item":
            latest = run(
                "SELECT id, fetched_at FROM items WHERE key = ? AND fetched_at > '' "
                "ORDER BY fetched_at DESC, id DESC LIMIT 1",
                key,
            ).fetchone()
        added = run(
            "INSERT INTO items VALUES (NULL, ?, ?, ?, NULL, ?, ?, ?)",
            *(key, kind, fetched_at, line.file, line.offset, len(line.data)),
        ).lastrowid
        if latest:
            # Another worker's log may bring an earlier visit later.
            newer, older = (added, latest[0]) if fetched_at >= latest[1] else (latest[0], added)
            run("UPDATE items SET replaced_by = ? WHERE id = ?", newer, older)

    def latest_lines(self, after: Cursor, snapshot: Snapshot) -> Iterator[Line]:
        file, replaced, upcoming = "", iter([(0,)]), None
        for line in iter_lines(self._sources.values(), after, snapshot.cursor):
            if line.file != file:
                file = line.file
                replaced = self._database.run(
                    "SELECT start FROM items WHERE file = ? AND start >= ? AND replaced_by <= ? "
                    "ORDER BY start",
                    *(file, line.offset, snapshot.last_id),
                )
                upcoming = next(replaced, None)
            if upcoming and upcoming[0] == line.offset:
                upcoming = next(replaced, None)
            else:
                yield line

    def of_url(self, url: str, limit: int) -> list[Item]:
        """The latest first."""
        clause = "key = ? ORDER BY fetched_at DESC, id DESC LIMIT ?"
        return [item for _, item in self._select(clause, url_key(url), limit)]

    def newest(self, kind: str, limit: int, offset: int) -> list[Item]:
        clause = "kind = ? AND replaced_by IS NULL ORDER BY id DESC LIMIT ? OFFSET ?"
        return [item for _, item in self._select(clause, kind, limit, offset)]

    def count(self, kind: str) -> int:
        statement = "SELECT count(*) FROM items WHERE kind = ? AND replaced_by IS NULL"
        return int(self._database.run(statement, kind).fetchone()[0])

    def by_id(self, item_id: int) -> Item | None:
        return next((item for _, item in self._select("id = ?", item_id)), None)

    def between(self, after_id: int, last_id: int) -> Iterator[tuple[int, Item]]:
        """The items with these ids that have not been replaced."""
        return self._select("id > ? AND id <= ? AND replaced_by IS NULL", after_id, last_id)

    def _select(self, clause: str, *values: object) -> Iterator[tuple[int, Item]]:
        statement = f"SELECT id, file, start, length FROM items WHERE {clause}"
        descriptors: dict[str, int] = {}
        with ExitStack() as stack:
            for item_id, file, start, length in self._database.run(statement, *values).fetchall():
                source_id, _, name = file.partition("/")
                source = self._sources[source_id]
                if file not in descriptors:
                    descriptors[file] = os.open(source.path / name, os.O_RDONLY)
                    stack.callback(os.close, descriptors[file])
                data = os.pread(descriptors[file], length, start)
                yield item_id, Line(source, file, start, data).item()
