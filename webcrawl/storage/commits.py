"""What each writer's store says of its last commit. It outranks the writer's status file."""

from __future__ import annotations

from contextlib import closing
from typing import TypeVar

from msgspec import Struct, msgpack

from webcrawl.storage.damage import DamageError
from webcrawl.storage.database import Database
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.outputs import sizes_on_disk

COMMIT_KEY = b"C"

_D = TypeVar("_D", bound=Database)


class Commit(Struct):
    """What a store keeps of its last commit."""

    lengths: dict[str, int] = {}
    tally: dict[str, int] = {}
    notes: dict[str, bytes] = {}
    number: int = 0
    repaired_at: float = 0.0

    @classmethod
    def of(cls, store: Database) -> Commit:
        value = store.get(COMMIT_KEY)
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


def open_to_read(folder: CrawlFolder, writer: str, kind: type[_D]) -> _D:
    """Opening a store to write would make one that is missing, and drop what a cut log holds."""
    path = folder.state_path(writer)
    for part in path.parent, path:
        if not part.exists():
            raise DamageError(folder.path, f"{part} is missing")
    return kind(path, read_only=True)


def last_statuses(folder: CrawlFolder) -> dict[str, Status]:
    """Where a status is lost, the store is asked."""
    statuses = folder.statuses()
    if not folder.is_claimed():  # or a writer may be short of its first commit
        for writer in sizes_on_disk(folder.path).keys() - statuses.keys():
            with closing(open_to_read(folder, writer, Database)) as store:
                statuses[writer] = Commit.of(store).status()
    return statuses


def rolled_back(folder: CrawlFolder, writer: str, source: str) -> DamageError:
    cause = f"{folder.state_path(writer)} lacks commits that {source} tells of"
    return DamageError(folder.path, f"{cause}: its files were cut, or it is an older copy")
