"""Posts alerts, each webhook at its own pace. No message here may hold any part of its URL."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

import aiohttp
from msgspec import json

from webcrawl import __version__
from webcrawl.watching.records import Alert, Route
from webcrawl.watching.store import Store

_TIMEOUT = 15
_FIRST_DELAY, _LONGEST_DELAY = 2, 3600
#: A failing webhook is left alone for at most this long, unless it asks for more.
_LONGEST_BACKOFF = 60
#: After so many attempts an alert lets later ones go first, in case the fault is its own.
_ATTEMPTS_TO_YIELD = 3
_CAUSES: list[tuple[type[Exception], str]] = [
    (TimeoutError, f"no answer in {_TIMEOUT} s"),
    (aiohttp.ClientSSLError, "TLS failed"),
    (aiohttp.ClientConnectorDNSError, "its host was not found"),
    (aiohttp.ClientConnectorError, "cannot connect"),
    (ValueError, "its URL cannot be used"),
    (Exception, "the connection broke"),
]


class _Failure(NamedTuple):
    cause: str
    retry_after: int = 0


def backlog(store: Store, watch_id: int) -> tuple[int, str | None]:
    """How many of a watch's alerts wait for its webhook, and why that last failed."""
    count, cause = store.run(
        "SELECT (SELECT count(*) FROM outbox WHERE channel = 'webhook' AND watch = ?), "
        "(SELECT cause FROM failing JOIN watches USING (webhook) WHERE id = ?)",
        *(watch_id, watch_id),
    ).fetchone()
    return count, cause


class Webhooks:
    def __init__(self, store: Store, tasks: asyncio.TaskGroup, warn: Callable[[str], None]) -> None:
        self._store, self._tasks, self._warn = store, tasks, warn
        self._busy: set[str] = set()

    def start(self) -> None:
        """Begin to post to each webhook that has alerts due, and is not being posted to."""
        for webhook in {route.webhook for route in self._store.routes().values()}:
            if webhook and webhook not in self._busy and self._due(webhook):
                self._busy.add(webhook)
                self._tasks.create_task(self._serve(webhook))

    def _due(self, webhook: str) -> list[tuple[int, int, int]]:
        now, run = time.time(), self._store.run
        if run("SELECT 1 FROM failing WHERE webhook = ? AND due > ?", webhook, now).fetchone():
            return []
        return run(
            "SELECT watch, number, attempts FROM outbox WHERE channel = 'webhook' AND due <= ? "
            "AND watch IN (SELECT id FROM watches WHERE webhook = ?) "
            "ORDER BY attempts / ?, number LIMIT 100",
            *(now, webhook, _ATTEMPTS_TO_YIELD),
        ).fetchall()

    async def _serve(self, webhook: str) -> None:
        store = self._store
        async with aiohttp.ClientSession(
            headers={"User-Agent": f"webcrawl/{__version__}", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(_TIMEOUT),
            trust_env=True,
        ) as session:
            while due := self._due(webhook):
                for watch_id, number, attempts in due:
                    if store.routes().get(watch_id, Route()).webhook != webhook:
                        break  # the user has changed or removed the watch meanwhile
                    if failure := await _post(session, webhook, store.alert(number)):
                        self._schedule_retry(webhook, watch_id, number, attempts, failure)
                        break
                    store.delivered("webhook", watch_id, number)
                    store.run("DELETE FROM failing WHERE webhook = ?", webhook)
            self._busy.remove(webhook)

    def _schedule_retry(
        self, webhook: str, watch_id: int, number: int, attempts: int, failure: _Failure
    ) -> None:
        now, run = time.time(), self._store.run
        with self._store.transaction():
            row = run("SELECT failures FROM failing WHERE webhook = ?", webhook).fetchone()
            failures = row[0] if row else 0
            backoff = max(min(_delay(failures), _LONGEST_BACKOFF), failure.retry_after)
            values = webhook, failures + 1, now + backoff, failure.cause
            run("REPLACE INTO failing VALUES (?, ?, ?, ?)", *values)
            run(
                "UPDATE outbox SET attempts = attempts + 1, due = ? "
                "WHERE channel = 'webhook' AND watch = ? AND number = ?",
                *(now + _delay(attempts), watch_id, number),
            )
        self._warn(
            f"The webhook of watch {watch_id} failed: {failure.cause}. "
            f"The alert is due again in {max(backoff, _delay(attempts)):,} s"
        )


def _delay(failures: int) -> int:
    return min(_FIRST_DELAY << min(failures, 20), _LONGEST_DELAY)


async def _post(session: aiohttp.ClientSession, webhook: str, alert: Alert) -> _Failure | None:
    body, headers = json.encode(alert), {"Idempotency-Key": alert.id}
    try:
        async with session.post(
            webhook, data=body, headers=headers, allow_redirects=False
        ) as reply:
            status, wait = reply.status, reply.headers.get("Retry-After", "")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return _Failure(next(cause for kind, cause in _CAUSES if isinstance(error, kind)))
    if 200 <= status < 300:
        return None
    cause = f"status {status}" + ", and redirects are not followed" * (300 <= status < 400)
    return _Failure(cause, min(int(wait[:9]), _LONGEST_DELAY) if wait.isdecimal() else 0)
