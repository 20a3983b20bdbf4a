"""Values that are kept in memory while they are in use, and saved with each commit."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

from msgspec import msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store
from webcrawl.lru import MB, LruDict

_V = TypeVar("_V")


class Table(Generic[_V]):
    """A key starts with its shard's number, as a host's id does, so values move with their shard.

    A value from `get` is good until the next commit. After changing one, `put` it. `limit` and
    `weigh` bound the memory as for an `LruDict`; by default the stored form is weighed.
    """

    def __init__(
        self,
        store: Store,
        kind: type[Any],
        table: bytes,
        section: bytes = b"",
        limit: int = 8 * MB,
        weigh: Callable[[bytes, _V], int] | None = lambda _, value: len(encode(value)),
    ) -> None:
        self._store, self._table, self._section = store, table, section
        self._decode = msgpack.Decoder(kind).decode
        self.loaded: LruDict[bytes, _V] = LruDict(limit, weigh)
        self._changed: set[bytes] = set()
        store.tables.append((self.save, self.forget))

    def get(self, key: bytes) -> _V | None:
        if (value := self.loaded.get(key)) is None and (value := self._read(key)) is not None:
            self.loaded.add(key, value)
        return value

    def put(self, key: bytes, value: _V) -> _V:
        self.loaded[key] = value
        self._changed.add(key)
        return value

    def save(self) -> None:
        for key in self._changed:
            self._write(key, self.loaded.add(key, self.loaded[key]))
        self._changed.clear()
        self.loaded.trim(self._is_in_use)

    def forget(self, shards: Collection[int]) -> None:
        self.loaded.discard_if(lambda key: key[keys.ID_SHARD] in shards)
        self._changed &= self.loaded.keys()

    def _read(self, key: bytes) -> _V | None:
        saved = self._store.get(keys.in_section(self._table, self._section, key))
        return self._decode(saved) if saved else None

    def _write(self, key: bytes, value: Any) -> None:
        self._store.put(keys.in_section(self._table, self._section, key), encode(value))

    def _is_in_use(self, value: _V) -> bool:
        return False
