"""The hub of the workers of one machine: a SQLite file in the crawl folder."""

from __future__ import annotations

import asyncio
import errno
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import msgpack

from webcrawl.cluster.board import Board, decode_board
from webcrawl.cluster.hub import BATCHES_PER_READ, Batches
from webcrawl.frontier.records import encode
from webcrawl.storage.database import Changes

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS board (id INTEGER PRIMARY KEY, value BLOB);
    CREATE TABLE IF NOT EXISTS mail (id INTEGER PRIMARY KEY AUTOINCREMENT, shard INT, body BLOB);
    CREATE INDEX IF NOT EXISTS mail_by_shard ON mail (shard, id);
"""


class Mailbox:
    """Stores only the board and the inboxes. Each worker's shards stay in its own store."""

    holds_shards = False

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        with self._locked():
            self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SCHEMA)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise OSError(errno.EIO, f"the workers' mailbox: {error}") from error

    @contextmanager
    def _transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        with self._locked():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    def reset(self, board: Board) -> None:
        """Start a run. The inboxes keep the batches of earlier runs."""
        with self._transaction() as db:
            db.execute("REPLACE INTO board VALUES (0, ?)", [encode(board)])

    async def update(self, change: Callable[[Board], None]) -> Board:
        def rewrite() -> Board:
            with self._transaction() as db:
                board = decode_board(db.execute("SELECT value FROM board").fetchone()[0])
                change(board)
                db.execute("UPDATE board SET value = ?", [encode(board)])
                return board

        return await asyncio.to_thread(rewrite)

    async def send(self, batches: Mapping[int, list[bytes]]) -> None:
        rows = [(shard, body) for shard, bodies in batches.items() for body in bodies]
        statement = "INSERT INTO mail (shard, body) VALUES (?, ?)"
        await asyncio.to_thread(self._write, statement, rows, durable=True)

    async def receive(self, after: Mapping[int, bytes]) -> Batches:
        def read() -> Batches:
            query = "SELECT id, body FROM mail WHERE shard = ? AND id > ? ORDER BY id LIMIT ?"
            batches: Batches = {}
            with self._locked():
                for (shard,) in self._db.execute("SELECT DISTINCT shard FROM mail").fetchall():
                    if shard in after:
                        limits = shard, int(after[shard] or 0), BATCHES_PER_READ
                        if rows := self._db.execute(query, limits).fetchall():
                            batches[shard] = [(b"%d" % id, body) for id, body in rows]
            return batches

        return await asyncio.to_thread(read)

    async def may_have_forgotten(self) -> bool:
        return False

    async def load(self, shards: Collection[int]) -> AsyncIterator[Changes]:
        yield {}

    def pack(self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]) -> bytes:
        return encode([(shard, int(id)) for shard, id in read.items()])

    async def commit(self, transaction: bytes) -> set[int]:
        if rows := msgpack.decode(transaction):
            statement = "DELETE FROM mail WHERE shard = ? AND id <= ?"
            await asyncio.to_thread(self._write, statement, rows, durable=False)
        return set()

    def _write(self, statement: str, rows: Iterable[tuple[int, Any]], *, durable: bool) -> None:
        with self._transaction(durable=durable) as db:
            db.executemany(statement, rows)

    async def close(self) -> None:
        with self._locked():
            self._db.close()
