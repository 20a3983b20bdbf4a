"""Bodies on their way to disk. What a cut or a crash leaves of one is kept, to be continued.

`<key>.part` holds the bytes so far, `<key>.head` the response head that says which version of the
file they belong to, and `<key>.sums` their checksums. None is synced, so a power cut can leave a
file that is short, or has zeros in it. A new run keeps only as much as the checksums confirm.

Any other file here is scratch, which a new run deletes. Folders hold the segments of streams.
"""

from __future__ import annotations

import os
import shutil
import struct
from contextlib import suppress
from itertools import count
from pathlib import Path

from xxhash import xxh3_64, xxh3_64_intdigest, xxh3_128_hexdigest

_SUFFIXES = ".part", ".head", ".sums"
#: A block's start and end in the body, and its checksum.
_SUM = struct.Struct("<3Q")
_BLOCK = 256 * 1024


def key_of(url: str) -> str:
    return xxh3_128_hexdigest(url.encode(errors="surrogatepass"))


class PartFile:
    """Writes a body from `offset` on, with checksums if it is one that can be continued."""

    def __init__(self, path: Path, offset: int) -> None:
        self._sums = path.with_suffix(".sums") if path.suffix == ".part" else None
        self._checksum = xxh3_64(seed=_seed(path) if self._sums else 0)
        self._start = self._end = offset
        self._file = path.open("ab")
        self._file.truncate(offset)

    def write(self, chunk: bytes) -> None:
        self._end += self._file.write(chunk)
        if self._sums:
            self._checksum.update(chunk)
            if self._end - self._start >= _BLOCK:
                self._end_block()

    def close(self) -> None:
        with self._file:
            self._end_block()

    def _end_block(self) -> None:
        if self._sums and self._end > self._start:
            self._file.flush()
            with self._sums.open("ab") as sums:
                sums.write(_SUM.pack(self._start, self._end, self._checksum.intdigest()))
            self._start = self._end
            self._checksum.reset()


def _seed(part: Path) -> int:
    """Ties the checksums to the head, so that the bytes are never taken for another version's."""
    return xxh3_64_intdigest(part.with_suffix(".head").read_bytes())


def _cut_to_confirmed(part: Path) -> int:
    """Gives the length that is left."""
    seed, length, blocks = _seed(part), 0, 0
    with part.open("r+b") as body, part.with_suffix(".sums").open("rb") as sums:
        size = os.fstat(body.fileno()).st_size
        while len(saved := sums.read(_SUM.size)) == _SUM.size:
            start, end, checksum = _SUM.unpack(saved)
            if not start <= length <= end <= size:  # a continued body repeats its last byte
                break
            body.seek(start)
            if xxh3_64_intdigest(body.read(end - start), seed) != checksum:
                break
            length, blocks = end, blocks + 1
        body.truncate(length)
    os.truncate(part.with_suffix(".sums"), blocks * _SUM.size)
    return length


class Partials:
    """A path that is handed out is the caller's alone, until `release` or `discard`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._exists = folder.is_dir()
        self._serials = count()
        self._in_use: set[str] = set()
        names = {path.name for path in folder.iterdir()} if self._exists else set()
        #: The keys of the downloads that can be continued.
        self.resumable = {
            key
            for key in {name.partition(".")[0] for name in names}
            if all(key + suffix in names for suffix in _SUFFIXES)
            and _cut_to_confirmed(folder / f"{key}.part")
        }
        if self._exists:
            self._delete_scratch()

    def _delete_scratch(self) -> None:
        for path in self._folder.iterdir():
            if path.stem not in self.resumable and path.is_file():
                path.unlink()

    @property
    def folder(self) -> Path:
        """Made on first use."""
        if not self._exists:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._exists = True
        return self._folder

    def scratch(self) -> Path:
        return self.folder / f"{next(self._serials)}.tmp"

    def begin(self, url: str, head: bytes | None) -> Path:
        """Where to write `url`'s body. With a `head`, it can be continued after a cut."""
        key = key_of(url)
        if key in self._in_use:
            return self.scratch()
        path = self.folder / f"{key}.part"
        if key in self.resumable:
            self.discard(path)
        if head is None:
            return self.scratch()
        path.with_suffix(".head").write_bytes(head)
        self.resumable.add(key)
        self._in_use.add(key)
        return path

    def resume(self, url: str) -> tuple[Path, bytes] | None:
        """What there is of `url`'s body, and the head that it came with."""
        key = key_of(url)
        if key not in self.resumable or key in self._in_use:
            return None
        self._in_use.add(key)
        path = self._folder / f"{key}.part"
        return path, path.with_suffix(".head").read_bytes()

    def release(self, path: Path) -> None:
        """Leave an unfinished body for the next attempt, if that could continue it."""
        if path.stem in self.resumable and path.exists():
            self._in_use.discard(path.stem)
        else:
            self.discard(path)

    def discard(self, path: Path) -> None:
        """Delete a body, or what is left of one that was moved away."""
        if path.stem in self.resumable:
            self.resumable.remove(path.stem)
            self._in_use.discard(path.stem)
            for suffix in _SUFFIXES:
                path.with_suffix(suffix).unlink(missing_ok=True)
        path.unlink(missing_ok=True)

    def close(self, *, keep: bool) -> None:
        """`keep` what a later run could continue."""
        if not self._exists:
            return
        if keep:
            self._delete_scratch()
        else:
            shutil.rmtree(self._folder)
        with suppress(OSError):  # not empty
            if keep:
                self._folder.rmdir()
            self._folder.parent.rmdir()
