"""Scans a crawl and delivers its alerts, once or for as long as it is left running."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from webcrawl.errors import UserError
from webcrawl.reading import Crawl
from webcrawl.watching.atom import write_feed
from webcrawl.watching.records import Alert
from webcrawl.watching.scanner import Scanner
from webcrawl.watching.store import Store
from webcrawl.watching.webhooks import Webhooks

_POLL_SECONDS = 0.5


class Watcher:
    def __init__(
        self, crawl: Crawl, store: Store, show: Callable[[Alert], None], warn: Callable[[str], None]
    ) -> None:
        self._store, self._show, self._warn = store, show, warn
        self._scanner = Scanner(crawl, store, warn)
        self._broken_feeds: set[str] = set()

    def run(self, *, follow: bool = False) -> int:
        """Returns how many alerts still wait for a feed or a webhook."""
        with self._store.watcher_lock():
            try:
                asyncio.run(self._watch(follow))
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
        return len({*self._store.waiting("feed"), *self._store.waiting("webhook")})

    async def _watch(self, follow: bool) -> None:
        async with asyncio.TaskGroup() as tasks:
            webhooks = Webhooks(self._store, tasks, self._warn)
            while True:
                # In a thread, so that no webhook times out while a batch is scanned.
                has_read = await asyncio.to_thread(self._scanner.scan)
                webhooks.start()
                await asyncio.to_thread(self._write_feeds)
                self._print()
                if not has_read:
                    if not follow:
                        return
                    await asyncio.sleep(_POLL_SECONDS)

    def _print(self) -> None:
        for watch_id, number in self._store.waiting("terminal"):
            self._show(self._store.alert(number))
            self._store.delivered("terminal", watch_id, number)

    def _write_feeds(self) -> None:
        store = self._store
        feeds = {watch_id: route.feed for watch_id, route in store.routes().items() if route.feed}
        waiting = defaultdict(list)
        for watch_id, number in store.waiting("feed"):
            waiting[feeds.get(watch_id)].append((watch_id, number))
        for feed in set(feeds.values()):
            try:
                if waiting[feed] or not Path(feed).exists():
                    write_feed(store, feed)
            except (UserError, OSError) as error:
                if feed not in self._broken_feeds:
                    self._warn(f"Cannot write a feed: {error}")
                self._broken_feeds.add(feed)
                continue
            self._broken_feeds.discard(feed)
            if waiting[feed]:
                with store.transaction():
                    for watch_id, number in waiting[feed]:
                        store.delivered("feed", watch_id, number)
