"""The seen set: Bloom filters in front of the exact set in the store."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from rbloom import Bloom

from webcrawl.frontier import keys
from webcrawl.frontier.store import Store

_FIRST_CAPACITY = 16_384
_FALSE_POSITIVES = 0.01


class _Filter:
    def __init__(self, capacity: int) -> None:
        # Never saved, so Python's own hash serves, though it differs between processes.
        self.bloom = Bloom(capacity, _FALSE_POSITIVES)
        self.capacity, self.count = capacity, 0


class SeenSet:
    """A filter's "no" skips the disk and its "maybe" is checked there, so no URL is dropped.

    Each shard has its own filter. One that is missing (after a restart) or full is built
    again from the exact set, a slice at a time, while the old one or the disk answers.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._filters: dict[int, _Filter] = {}
        self._coming: dict[int, _Filter] = {}
        self._scans: dict[int, Iterator[bytes]] = {}
        self._unstarted: set[int] = set()

    def open(self, shards: Iterable[int]) -> None:
        for shard in shards:
            if next(self._keys(shard), None) is None:
                self._filters[shard] = _Filter(_FIRST_CAPACITY)
            else:
                self._rebuild(shard, _FIRST_CAPACITY)

    def drop(self, shards: Iterable[int]) -> None:
        for shard in shards:
            for parts in self._filters, self._coming, self._scans:
                parts.pop(shard, None)

    def close(self) -> None:
        """An open scan would keep the store's files locked."""
        self._scans.clear()

    def get(self, key: bytes) -> bytes | None:
        shard = self._filters.get(key[keys.SHARD])
        if shard is not None and key not in shard.bloom:
            return None
        return self._store.get(key)

    def add(self, key: bytes, value: bytes) -> None:
        """Record a key that `get` did not find."""
        self._store.put(key, value)
        number = key[keys.SHARD]
        if (coming := self._coming.get(number)) is not None:
            coming.bloom.add(key)
            coming.count += 1
        if (shard := self._filters.get(number)) is not None:
            shard.bloom.add(key)
            shard.count += 1
            if shard.count > shard.capacity and coming is None:
                self._rebuild(number, 3 * shard.count)

    def maintain(self, budget: int = 100_000) -> bool:
        """After a commit, read up to `budget` keys into new filters. True until all are built."""
        # A new scan waits one commit more, for the keys added just before it was asked for.
        unstarted, self._unstarted = self._unstarted, set()
        for number in list(self._coming):
            if number in unstarted or budget <= 0:
                continue
            coming = self._coming[number]
            scan = self._scans.get(number) or self._scans.setdefault(number, self._keys(number))
            batch = list(islice(scan, budget))
            coming.bloom.update(batch)
            coming.count += len(batch)
            if len(batch) < budget:
                self._finish(number, coming)
            budget -= len(batch)
        return bool(self._coming)

    def _finish(self, number: int, built: _Filter) -> None:
        del self._coming[number], self._scans[number]
        if built.count > built.capacity:  # the size was unknown until this first pass
            self._rebuild(number, 2 * built.count)
        else:
            self._filters[number] = built

    def _rebuild(self, number: int, capacity: int) -> None:
        self._coming[number] = _Filter(capacity)
        self._unstarted.add(number)

    def _keys(self, shard: int) -> Iterator[bytes]:
        return self._store.keys(keys.shard_prefix(keys.URLS, shard))
