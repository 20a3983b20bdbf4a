"""The append-only files of one writer.

The crawl calls `flush`, then `sync`, then commits the lengths that `flush` gave. Whatever lies
beyond a committed length was never acknowledged, and is cut off when the folder is opened again.
"""

from __future__ import annotations

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from webcrawl.storage.damage import DamageError
from webcrawl.storage.disk import sync_data, sync_folder

KINDS = {"warc": "warc.gz", "items": "jsonl", "links": "jsonl.zst"}
_NAME = re.compile(r"(?P<kind>[^/]+)/(?P<writer>[^/]+)-(?P<serial>\d{5,})\.(?P<suffix>[^/]+)")
_BUFFER_SIZE = 256 * 1024


def file_name(kind: str, writer: str, serial: int) -> str:
    return f"{kind}/{writer}-{serial:05}.{KINDS[kind]}"


def last_serial(names: Iterable[str], kind: str) -> int | None:
    matches = filter(None, map(_NAME.fullmatch, names))
    return max((int(match["serial"]) for match in matches if match["kind"] == kind), default=None)


def sizes_on_disk(folder: Path) -> dict[str, dict[str, int]]:
    """By writer, the size of each of its files, whether committed or not."""
    sizes: dict[str, dict[str, int]] = {}
    for kind, suffix in KINDS.items():
        for path in sorted((folder / kind).glob(f"*.{suffix}")):
            match = _NAME.fullmatch(f"{kind}/{path.name}")
            if match and match["suffix"] == suffix:
                with suppress(FileNotFoundError):
                    sizes.setdefault(match["writer"], {})[match[0]] = path.stat().st_size
    return sizes


def shortfalls(folder: Path, lengths: Mapping[str, int]) -> dict[str, str]:
    """What is wrong with each of one writer's files that lacks committed bytes."""
    found, last_warc = {}, last_serial(lengths, "warc")
    for name, length in lengths.items():
        path = folder / name
        if not path.exists():
            if last_serial([name], "warc") in (None, last_warc):  # the others may be moved away
                found[name] = f"{path} is missing"
        elif (size := path.stat().st_size) < length:
            found[name] = f"{path} has {size} bytes, but the crawl wrote {length}"
    return found


@dataclass(slots=True, eq=False)
class _OpenFile:
    name: str
    descriptor: int
    unsynced: bool = False
    #: Rotated out. It stays open until it has been synced.
    finished: bool = False


class Outputs:
    """Files named `<kind>/<writer>-<serial>.<suffix>`. Only `sync` may run in another thread."""

    def __init__(self, folder: Path, writer: str, committed: Mapping[str, int]) -> None:
        self.folder = folder
        self.writer = writer
        #: After a repair: tells whether an item that is given is in the item log already.
        self.holds_item: Callable[[bytes], bool] | None = None
        self._lengths = {name: n for name, n in committed.items() if f"/{writer}-" in name}
        self._series: dict[str, Series] = {}
        self._open_files: list[_OpenFile] = []
        self._unsynced_folders: deque[Path] = deque()
        self._other_files: deque[Path] = deque()
        self._sync_lock = threading.Lock()
        self._failure: OSError | None = None
        self._recover()

    def series(self, kind: str, rotate_at: int) -> Series:
        if kind not in self._series:
            self._series[kind] = Series(self, kind, rotate_at)
        return self._series[kind]

    def flush(self) -> dict[str, int]:
        """Hand all appended bytes to the system, and give the length of each file."""
        self._check()
        for series in self._series.values():
            series._drain()
        return dict(self._lengths)

    def sync_later(self, path: Path) -> None:
        """Have the next `sync` put another file, and its name, on the disk. For any thread."""
        self._other_files.append(path)

    def sync(self) -> None:
        """Put what was flushed on the disk. Appends may go on meanwhile."""
        with self._sync_lock:
            self._check()
            try:
                for file in self._open_files.copy():
                    # Read first: a file that is finished later may be written to before that.
                    finished = file.finished
                    if file.unsynced:
                        file.unsynced = False
                        sync_data(file.descriptor)
                    if finished:
                        self._open_files.remove(file)
                        os.close(file.descriptor)
                others = {self._other_files.popleft() for _ in range(len(self._other_files))}
                for path in (*others, *{path.parent for path in others}):
                    with suppress(FileNotFoundError):  # its user has taken it away already
                        sync_folder(path)
                while self._unsynced_folders:
                    sync_folder(self._unsynced_folders.popleft())
            except OSError as error:
                # The system drops the pages of a failed sync, so a second one would prove nothing.
                raise self._fail(error, "") from error

    def close(self) -> None:
        """Release the files. Never raises: what was not flushed cannot have been committed."""
        with suppress(OSError):
            self.flush()
        with self._sync_lock:
            self._failure = self._failure or OSError("the output files are closed")
            while self._open_files:
                os.close(self._open_files.pop().descriptor)

    def _recover(self) -> None:
        for cause in shortfalls(self.folder, self._lengths).values():
            raise DamageError(self.folder, cause)
        for name, size in sizes_on_disk(self.folder).get(self.writer, {}).items():
            if name not in self._lengths:
                (self.folder / name).unlink()
            elif size > self._lengths[name]:
                os.truncate(self.folder / name, self._lengths[name])

    def _open(self, name: str) -> _OpenFile:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        file = _OpenFile(name, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666))
        self._open_files.append(file)
        self._unsynced_folders.extend((path.parent, self.folder))
        return file

    def _check(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)

    def _fail(self, cause: BaseException, name: str) -> OSError:
        code = getattr(cause, "errno", None)
        reason = getattr(cause, "strerror", None) or repr(cause)
        self._failure = self._failure or OSError(code, reason, str(self.folder / name))
        return self._failure


class Series:
    """Numbered files of one kind. A record is never split between two of them."""

    def __init__(self, outputs: Outputs, kind: str, rotate_at: int) -> None:
        self._outputs = outputs
        self._kind = kind
        self._rotate_at = max(rotate_at, 1)
        self._serial = last_serial(outputs._lengths, kind) or 0
        self._name = self._file_name()
        self._length = outputs._lengths.get(self._name, 0)
        self._file: _OpenFile | None = None
        self._buffer = bytearray()

    def starting_file(self) -> str | None:
        """The name of the file that the next `append` would begin, if it would begin one."""
        if self._length >= self._rotate_at:
            return self._file_name(ahead=1)
        return None if self._length else self._name

    def append(self, data: bytes) -> tuple[str, int]:
        """Add a record, in a new file if this one is full. Gives the file and the offset."""
        if self._length >= self._rotate_at:
            self._rotate()
        return self.extend(data)

    def extend(self, data: bytes) -> tuple[str, int]:
        """Like `append`, but stays in the same file."""
        self._outputs._check()
        offset = self._length
        self._length += len(data)
        self._buffer += data
        if len(self._buffer) >= _BUFFER_SIZE:
            self._drain()
        return self._name, offset

    def adopt(self, path: Path) -> str:
        """Make a synced file, which was written elsewhere, the newest one. Gives its name."""
        self._outputs._check()
        if self._length:
            self._rotate()
        target = self._outputs.folder / self._name
        target.parent.mkdir(exist_ok=True)
        path.replace(target)
        self._file = self._outputs._open(self._name)
        self._length = self._outputs._lengths[self._name] = target.stat().st_size
        return self._name

    def _file_name(self, ahead: int = 0) -> str:
        return file_name(self._kind, self._outputs.writer, self._serial + ahead)

    def _rotate(self) -> None:
        self._drain()
        if self._file:
            self._file.finished = True
        self._serial += 1
        self._name, self._length, self._file = self._file_name(), 0, None

    def _drain(self) -> None:
        self._outputs._check()
        if not self._buffer:
            return
        try:
            self._file = self._file or self._outputs._open(self._name)
            # After a short write, the next one either goes on or names the cause.
            while self._buffer:
                written = os.write(self._file.descriptor, self._buffer)
                if not written:
                    raise OSError("nothing could be written")
                del self._buffer[:written]
        except OSError as error:
            raise self._outputs._fail(error, self._name) from error
        self._file.unsynced = True
        self._outputs._lengths[self._name] = self._length
