"""An ordered map on disk: RocksDB, with its options and its errors explained."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rocksdict import (
    AccessType,
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    RdictIter,
    ReadOptions,
    WriteBatch,
)

from webcrawl.lru import MB
from webcrawl.storage.damage import DamageError

#: New values by key; None deletes.
Changes = dict[bytes, bytes | None]

_DAMAGE = re.compile("Corruption|No such file|Input/output error")


def _options() -> Options:
    table = BlockBasedOptions()
    table.set_block_cache(Cache(32 * MB))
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
    options.set_write_buffer_size(32 * MB)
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


def _links_to(path: Path) -> TemporaryDirectory[str]:
    """rocksdict writes its settings into any folder that it opens, even if only to read."""
    links = TemporaryDirectory(prefix="webcrawl-store-")
    for file in path.absolute().iterdir():
        if file.name != "rocksdict-config.json":
            Path(links.name, file.name).symlink_to(file)
    return links


class Database:
    """A damaged file raises DamageError when it is read, and nothing is written after that."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        self._damage: DamageError | None = None
        self._links = _links_to(path) if read_only else None
        access = AccessType.read_only() if read_only else AccessType.read_write()
        with self._explained():
            opened = self._links.name if self._links else str(path)
            self._db = Rdict(opened, _options(), access_type=access)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises plain Exception
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> Exception:
        cause = " ".join(str(error).split()).rstrip(".")
        if self._links:
            cause = cause.replace(self._links.name, str(self._path))
        if not _DAMAGE.search(cause):
            return OSError(errno.EIO, cause)
        self._damage = DamageError(self._path.parent.parent, f"{self._path} is damaged ({cause})")
        return self._damage

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise self._explain(error) from error
        return value

    def keys(self, prefix: bytes) -> Iterator[bytes]:
        """The committed keys under `prefix`, as they were when the first was read."""
        return (cursor.key() for cursor in self._walk(prefix, prefix))

    def verify(self) -> None:
        """Read everything, which tests each block against its checksum."""
        for _ in self._walk(b"", b""):
            pass

    def _walk(self, prefix: bytes, start: bytes) -> Iterator[RdictIter]:
        # Unbounded, a scan would wade through the deleted keys that follow. rocksdict keeps
        # only a pointer to the bound, so this frame has to keep the object alive.
        bound = _after(prefix) if prefix else b"\xff"
        options = ReadOptions()
        options.set_iterate_upper_bound(bound)
        cursor = self._db.iter(options)
        cursor.seek(max(prefix, start))
        while cursor.valid():
            yield cursor
            cursor.next()
        try:
            cursor.status()  # a damaged block looks like the end
        except Exception as error:
            raise self._explain(error) from error

    def write(self, changes: Changes) -> None:
        """Commit `changes` directly, all or none."""
        if self._damage:
            raise self._damage.with_traceback(None)
        batch = WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for key in sorted(changes):  # the memtable takes sorted keys much faster
            if (value := changes[key]) is None:
                delete(key)
            else:
                put(key, value)
        with self._explained():
            self._db.write(batch)

    def delete_under(self, prefixes: Iterable[bytes]) -> None:
        batch = WriteBatch(raw_mode=True)
        for prefix in prefixes:
            if next(self.keys(prefix), None) is not None:  # range deletions slow later reads
                batch.delete_range(prefix, _after(prefix))
        with self._explained():
            self._db.write(batch)

    def sync(self) -> None:
        """Make the commits so far outlast a power cut. Safe to call from another thread."""
        with self._explained():
            self._db.flush_wal(True)

    def close(self) -> None:
        with self._explained():
            self._db.close()
        if self._links:
            self._links.cleanup()
