"""One writer's store and output files, committed together.

The order is what makes a crash harmless: outputs are flushed and synced, and only then does
one write record their lengths with every change to the frontier. Opening cuts the outputs
back to those lengths. The status comes last, so it is never ahead of a sound store.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from msgspec import Struct, msgpack

from webcrawl import clock
from webcrawl.components.startup.logged_items import LoggedItems
from webcrawl.frontier import keys
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Changes, Store
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.outputs import Outputs, sizes_on_disk


class Commit(Struct):
    """What a store keeps of its last commit."""

    lengths: dict[str, int] = {}
    tally: dict[str, int] = {}
    notes: dict[str, bytes] = {}
    number: int = 0
    repaired_at: float = 0.0

    @classmethod
    def of(cls, store: Store) -> Commit:
        value = store.get(keys.CHECKPOINT)
        return msgpack.decode(value, type=cls) if value else cls()

    def status(self, at: float = 0.0) -> Status:
        return Status(
            at, self.lengths, self.tally, commit=self.number, repaired_at=self.repaired_at
        )

    def is_behind(self, status: Status) -> bool:
        """Whether `status` tells of a later commit."""
        if status.repaired_at != self.repaired_at:  # a repair may have shortened the files
            return status.repaired_at > self.repaired_at
        return self.number < status.commit or any(
            length > self.lengths.get(name, 0) for name, length in status.lengths.items()
        )


def open_to_read(folder: CrawlFolder, writer: str) -> Store:
    """Opening a store to write would make one that is missing, and drop what a cut log holds."""
    path = folder.state_path(writer)
    for part in path.parent, path:
        if not part.exists():
            raise DamageError(folder.path, f"{part} is missing")
    return Store(path, read_only=True)


def read_commit(folder: CrawlFolder, writer: str) -> Commit:
    with closing(open_to_read(folder, writer)) as store:
        return Commit.of(store)


def last_statuses(folder: CrawlFolder) -> dict[str, Status]:
    """Where a status is lost, the store is asked."""
    statuses = folder.statuses()
    if not folder.is_claimed():  # or a writer may be short of its first commit
        for writer in sizes_on_disk(folder.path).keys() - statuses.keys():
            statuses[writer] = read_commit(folder, writer).status()
    return statuses


def rolled_back(folder: CrawlFolder, writer: str, witness: str) -> DamageError:
    cause = f"{folder.state_path(writer)} lacks commits that {witness} tells of"
    return DamageError(folder.path, f"{cause}: its files were cut, or it is an older copy")


class Checkpoint:
    def __init__(self, folder: CrawlFolder, writer: str) -> None:
        self._folder, self.writer = folder, writer
        path = folder.state_path(writer)
        # Private, as it can hold cookies and the passwords in queued requests.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self.store = Store(path)
        saved, status = Commit.of(self.store), folder.statuses().get(writer)
        if status and saved.is_behind(status):
            raise rolled_back(folder, writer, f"status/{writer}.json")
        self.outputs = Outputs(folder.path, writer, saved.lengths)
        #: Counts of what was fetched, failed and skipped, over all runs.
        self.tally = Counter(saved.tally)
        #: Small values that other parts want committed.
        self.notes = saved.notes
        #: As of the last commit.
        self.status = saved.status()
        if held := LoggedItems(self.store, self.tally):
            self.outputs.holds_item = held.take

    async def commit(
        self, status: Status, before_writing: Callable[[Changes], Awaitable[None]] | None = None
    ) -> Changes:
        """Commit everything up to this call. After an error, only `close` may follow."""
        changes = self._seal(status)
        await asyncio.to_thread(self.outputs.sync)
        if before_writing:
            await before_writing(changes)
        self.store.write_sealed()
        await asyncio.to_thread(self._publish, status)
        self.status = status
        return changes

    def commit_now(self) -> None:
        """`commit`, for when no crawl is running."""
        self._seal(status := Status(clock.now()))
        self.outputs.sync()
        self.store.write_sealed()
        self._publish(status)
        self.status = status

    def _seal(self, status: Status) -> Changes:
        status.lengths = self.outputs.flush()
        status.tally = {name: count for name, count in self.tally.items() if count}
        status.commit, status.repaired_at = self.status.commit + 1, self.status.repaired_at
        saved = Commit(status.lengths, status.tally, self.notes, status.commit, status.repaired_at)
        self.store.put(keys.CHECKPOINT, encode(saved))
        return self.store.seal()

    def _publish(self, status: Status) -> None:
        self.store.sync()
        self._folder.publish(self.writer, status)

    def close(self) -> None:
        # Whatever matters was committed before, or its failure reported.
        for part in self.outputs, self.store:
            with suppress(OSError, DamageError):
                part.close()
