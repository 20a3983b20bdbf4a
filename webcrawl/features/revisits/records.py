"""What is stored of revisited documents: their histories, and the order in which they are due."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from msgspec import msgpack

from webcrawl.features.revisits.change_rates import Evidence
from webcrawl.features.revisits.freshness import lateness
from webcrawl.frontier import keys
from webcrawl.frontier.records import UrlRecord
from webcrawl.frontier.store import Store
from webcrawl.frontier.versions import FAILED, GONE, UNCHANGED, Check, Versions

_VERSIONS_KEPT, _CHECKS_KEPT = 20, 10


class Tracked(Versions):
    evidence: Evidence

    @classmethod
    def of(cls, record: UrlRecord) -> Tracked:
        return cls(record.cause, record, [Check.first(record)], [], Evidence(), record.fetched_at)

    @property
    def gone(self) -> bool:
        return self.versions[-1].outcome == GONE

    @property
    def tried_at(self) -> float:
        return self.checks[-1].at if self.failures else self.checked_at

    def note(self, check: Check) -> None:
        if check.outcome in (UNCHANGED, FAILED):
            self.checks = [*self.checks, check][-_CHECKS_KEPT:]
        else:
            self.versions = [*self.versions, check][-_VERSIONS_KEPT:]
        if check.outcome == FAILED:
            self.failures += 1
            return
        changed = check.outcome != UNCHANGED
        if check.at >= self.checked_at:  # or the clock has gone back, and the interval is unknown
            self.evidence.observe(check.at - self.checked_at, changed=changed)
        self.false_alarms = 0 if changed else self.false_alarms + self.announced
        self.checked_at, self.failures, self.announced = check.at, 0, False


decode_tracked = msgpack.Decoder(Tracked).decode


def tracked_key(url_key: bytes) -> bytes:
    return keys.in_table(keys.VERSIONS, url_key)


_READ_AHEAD = 128
#: A key is its range (table, shard and tier), its time, and the rest of its URL's key.
_RANGE, _TIER, _TIME, _URL = slice(3), 2, slice(3, 9), slice(9, None)


def _stamp(time: float) -> bytes:
    return int(time * 1000).to_bytes(6)


def _time(stamp: bytes) -> float:
    return int.from_bytes(stamp) / 1000


class DueQueue:
    """A sorted range of keys for each shard and tier."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: By the prefix of each range: a stamp before which nothing in it is due.
        self._starts: dict[bytes, bytes] = {}

    def open(self, shards: Iterable[int]) -> None:
        for shard in shards:
            prefix, start = keys.shard_prefix(keys.DUE, shard), b""
            while first := next(self._store.scan(prefix, start), None):
                part = first[0][_RANGE]
                self._starts[part], start = first[0][_TIME], prefix + bytes((part[_TIER] + 1,))

    def drop(self, shards: set[int]) -> None:
        self._starts = {
            part: at for part, at in self._starts.items() if part[keys.SHARD] not in shards
        }

    def add(self, url_key: bytes, tier: int, due: float) -> None:
        part, stamp = self._range(url_key, tier), _stamp(due)
        self._store.put_listed(part, part + stamp + url_key[keys.AFTER_SHARD], b"1")
        self._starts[part] = min(stamp, self._starts.get(part, stamp))

    def remove(self, url_key: bytes, tier: int, due: float) -> None:
        self._store.put(self._range(url_key, tier) + _stamp(due) + url_key[keys.AFTER_SHARD], None)

    def earliest(self, shards: set[int]) -> float | None:
        """Nothing is due before this. It is exact after a `take` that came up short."""
        stamps = [stamp for part, stamp in self._starts.items() if part[keys.SHARD] in shards]
        return _time(min(stamps)) if stamps else None

    def take(self, shards: set[int], horizon: float, count: int) -> list[bytes]:
        """Remove up to `count` documents that are due by `horizon`, and give their URLs' keys."""
        starts = self._starts

        def place(part: bytes) -> tuple[float, bytes]:
            return -lateness(part[_TIER], horizon - _time(starts[part])), part

        last = _stamp(horizon)
        heap = [
            place(part) for part, at in starts.items() if at <= last and part[keys.SHARD] in shards
        ]
        heapify(heap)
        taken: list[bytes] = []
        read: dict[bytes, list[tuple[bytes, bytes]]] = {}
        while heap and len(taken) < count:
            part = heappop(heap)[1]
            if not read.get(part):
                wanted = min(count - len(taken) + 1, _READ_AHEAD)
                read[part] = self._store.first(part, wanted, part + starts[part])[::-1]
            if not read[part]:
                del starts[part]
                continue
            key = read[part][-1][0]
            if key[_TIME] == starts[part]:
                read[part].pop()
                self._store.put(key, None)
                taken.append(keys.shard_prefix(keys.URLS, key[keys.SHARD]) + key[_URL])
            starts[part] = key[_TIME]
            if starts[part] <= last:
                heappush(heap, place(part))
        return taken

    @staticmethod
    def _range(url_key: bytes, tier: int) -> bytes:
        return keys.DUE + bytes((url_key[keys.SHARD], tier))
