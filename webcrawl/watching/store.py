"""The watches of a crawl, how far each has read, and their alerts.

An alert is raised by the transaction that also moves its watch past the document, so it is
raised once wherever a watcher is killed. It is then marked off for each place that it goes to.
"""

from __future__ import annotations

import fcntl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import json

from webcrawl.errors import UserError
from webcrawl.reading import Crawl, Cursor
from webcrawl.reading.derived import Database, is_writable
from webcrawl.storage.disk import copy_of_database
from webcrawl.watching.records import Alert, Route, Watch

_SCHEMA = """
CREATE TABLE IF NOT EXISTS watches(id INTEGER PRIMARY KEY AUTOINCREMENT, feed, webhook, watch);
CREATE TABLE IF NOT EXISTS cursors(watch INTEGER PRIMARY KEY, cursor);
CREATE TABLE IF NOT EXISTS memories(watch INTEGER, url INTEGER, memory, PRIMARY KEY(watch, url));
CREATE TABLE IF NOT EXISTS alerts(
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, watch INTEGER, alert
);
CREATE INDEX IF NOT EXISTS by_watch ON alerts(watch);
CREATE TABLE IF NOT EXISTS outbox(
    channel TEXT, watch INTEGER, number INTEGER, attempts DEFAULT 0, due DEFAULT 0,
    PRIMARY KEY(channel, watch, number)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS failing(webhook TEXT PRIMARY KEY, failures, due, cause);
INSERT OR IGNORE INTO notes VALUES ('id', '"' || hex(randomblob(16)) || '"');
"""
_decode_alert = json.Decoder(Alert).decode


class Store(Database):
    def __init__(self, crawl: Crawl) -> None:
        places = [source.path / "watches" for source in crawl.sources]
        if len(used := [place for place in places if place.exists()]) > 1:
            raise UserError(f"{used[0]} and {used[1]} both hold watches. Only one folder may")
        self.folder = (used or places)[0]
        self.folder.mkdir(0o700, exist_ok=True)  # a webhook's URL is a secret
        path = self.folder / "watches.sqlite"
        self._copy = None if is_writable(self.folder) else copy_of_database(path)
        super().__init__(Path(self._copy.name, path.name) if self._copy else path, _SCHEMA)
        #: Alerts and feeds take their ids from it.
        self.id: str = self.note("id", None)

    @staticmethod
    def exists(crawl: Crawl) -> bool:
        return any((source.path / "watches").exists() for source in crawl.sources)

    def add(self, watch: Watch, route: Route, cursor: Cursor) -> tuple[int, bool]:
        """The watch's id, and whether it is new."""
        with self._editing():
            for other_id, other, other_route in self.listings():
                if (_purpose(other), other_route) == (_purpose(watch), route):
                    return other_id, False
            statement = "INSERT INTO watches VALUES (NULL, ?, ?, ?)"
            watch_id = self.run(statement, *route, json.encode(watch)).lastrowid
            assert watch_id
            self.run("INSERT INTO cursors VALUES (?, ?)", watch_id, json.encode(cursor))
            return watch_id, True

    def reroute(self, watch_id: int, route: Route) -> None:
        """Alerts that wait for the old webhook go to the new one, without delay."""
        with self._editing():
            self.run("UPDATE watches SET feed = ?, webhook = ? WHERE id = ?", *route, watch_id)
            self.run("UPDATE outbox SET attempts = 0, due = 0 WHERE watch = ?", watch_id)
            self.run("DELETE FROM failing WHERE webhook = ?", route.webhook)
            for channel in (name for name, place in route._asdict().items() if not place):
                self.run("DELETE FROM outbox WHERE channel = ? AND watch = ?", channel, watch_id)

    def remove(self, watch_ids: Iterable[int]) -> None:
        """Their alerts stay on record."""
        with self._editing():
            for watch_id in dict.fromkeys(watch_ids):
                self.route(watch_id)
                self.run("DELETE FROM watches WHERE id = ?", watch_id)
                for table in "cursors", "memories", "outbox":
                    self.run(f"DELETE FROM {table} WHERE watch = ?", watch_id)

    def listings(self) -> list[tuple[int, Watch, Route]]:
        return [
            (watch_id, json.decode(watch, type=Watch), Route(*route))
            for watch_id, *route, watch in self.run("SELECT * FROM watches ORDER BY id").fetchall()
        ]

    def routes(self) -> dict[int, Route]:
        rows = self.run("SELECT id, feed, webhook FROM watches")
        return {watch_id: Route(*route) for watch_id, *route in rows}

    def route(self, watch_id: int) -> Route:
        if (route := self.routes().get(watch_id)) is None:
            raise UserError(f"There is no watch {watch_id}")
        return route

    def cursors(self) -> dict[int, Cursor]:
        return {watch: json.decode(data) for watch, data in self.run("SELECT * FROM cursors")}

    def memory(self, watch_id: int, url_key: int) -> bytes | None:
        """What a watch has kept about a URL."""
        statement = "SELECT memory FROM memories WHERE watch = ? AND url = ?"
        row = self.run(statement, watch_id, url_key).fetchone()
        return row[0] if row else None

    def advance(
        self,
        cursors: Mapping[int, Cursor],
        memories: Mapping[tuple[int, int], bytes],
        alerts: Iterable[Alert],
    ) -> None:
        with self.transaction():
            routes = self.routes()  # a watch may have been removed meanwhile
            for watch_id, cursor in cursors.items():
                statement = "UPDATE cursors SET cursor = ? WHERE watch = ?"
                self.run(statement, json.encode(cursor), watch_id)
            for key, memory in memories.items():
                if key[0] in routes:
                    self.run("REPLACE INTO memories VALUES (?, ?, ?)", *key, memory)
            for alert in alerts:
                if alert.watch in routes:
                    self._raise(alert, routes[alert.watch])

    def _raise(self, alert: Alert, route: Route) -> None:
        statement = "INSERT INTO alerts VALUES (NULL, ?, ?, ?)"
        number = self.run(statement, alert.id, alert.watch, json.encode(alert)).lastrowid
        for channel in "terminal", *(name for name, place in route._asdict().items() if place):
            self.run("INSERT INTO outbox VALUES (?, ?, ?, 0, 0)", channel, alert.watch, number)

    def alerts(self) -> Iterator[Alert]:
        """The earliest first."""
        rows = self.run("SELECT alert FROM alerts ORDER BY number")
        return (_decode_alert(data) for (data,) in rows)

    def alert(self, number: int) -> Alert:
        row = self.run("SELECT alert FROM alerts WHERE number = ?", number).fetchone()
        return _decode_alert(row[0])

    def count(self, watch_id: int) -> int:
        return int(self.run("SELECT count(*) FROM alerts WHERE watch = ?", watch_id).fetchone()[0])

    def in_feed(self, feed: str, limit: int) -> list[Alert]:
        """The latest first."""
        rows = self.run(
            "SELECT number FROM alerts WHERE watch IN (SELECT id FROM watches WHERE feed = ?) "
            "ORDER BY number DESC LIMIT ?",
            *(feed, limit),
        )
        return [self.alert(number) for (number,) in rows.fetchall()]

    def waiting(self, channel: str) -> list[tuple[int, int]]:
        """The watch and the number of each alert that has yet to go there, the earliest first."""
        statement = "SELECT watch, number FROM outbox WHERE channel = ? ORDER BY number"
        return self.run(statement, channel).fetchall()

    def delivered(self, channel: str, watch_id: int, number: int) -> None:
        statement = "DELETE FROM outbox WHERE channel = ? AND watch = ? AND number = ?"
        self.run(statement, channel, watch_id, number)

    @contextmanager
    def watcher_lock(self) -> Iterator[None]:
        self._refuse_copy()
        with (self.folder / "watcher.lock").open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"Another watcher is running on {self.folder.parent}") from None
            yield

    @contextmanager
    def _editing(self) -> Iterator[None]:
        """Synced in full: after a power cut an alert is raised again, but an edit would be lost."""
        self._refuse_copy()
        self.run("PRAGMA synchronous=FULL")
        with self.transaction():
            yield
            in_use = "SELECT webhook FROM watches WHERE webhook IS NOT NULL"
            self.run(f"DELETE FROM failing WHERE webhook NOT IN ({in_use})")

    def _refuse_copy(self) -> None:
        if self._copy:
            raise UserError(f"{self.folder} is write-protected, so its watches can only be read")

    def _unusable(self, error: Exception) -> UserError:
        return UserError(f"Cannot use the watches in {self.folder}: {error}")


def _purpose(watch: Watch) -> object:
    return watch.kind, watch.subject, watch.allowed, watch.past
