"""Items that the log has already, which pages that a repair has queued again will repeat."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

import msgspec
from xxhash import xxh3_128_digest

from webcrawl.frontier.keys import LOGGED_ITEMS
from webcrawl.frontier.store import Store


class _Addressed(msgspec.Struct):
    url: str


class LoggedItems:
    """A key holds the hash of a line, or of a document's URL."""

    def __init__(self, store: Store, tally: Counter[str]) -> None:
        self._store, self._tally = store, tally

    def __bool__(self) -> bool:
        return next(self._store.keys(LOGGED_ITEMS), None) is not None

    def add(self, line_or_url: bytes) -> None:
        key = LOGGED_ITEMS + xxh3_128_digest(line_or_url)
        self._store.put(key, b"%d" % (int(self._store.get(key) or 0) + 1))

    def clear(self) -> None:
        for key in self._store.keys(LOGGED_ITEMS):
            self._store.put(key, None)
            if self._store.needs_commit:
                self._store.commit()

    def take(self, line: bytes) -> bool:
        """Whether the log has this item. If so it is not counted, and its next copy is new."""
        names = [line]
        with suppress(ValueError, RecursionError):
            names.append(msgspec.json.decode(line, type=_Addressed).url.encode())
        for key in (LOGGED_ITEMS + xxh3_128_digest(name) for name in names):
            if count := int(self._store.get(key) or 0):
                self._store.put(key, b"%d" % (count - 1) if count > 1 else None)
                self._tally["items"] -= 1
                return True
        return False
