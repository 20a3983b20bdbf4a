"""Items that the log has already, and which pages that a repair sent round again will repeat."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

import msgspec
from xxhash import xxh3_128_digest

from webcrawl.frontier.store import Store

#: A table of the writer's own. The rest of a key is the hash of a line, or of a document's URL.
_TABLE = b"I"


class _Addressed(msgspec.Struct):
    url: str


class HeldItems:
    def __init__(self, store: Store, tally: Counter[str]) -> None:
        self._store, self._tally = store, tally

    def __bool__(self) -> bool:
        return next(self._store.keys(_TABLE), None) is not None

    def add(self, line_or_url: bytes) -> None:
        key = _TABLE + xxh3_128_digest(line_or_url)
        self._store.put(key, b"%d" % (int(self._store.get(key) or 0) + 1))

    def clear(self) -> None:
        for key in self._store.keys(_TABLE):
            self._store.put(key, None)
            if self._store.is_laden:
                self._store.commit()

    def take(self, line: bytes) -> bool:
        """Whether the log has this item. If so it is not counted, and its next copy is new."""
        names = [line]
        with suppress(ValueError, RecursionError):
            names.append(msgspec.json.decode(line, type=_Addressed).url.encode())
        for key in (_TABLE + xxh3_128_digest(name) for name in names):
            if count := int(self._store.get(key) or 0):
                self._store.put(key, b"%d" % (count - 1) if count > 1 else None)
                self._tally["items"] -= 1
                return True
        return False
