"""An ordered map on disk whose changes take effect together, at a commit."""

from __future__ import annotations

import errno
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any

from rocksdict import (
    AccessType,
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
)

from webcrawl.frontier import keys

#: New values by key; None deletes.
Changes = dict[bytes, bytes | None]

_MB = 2**20
_MOST_CHANGES = 100_000


def _options() -> Options:
    table = BlockBasedOptions()
    table.set_block_cache(Cache(32 * _MB))
    table.set_block_size(8192)
    # Each page looks up several keys that are not there. Filters and indexes are read in parts,
    # through the cache, so that their memory does not grow with the crawl.
    table.set_bloom_filter(8, False)
    table.set_index_type(BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    table.set_cache_index_and_filter_blocks(True)
    table.set_pin_top_level_index_and_filter(True)
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_size(32 * _MB)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_bottommost_compression_type(DBCompressionType.zstd())
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    options.set_stats_dump_period_sec(0)
    # Reserving space ahead would fill a small disk with nothing.
    options.set_manifest_preallocation_size(0)
    return options


def _after(prefix: bytes) -> bytes:
    """The least key that sorts after every key that starts with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes((stem[-1] + 1,))


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rocksdict raises plain Exception
        raise OSError(errno.EIO, str(error)) from error


class Store:
    """Reads see every change at once. The disk sees them after `seal` and `write_sealed`.

    Between those two calls the sealed changes are fixed, so that the files they
    describe can be synced first, while the crawl goes on making new ones.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        access = AccessType.read_only() if read_only else AccessType.read_write()
        with _as_os_error():
            self._db = Rdict(str(path), _options(), access_type=access)
        self._open: Changes = {}
        self._sealed: Changes = {}
        self._open_lists: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._sealed_lists: Mapping[bytes, list[bytes]] = {}

    def get(self, key: bytes) -> bytes | None:
        if key in self._open:
            return self._open[key]
        if key in self._sealed:
            return self._sealed[key]
        value: bytes | None = self._db.get(key)
        return value

    def put(self, key: bytes, value: bytes | None) -> None:
        self._open[key] = value

    def put_listed(self, prefix: bytes, key: bytes, value: bytes) -> None:
        """Like `put`, and `first(prefix, ...)` finds the key even before it is committed."""
        self._open[key] = value
        self._open_lists[prefix].append(key)

    def first(self, prefix: bytes, count: int, start: bytes = b"") -> list[tuple[bytes, bytes]]:
        """The `count` least keys under `prefix`, from `start` on, with their values."""
        found = dict(islice(self.scan(prefix, start), count))
        for lists in self._sealed_lists, self._open_lists:
            for key in lists.get(prefix, ()):
                if key >= start and (value := self.get(key)) is not None:
                    found[key] = value
        return sorted(found.items())[:count]

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The committed keys under `prefix` that still exist, in order, with today's values."""
        for key, value in self._walk(self._db.items, prefix, start):
            if key in self._open or key in self._sealed:
                value = self.get(key)
            if value is not None:
                yield key, value

    def keys(self, prefix: bytes) -> Iterator[bytes]:
        """The committed keys under `prefix`, as they were when the first was read."""
        return self._walk(self._db.keys, prefix, prefix)

    @staticmethod
    def _walk(iterate: Callable[..., Iterator[Any]], prefix: bytes, start: bytes) -> Iterator[Any]:
        # Unbounded, a scan would wade through the deleted keys that follow. rocksdict keeps
        # only a pointer to the bound, so this frame has to keep the object alive.
        bound = _after(prefix)
        options = ReadOptions()
        options.set_iterate_upper_bound(bound)
        yield from iterate(from_key=max(prefix, start), read_opt=options)

    @property
    def is_laden(self) -> bool:
        """Whether so many changes wait that they should be committed now, to bound their memory."""
        return len(self._open) > _MOST_CHANGES

    def seal(self) -> Changes:
        """Fix the changes that the next `write_sealed` commits."""
        self._sealed, self._open = self._open, {}
        self._sealed_lists, self._open_lists = self._open_lists, defaultdict(list)
        return self._sealed

    def write_sealed(self) -> None:
        self.write(self._sealed)
        self._sealed, self._sealed_lists = {}, {}

    def write(self, changes: Changes) -> None:
        """Commit `changes` directly, all or none."""
        batch = WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for key in sorted(changes):  # the memtable takes sorted keys much faster
            if (value := changes[key]) is None:
                delete(key)
            else:
                put(key, value)
        with _as_os_error():
            self._db.write(batch)

    def erase(self, shards: Collection[int]) -> None:
        """Remove shards at once, outside any commit."""
        batch = WriteBatch(raw_mode=True)
        for table, shard in product(keys.SHARDED_TABLES, shards):
            prefix = keys.shard_prefix(table, shard)
            if next(self.keys(prefix), None) is not None:  # range deletions slow later reads
                batch.delete_range(prefix, _after(prefix))
        with _as_os_error():
            self._db.write(batch)
        for changes in self._open, self._sealed:
            for key in [key for key in changes if key[0] >= ord("a") and key[1] in shards]:
                del changes[key]

    def commit(self) -> None:
        self.seal()
        self.write_sealed()

    def sync(self) -> None:
        """Make the commits so far outlast a power cut. Safe to call from another thread."""
        with _as_os_error():
            self._db.flush_wal(True)

    def close(self) -> None:
        with _as_os_error():
            self._db.close()
