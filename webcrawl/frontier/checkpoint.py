"""One writer's store and output files, committed together.

The order is what makes a crash harmless: outputs are flushed and synced, and only then does
one write record their lengths with every change to the frontier. Opening cuts the outputs
back to those lengths. The status comes last, so it is never ahead of a sound store.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from webcrawl import clock
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store
from webcrawl.storage.commits import COMMIT_KEY, Commit, rolled_back
from webcrawl.storage.damage import DamageError
from webcrawl.storage.database import Changes
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.outputs import Outputs


class Checkpoint:
    """Opens a writer's store and files as of its last commit, and makes the next ones."""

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
        self.store.put(COMMIT_KEY, encode(saved))
        return self.store.seal()

    def _publish(self, status: Status) -> None:
        self.store.sync()
        self._folder.publish(self.writer, status)

    def close(self) -> None:
        # Whatever matters was committed before, or its failure reported.
        for part in self.outputs, self.store:
            with suppress(OSError, DamageError):
                part.close()
