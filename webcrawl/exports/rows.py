"""What a table is made of: items or links, as of one moment, to be read as often as needed."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import msgspec

from webcrawl.errors import UserError
from webcrawl.reading import Crawl
from webcrawl.reading.catalogue import short_hash
from webcrawl.reading.sources import Line, bytes_between, iter_lines
from webcrawl.seeds.typed_urls import shown
from webcrawl.storage.links import PageLinks, iter_links
from webcrawl.terminal.progress import Progress

Row = dict[str, Any]

_STEP = 1000
_FIELDS_NAMED = 50
_encode = msgspec.json.Encoder().encode


class Rows:
    """A source of rows. Each pass over them is reported as a `stage` of the progress."""

    #: The columns of a table that has no rows.
    columns: Sequence[str] = ("url",)

    def read(self, stage: str) -> Iterator[Row]:
        raise NotImplementedError

    def json_lines(self, stage: str) -> Iterator[bytes]:
        return (_encode(row) + b"\n" for row in self.read(stage))


class Items(Rows):
    def __init__(self, crawl: Crawl, latest: bool, progress: Progress) -> None:
        self._crawl, self._progress = crawl, progress
        self._snapshot = crawl.catalogue.refresh() if latest else None
        self._until = self._snapshot.cursor if self._snapshot else crawl.cursor()

    def read(self, stage: str) -> Iterator[Row]:
        return (line.item().fields for line in self._lines(stage))

    def json_lines(self, stage: str) -> Iterator[bytes]:
        return (line.checked() for line in self._lines(stage))

    def _lines(self, stage: str) -> Iterator[Line]:
        if self._snapshot:
            lines = self._crawl.catalogue.latest_lines({}, self._snapshot)
        else:
            lines = iter_lines(self._crawl.sources, {}, self._until)
        done, size = 0, bytes_between({}, self._until, "items")
        for number, line in enumerate(lines):
            if number % _STEP == 0:
                self._progress(stage, done, size)
            done += len(line.data)
            yield line


class Links(Rows):
    """The edges of the graph. A page that was read several times gives its last links."""

    columns = ("source", "target", "anchor")

    def __init__(self, crawl: Crawl, progress: Progress) -> None:
        self._crawl, self._progress, self._until = crawl, progress, crawl.cursor()
        # SQLite spills to a temporary file, so a page costs one byte of memory.
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE last(url INTEGER PRIMARY KEY, number INTEGER)")
            pages = self._pages("Reading links", 0)
            rows = ((short_hash(page.url), number) for number, page in pages)
            self._is_last = bytearray(
                database.executemany("REPLACE INTO last VALUES (?, ?)", rows).rowcount
            )
            for (number,) in database.execute("SELECT number FROM last"):
                self._is_last[number] = True

    def read(self, stage: str) -> Iterator[Row]:
        for number, page in self._pages(stage, len(self._is_last)):
            if self._is_last[number]:
                for target, anchor in page.links:
                    yield {"source": page.url, "target": target, "anchor": anchor}

    def _pages(self, stage: str, size: int) -> Iterator[tuple[int, PageLinks]]:
        logs = (iter_links(each.path, each.lengths(self._until)) for each in self._crawl.sources)
        for number, page in enumerate(chain.from_iterable(logs)):
            if number % _STEP == 0:
                self._progress(stage, number, size)
            yield number, page


class SomeFields(Rows):
    def __init__(self, rows: Rows, fields: Sequence[str]) -> None:
        self._rows, self.columns = rows, list(dict.fromkeys(fields))
        missing, known = set(fields), dict[str, None]()
        for row in rows.read("Checking fields"):
            missing -= row.keys()
            if not missing:
                return
            if len(known) < _FIELDS_NAMED:
                known |= dict.fromkeys(row)
        if known:
            names = ", ".join(list(known)[:_FIELDS_NAMED])
            raise UserError(f"Nothing has the field {shown(min(missing))}. There are: {names}")

    def read(self, stage: str) -> Iterator[Row]:
        return ({name: row.get(name) for name in self.columns} for row in self._rows.read(stage))
