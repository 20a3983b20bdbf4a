"""An ordered map on disk whose changes take effect together, at a commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice, product, starmap
from pathlib import Path

from webcrawl.frontier import keys
from webcrawl.lru import MB
from webcrawl.storage.database import Changes, Database

_Pair = tuple[bytes, bytes]
_MOST_CHANGES, _MOST_BYTES = 100_000, 16 * MB


class Store(Database):
    """Reads see every change at once. The disk sees them after `seal` and `write_sealed`.

    Between those two calls the sealed changes are fixed, so that the files they
    describe can be synced first, while the crawl goes on making new ones.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        super().__init__(path, read_only=read_only)
        #: For each `Table`: how it is saved before a commit, and forgets shards that are stale.
        self.tables: list[tuple[Callable[[], None], Callable[[Collection[int]], None]]] = []
        self._open: Changes = {}
        #: How many of the open changes `needs_commit` has measured, and their bytes.
        self._measured = self._open_bytes = 0
        self._sealed: Changes = {}
        self._open_lists: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._sealed_lists: Mapping[bytes, list[bytes]] = {}

    def get(self, key: bytes) -> bytes | None:
        if key in self._open:
            return self._open[key]
        if key in self._sealed:
            return self._sealed[key]
        return Database.get(self, key)

    def put(self, key: bytes, value: bytes | None) -> None:
        self._open[key] = value

    def put_listed(self, prefix: bytes, key: bytes, value: bytes) -> None:
        """Like `put`, and `first(prefix, ...)` finds the key even before it is committed."""
        self._open[key] = value
        self._open_lists[prefix].append(key)

    def first(self, prefix: bytes, count: int, start: bytes = b"") -> list[_Pair]:
        """The `count` least keys under `prefix`, from `start` on, with their values."""
        found = dict(islice(self.scan(prefix, start), count))
        for lists in self._sealed_lists, self._open_lists:
            for key in lists.get(prefix, ()):
                if key >= start and (value := self.get(key)) is not None:
                    found[key] = value
        return sorted(found.items())[:count]

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[_Pair]:
        """The committed keys under `prefix` that still exist, in order, with today's values."""
        for cursor in self._walk(prefix, start):
            key = cursor.key()
            value = self.get(key) if key in self._open or key in self._sealed else cursor.value()
            if value is not None:
                yield key, value

    def batches(self, prefix: bytes, size: int, start: bytes = b"") -> Iterator[list[_Pair]]:
        """`first`, again and again. No cursor stays open, so the crawl can go on in between."""
        while batch := self.first(prefix, size, start):
            yield batch
            start = batch[-1][0] + b"\0"

    @property
    def needs_commit(self) -> bool:
        """Whether so much waits that it should be committed now, to bound its memory."""
        count = len(self._open)
        if count > self._measured:  # measured here, in bulk, so that `put` stays cheap
            newest = islice(reversed(self._open.values()), count - self._measured)
            self._open_bytes += sum(map(len, filter(None, newest)))
        self._measured = count
        # After damage too, as that commit fails, which ends the crawl.
        return count > _MOST_CHANGES or self._open_bytes > _MOST_BYTES or bool(self._damage)

    def seal(self) -> Changes:
        """Fix the changes that the next `write_sealed` commits."""
        for save, _ in self.tables:
            save()
        self._sealed, self._open = self._open, {}
        self._measured = self._open_bytes = 0
        self._sealed_lists, self._open_lists = self._open_lists, defaultdict(list)
        return self._sealed

    def write_sealed(self) -> None:
        self.write(self._sealed)
        self._sealed, self._sealed_lists = {}, {}

    def erase(self, shards: Collection[int]) -> None:
        """Remove shards at once, outside any commit."""
        self.delete_under(starmap(keys.shard_prefix, product(keys.SHARDED_TABLES, shards)))
        for changes in self._open, self._sealed:
            for key in [key for key in changes if key[:1].islower() and key[keys.SHARD] in shards]:
                del changes[key]
        self.forget_cached(shards)

    def forget_cached(self, shards: Collection[int]) -> None:
        for _, forget in self.tables:
            forget(shards)

    def commit(self) -> None:
        self.seal()
        self.write_sealed()
