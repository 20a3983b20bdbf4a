"""Files that are made from a crawl's logs, and can be deleted and made again."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from webcrawl.errors import UserError
from webcrawl.reading.sources import Source

#: Raise it when the catalogue, the search index or the analysis of text changes.
_VERSION = 2


def derived_folder(sources: Sequence[Source]) -> Path:
    """Inside the first folder that can be written to, or else in the user's cache.

    Where there is no such cache either, it lasts only as long as this process.
    """
    name = xxh3_64_hexdigest(repr([_VERSION, *(source.id for source in sources)]).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "webcrawl"
    for parent in [*(source.path / "index" for source in sources), cache]:
        try:
            parent.mkdir(0o700 if parent is cache else 0o777, parents=True, exist_ok=True)
            (parent / name).mkdir(exist_ok=True)
        except OSError:
            continue
        if is_writable(parent / name):
            return parent / name
    scratch = tempfile.mkdtemp(prefix="webcrawl-index-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return Path(scratch)


def is_writable(folder: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (folder, *folder.glob("*.sqlite")))


class Database:
    """SQLite for many readers and one writer at a time, in any threads and processes."""

    def __init__(self, path: Path, schema: str) -> None:
        self._path = path
        self._local = threading.local()
        ready = path.with_suffix(".ready")
        if not (ready.exists() and path.exists()):
            with self.lock():
                self._connection.executescript(
                    "PRAGMA journal_mode=WAL;"
                    f"CREATE TABLE IF NOT EXISTS notes(name TEXT PRIMARY KEY, value); {schema}"
                )
                ready.touch()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(self._path, 60, isolation_level=None)
            self._local.connection.executescript(
                "PRAGMA synchronous=NORMAL; PRAGMA cache_size=-65536; "
                "PRAGMA journal_size_limit=16000000"
            )
        connection: sqlite3.Connection = self._local.connection
        return connection

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._connection.execute(statement, values)
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error

    def run_many(self, statement: str, rows: Any) -> None:
        self._connection.executemany(statement, rows)

    def note(self, name: str, default: Any) -> Any:
        row = self.run("SELECT value FROM notes WHERE name = ?", name).fetchone()
        return msgspec.json.decode(row[0]) if row else default

    def set_note(self, name: str, value: object) -> None:
        self.run("REPLACE INTO notes VALUES (?, ?)", name, msgspec.json.encode(value))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Wait for the turn to write. A process that dies gives it up."""
        with self._path.with_suffix(".lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            except sqlite3.DatabaseError as error:
                raise self._unusable(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def _unusable(self, error: Exception) -> UserError:
        return UserError(
            f"Cannot use {self._path}: {error}. If {self._path.parent} is deleted, it is made anew."
        )
