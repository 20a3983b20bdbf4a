"""Documents by the time at which they are due: a line on disk for each shard and tier."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from webcrawl.features.revisits.freshness import lateness
from webcrawl.frontier import keys
from webcrawl.frontier.store import Store

_READ_AHEAD = 128


def _stamp(time: float) -> bytes:
    return int(time * 1000).to_bytes(6)


def _time(stamp: bytes) -> float:
    return int.from_bytes(stamp) / 1000


class DueQueue:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: By the prefix of each line: a stamp before which nothing in it is due.
        self._starts: dict[bytes, bytes] = {}

    def open(self, shards: Iterable[int]) -> None:
        for shard in shards:
            prefix, start = keys.shard_prefix(keys.DUE, shard), b""
            while first := next(self._store.scan(prefix, start), None):
                line = first[0][:3]
                self._starts[line], start = first[0][3:9], prefix + bytes((line[2] + 1,))

    def drop(self, shards: set[int]) -> None:
        self._starts = {line: at for line, at in self._starts.items() if line[1] not in shards}

    def add(self, url_key: bytes, tier: int, due: float) -> None:
        line, stamp = self._line(url_key, tier), _stamp(due)
        self._store.put_listed(line, line + stamp + url_key[2:], b"1")
        self._starts[line] = min(stamp, self._starts.get(line, stamp))

    def remove(self, url_key: bytes, tier: int, due: float) -> None:
        self._store.put(self._line(url_key, tier) + _stamp(due) + url_key[2:], None)

    def earliest(self, shards: set[int]) -> float | None:
        """Nothing is due before this. It is exact after a `take` that came up short."""
        stamps = [stamp for line, stamp in self._starts.items() if line[1] in shards]
        return _time(min(stamps)) if stamps else None

    def take(self, shards: set[int], horizon: float, count: int) -> list[bytes]:
        """Remove up to `count` documents that are due by `horizon`, and give their URLs' keys."""
        starts = self._starts

        def place(line: bytes) -> tuple[float, bytes]:
            return -lateness(line[2], horizon - _time(starts[line])), line

        last = _stamp(horizon)
        heap = [place(line) for line, at in starts.items() if at <= last and line[1] in shards]
        heapify(heap)
        taken: list[bytes] = []
        read: dict[bytes, list[tuple[bytes, bytes]]] = {}
        while heap and len(taken) < count:
            line = heappop(heap)[1]
            if not read.get(line):
                wanted = min(count - len(taken) + 1, _READ_AHEAD)
                read[line] = self._store.first(line, wanted, line + starts[line])[::-1]
            if not read[line]:
                del starts[line]
                continue
            key = read[line][-1][0]
            if key[3:9] == starts[line]:
                read[line].pop()
                self._store.put(key, None)
                taken.append(keys.URLS + key[1:2] + key[9:])
            starts[line] = key[3:9]
            if starts[line] <= last:
                heappush(heap, place(line))
        return taken

    @staticmethod
    def _line(url_key: bytes, tier: int) -> bytes:
        return keys.DUE + bytes((url_key[1], tier))
