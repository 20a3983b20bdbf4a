"""A crawl folder: choosing it, locking it, and its manifest."""

from __future__ import annotations

import fcntl
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from webcrawl.errors import UserError
from webcrawl.outcome import Group, by_cause
from webcrawl.storage.disk import read_json, write_json

FORMAT = 1
#: For so long after it first ended, the same command goes on with an incomplete crawl.
RESUMABLE_SECONDS = 3600

Ending = Literal["finished", "incomplete", "stopped", "failed"]


class Manifest(msgspec.Struct):
    format: int
    spider: str
    created_at: float
    arguments: dict[str, Any] = {}
    #: It ran to its end or its budget, so the same command starts a new crawl.
    finished: bool = False
    #: How many stores the shards are spread over.
    workers: int = 1
    #: For a node of a crawl in Redis: that crawl's id, and this node's name in it.
    shared: str | None = None
    node: str = ""
    #: How the last run ended. None while it runs, and if it was killed.
    ending: Ending | None = None
    #: When it first ended incomplete, unless it has finished since.
    incomplete_at: float | None = None
    #: Those given on the command line. None stands for a value that is not for all to read.
    settings: dict[str, str | None] = {}

    def __post_init__(self) -> None:
        self.ending = self.ending or ("finished" if self.finished else None)

    @property
    def is_resumable(self) -> bool:
        """Whether its data is fresh enough for a run that has not asked for this very folder."""
        if self.ending == "incomplete":
            return 0 <= time.time() - (self.incomplete_at or 0) < RESUMABLE_SECONDS
        return not self.finished

    def writer(self, number: int) -> str:
        """Names a worker, its store and its files."""
        return f"{self.node}{number}"


class Status(msgspec.Struct):
    """What one writer had committed when it last said so, for readers of a live crawl."""

    at: float = 0.0
    #: The committed length of each of its files.
    lengths: dict[str, int] = {}
    tally: dict[str, int] = {}
    queued: int = 0
    hosts: int = 0
    #: The URLs of parked hosts, by cause.
    parked: dict[str, int] = {}
    #: Numbers the writer's commits. A store with a lower number has lost some.
    commit: int = 0
    #: When a repair last took records out of its files.
    repaired_at: float = 0.0

    def parked_urls(self) -> dict[str, int]:
        """Those set aside, and those in the queues of parked hosts, by cause."""
        return Counter(by_cause(self.tally, Group.PARKED)) + Counter(self.parked)

    @classmethod
    def sum(cls, statuses: Iterable[Status]) -> Status:
        tally, parked, total = Counter[str](), Counter[str](), cls()
        for status in statuses:
            total.at = max(total.at, status.at)
            total.repaired_at = max(total.repaired_at, status.repaired_at)
            total.lengths |= status.lengths
            total.queued += status.queued
            total.hosts += status.hosts
            tally.update(status.tally)
            parked.update(status.parked)
        total.tally, total.parked = dict(tally), dict(parked)
        return total


def _lock_with_retries(file: IO[bytes]) -> None:
    """A reader, such as the dashboard, holds the lock for an instant to see if a crawl runs."""
    for _ in range(10):
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


class CrawlFolder:
    """The folder of one crawl. Any number of readers may use it, but one crawl at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "crawl.json"
        self._free = 0
        #: For a new folder: the last one of the same command.
        self.follows: Path | None = None
        self._lock: IO[bytes] | None = None

    @classmethod
    def existing(cls, path: str | Path) -> CrawlFolder:
        return cls.with_manifest(path)[0]

    @classmethod
    def with_manifest(cls, path: str | Path) -> tuple[CrawlFolder, Manifest]:
        folder = cls(Path(path))
        if (manifest := folder.manifest()) is None:
            raise UserError(f"{path} is not a crawl folder: it has no crawl.json")
        return folder, manifest

    @classmethod
    def for_command(
        cls, root: Path, spider: str, arguments: Mapping[str, Any], *, even_finished: bool = False
    ) -> CrawlFolder:
        """The resumable crawl of this spider with these arguments, or else a new folder."""
        identity = xxh3_64_hexdigest(msgspec.json.encode(arguments, order="sorted"))[:8]
        stem = re.sub(r"[^\w-]", "_", spider) + "-" + identity
        serials = (path.name.rpartition("-")[2] for path in root.glob(f"{stem}-*"))
        last = max((int(serial) for serial in serials if serial.isdecimal()), default=1)
        latest = cls(root / f"{stem}-{last}")
        if even_finished or not (manifest := latest.manifest()) or manifest.is_resumable:
            return latest
        folder = cls(root / f"{stem}-{last + 1}")
        folder.follows = latest.path
        return folder

    def manifest(self) -> Manifest | None:
        if not self._manifest.is_file():
            return None
        version = read_json(self._manifest, dict).get("format")
        if version != FORMAT:
            raise UserError(
                f"{self.path} is in format {version}, and this webcrawl reads format {FORMAT}"
            )
        return read_json(self._manifest, Manifest)

    def claim(self, spider: str) -> Manifest:
        """Lock the folder for this process, creating it if need be."""
        if not self._manifest.exists() and any(
            (self.path / name).exists() for name in ("state", "warc", "items")
        ):
            raise UserError(f"{self.path} holds other data, and no crawl.json: name a new folder")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = (self.path / "lock").open("ab")
        try:
            _lock_with_retries(self._lock)
        except BlockingIOError:
            self.release()
            raise UserError(f"{self.path} is in use by another crawl that is running") from None
        manifest = self.manifest() or Manifest(FORMAT, spider, time.time())
        if manifest.spider != spider:
            raise UserError(f"{self.path} belongs to the spider {manifest.spider}, not {spider}")
        return manifest

    def is_claimed(self) -> bool:
        """Whether a crawl is running in it."""
        try:
            with (self.path / "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def lock_descriptor(self) -> int:
        assert self._lock is not None
        return self._lock.fileno()

    @property
    def mailbox_path(self) -> Path:
        return self.path / "state" / "mailbox.sqlite"

    def release(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def check_free_space(self, reserve: int, *, fit_to_disk: bool) -> None:
        """With `fit_to_disk`, the reserve is at most a tenth of the disk."""
        total, _, free = shutil.disk_usage(self.path)
        reserve = min(reserve, total // 10) if fit_to_disk else reserve
        used, self._free = self._free - free, free
        # On a small disk, a fast crawl could use up the reserve before the next check.
        if reserve and free < (reserve := max(reserve, 2 * used)):
            raise UserError(
                f"Only {free / 1e6:,.0f} MB are free on the disk of {self.path}, and "
                f"{reserve / 1e6:,.0f} MB are to stay free (MIN_FREE_DISK)"
            )

    def save(self, manifest: Manifest) -> None:
        write_json(self._manifest, manifest, durable=True)

    def state_path(self, writer: str) -> Path:
        return self.path / "state" / writer

    def publish(self, writer: str, status: Status) -> None:
        (self.path / "status").mkdir(exist_ok=True)
        write_json(self.path / "status" / f"{writer}.json", status)

    def statuses(self) -> dict[str, Status]:
        """A status is not synced, so a power cut can tear it. Such a one is left out."""
        found = {}
        for path in sorted(self.path.glob("status/*.json")):
            with suppress(UserError):
                found[path.stem] = read_json(path, Status)
        return found

    def total(self) -> Status:
        """The sum of the writers' statuses."""
        return Status.sum(self.statuses().values())

    def lengths(self) -> dict[str, int]:
        """How much of each output file is committed, and so safe to read."""
        return self.total().lengths
