"""Finds the archived answer to a request, through an index on disk beside each archive."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.outputs import sizes_on_disk
from webcrawl.storage.warc import ArchivedResponse, iter_responses, read_exchange
from webcrawl.storage.warc_http import request_key
from webcrawl.urls import canonical

#: Another process may be indexing a large archive.
_LOCK_SECONDS = 24 * 3600
_BATCH = 500
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, length INT);
    CREATE TABLE IF NOT EXISTS captures (
        key BLOB, file TEXT, offset INT, length INT, status INT, date REAL,
        page TEXT,  -- the URL, if this is a GET that succeeded
        PRIMARY KEY (key, file, offset)
    ) WITHOUT ROWID;
"""


class Capture(NamedTuple):
    exchange: Exchange
    folder: Path
    position: WarcPosition


def _key(method: str, url: str, body: bytes) -> bytes:
    # A crawl fetches one spelling of a URL, and a replay may come upon another first.
    return request_key(method, canonical(url) if method == "GET" and not body else url, body)


def _row(found: ArchivedResponse) -> tuple[object, ...]:
    is_get = found.key == request_key("GET", found.url, b"")
    key = _key("GET", found.url, b"") if is_get else found.key
    is_page = is_get and found.status in (200, 304) and not found.url.endswith("/robots.txt")
    return key, *found.position, found.status, found.date, found.url if is_page else None


def _unindexed(index: sqlite3.Connection, folder: Path, lengths: dict[str, int]) -> dict[str, int]:
    done = dict(index.execute("SELECT name, length FROM files"))
    return {f: n for f, n in lengths.items() if n > done.get(f, 0) and (folder / f).is_file()}


def _open_index(path: Path, folder: Path, lengths: dict[str, int]) -> sqlite3.Connection:
    """Bring the index up to the committed `lengths`."""
    # The shell opens it in one thread, and reads it in another.
    index = sqlite3.connect(path, timeout=_LOCK_SECONDS, check_same_thread=False)
    try:
        index.executescript(_SCHEMA)
        if _unindexed(index, folder, lengths):
            with index:
                index.execute("BEGIN IMMEDIATE")
                grown = _unindexed(index, folder, lengths)  # another process may have done them
                rows = map(_row, iter_responses(folder, grown))
                index.executemany("INSERT OR IGNORE INTO captures VALUES (?,?,?,?,?,?,?)", rows)
                index.executemany("REPLACE INTO files VALUES (?, ?)", grown.items())
    except BaseException:
        index.close()
        raise
    return index


def archived_lengths(folder: Path) -> dict[str, int]:
    """The committed length of each of a crawl's WARC files. Raises UserError if it has none."""
    source = CrawlFolder.existing(folder)
    if not source.is_claimed():
        for writer in sizes_on_disk(folder).keys() - source.statuses().keys():
            raise DamageError(folder, f"{folder}/status/{writer}.json is missing or damaged")
    lengths = {name: n for name, n in source.lengths().items() if n and name.startswith("warc/")}
    if not any((folder / name).is_file() for name in lengths):
        raise UserError(f"{folder} has no WARC files to replay")
    return lengths


class Captures:
    """What these crawl folders had committed when this was made."""

    def __init__(self, folders: Iterable[Path], fallback: Path) -> None:
        """The index of a folder that cannot be written to goes in `fallback`."""
        self._indexes: dict[Path, sqlite3.Connection] = {}
        for folder in folders:
            lengths = archived_lengths(folder)
            try:
                index = _open_index(folder / "replay.sqlite", folder, lengths)
            except (OSError, sqlite3.Error):
                path = fallback / f"replay-{xxh3_64_hexdigest(bytes(folder))}.sqlite"
                try:
                    index = _open_index(path, folder, lengths)
                except (OSError, sqlite3.Error) as error:
                    raise UserError(f"Cannot index the archive of {folder}: {error}") from None
            self._indexes[folder] = index

    def find(self, method: str, url: str, body: bytes, max_body: int | None) -> Capture | None:
        """The latest capture that is whole and good, or failing that the nearest thing to one."""
        query = "SELECT status < 400, date, file, offset, length FROM captures WHERE key = ?"
        key = (_key(method, url, body),)
        found = [
            (row, folder)
            for folder, index in self._indexes.items()
            for row in index.execute(query, key).fetchall()
        ]
        second_best: Capture | None = None
        damage: UserError | None = None
        for (_, _, file, offset, length), folder in sorted(found, reverse=True):
            position = WarcPosition(file, offset, length)
            try:
                exchange = read_exchange(folder, position, max_body)
            except UserError as error:
                damage = error if (folder / file).exists() else damage
                continue
            capture = Capture(exchange, folder, position)
            is_whole = not exchange.truncated or len(exchange.body) == max_body
            if is_whole and exchange.status < 400 and exchange.status not in (206, 304):
                return capture
            second_best = second_best or capture
        if damage and not second_best:
            raise damage
        return second_best

    def pages(self) -> Iterator[list[str]]:
        """Batches of the URLs that were fetched with success, in which some may repeat."""
        # A query left open between batches would lock out whoever extends the index.
        query = "SELECT key, page FROM captures WHERE key > ? AND page NOTNULL ORDER BY key LIMIT ?"
        for index in self._indexes.values():
            after = b""
            while rows := index.execute(query, (after, _BATCH)).fetchall():
                after = rows[-1][0]
                yield [url for _, url in rows]

    def close(self) -> None:
        for index in self._indexes.values():
            index.close()
