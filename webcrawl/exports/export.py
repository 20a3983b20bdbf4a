"""Chooses the format, and puts the file in place only when it is whole."""

from __future__ import annotations

import gzip
import io
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from webcrawl.errors import UserError, require
from webcrawl.exports import cdxj
from webcrawl.exports.rows import Items, Links, Rows, SomeFields
from webcrawl.exports.wacz import write_wacz
from webcrawl.reading import Crawl
from webcrawl.storage.disk import replacing
from webcrawl.storage.spreadsheet import Table, cell, cells
from webcrawl.terminal.progress import Progress

FORMATS = ("jsonl", "csv", "parquet", "cdxj", "wacz")
_ALIASES = {"jl": "jsonl", "ndjson": "jsonl", "jsonlines": "jsonl", "pq": "parquet"}
_BINARY = ("parquet", "wacz")
_CRAWL_DATA = ("aside", "crawl.json", "index", "items", "links", "lock", "state", "status", "warc")


def export(
    crawl: Crawl,
    output: str | Path | None,
    *,
    format: str | None = None,
    links: bool = False,
    latest: bool = False,
    fields: Sequence[str] = (),
    progress: Progress = lambda *_: None,
) -> int:
    """Write to a file, or with None to standard output. Gives the number of records."""
    path = None if output is None else Path(output).expanduser()
    format = _format(format, path)
    _check(crawl, path, format, is_table_asked=bool(links or latest or fields))
    with _opened(path) as file:
        try:
            if format == "wacz":
                return write_wacz(crawl, file, progress)
            if format == "cdxj":
                return _write_lines(cdxj.sorted_lines(_replayable(crawl), progress), file)
            rows: Rows = Links(crawl, progress) if links else Items(crawl, latest, progress)
        except sqlite3.OperationalError as error:
            raise UserError(f"Cannot sort in the temporary folder (TMPDIR): {error}") from error
        rows = SomeFields(rows, fields) if fields else rows
        if format == "parquet":
            from webcrawl.exports.parquet import write_parquet

            return write_parquet(rows, file)
        if format == "csv":
            return _write_csv(rows, file, path.parent if path and _is_plain(path) else None)
        return _write_lines(rows.json_lines("Writing"), file)


def _format(asked: str | None, path: Path | None) -> str:
    ending = path.name.lower().removesuffix(".gz").rpartition(".")[2] if path else "jsonl"
    name = (asked or ending).lower()
    if (name := _ALIASES.get(name, name)) in FORMATS:
        return name
    cause = f"There is no format {asked!r}" if asked else f"The name {path} shows no format"
    raise UserError(f"{cause}: end the name in, or give --format, one of {', '.join(FORMATS)}")


def _check(crawl: Crawl, path: Path | None, format: str, is_table_asked: bool) -> None:
    if format in ("cdxj", "wacz") and is_table_asked:
        raise UserError(f"--links, --latest and --fields do not apply to {format}")
    if format == "parquet":
        require("parquet", "pyarrow")
    if path is None:
        if format in _BINARY and sys.stdout.isatty():
            raise UserError(f"{format} is not text: name a file with -o")
        return
    if format in _BINARY and path.suffix.lower() == ".gz":
        raise UserError(f"{format} is compressed already: leave out .gz")
    if path.is_dir():
        raise UserError(f"{path} is a folder: name a file")
    for source in crawl.sources:
        if any(path.resolve().is_relative_to(source.path / name) for name in _CRAWL_DATA):
            raise UserError(f"{path} is among the crawl's own files: name another place")


def _replayable(crawl: Crawl) -> list[cdxj.Archive]:
    """Files that share a name can be told apart only by their paths."""
    return [
        archive if archive.name == archive.path.name else archive._replace(name=str(archive.path))
        for archive in cdxj.archives(crawl, crawl.cursor())
    ]


def _is_plain(path: Path) -> bool:
    """Not a pipe or a device."""
    return path.is_file() or not path.exists()


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_plain := _is_plain(path):
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
    tag = f"{os.getpid()}.part"
    with replacing(path.resolve(), tag=tag) if is_plain else path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile(path.name, "wb", 3, file) as packed:
                yield cast("BinaryIO", packed)
        else:
            yield file


def _write_lines(lines: Iterable[bytes], file: BinaryIO) -> int:
    return sum(1 for _ in map(file.write, lines))


def _write_csv(rows: Rows, file: BinaryIO, scratch: Path | None) -> int:
    with Table(scratch=scratch) as table:
        count = sum(1 for _ in map(table.add, map(cells, rows.read("Writing"))))
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        if count:
            table.write(text)
        else:
            text.write(",".join(map(cell, rows.columns)) + "\r\n")
        text.detach()
    return count
