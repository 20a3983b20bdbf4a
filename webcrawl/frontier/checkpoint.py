"""One writer's store and output files, committed together.

The order is what makes a crash harmless: outputs are flushed and synced, and only then does
one write record their lengths with every change to the frontier. Opening cuts the outputs
back to those lengths.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct, msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Changes, Store
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.outputs import Outputs


class _Saved(Struct):
    lengths: dict[str, int] = {}
    tally: dict[str, int] = {}
    notes: dict[str, bytes] = {}


class Checkpoint:
    def __init__(self, folder: CrawlFolder, writer: str) -> None:
        self._folder, self.writer = folder, writer
        path = folder.state_path(writer)
        # Private, as it can hold cookies and the passwords in queued requests.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self.store = Store(path)
        value = self.store.get(keys.CHECKPOINT)
        saved = msgpack.decode(value, type=_Saved) if value else _Saved()
        self.outputs = Outputs(folder.path, writer, saved.lengths)
        #: Counts of what was fetched, failed and skipped, over all runs.
        self.tally = Counter(saved.tally)
        #: Small values that other parts want committed.
        self.notes = saved.notes
        #: As of the last commit.
        self.status = Status(lengths=saved.lengths, tally=saved.tally)

    async def commit(
        self, status: Status, before_writing: Callable[[Changes], Awaitable[None]] | None = None
    ) -> Changes:
        """Commit everything up to this call. After an error, only `close` may follow."""
        status.lengths = self.outputs.flush()
        status.tally = {name: count for name, count in self.tally.items() if count}
        self.store.put(keys.CHECKPOINT, encode(_Saved(status.lengths, status.tally, self.notes)))
        changes = self.store.seal()
        await asyncio.to_thread(self.outputs.sync)
        if before_writing:
            await before_writing(changes)
        self.store.write_sealed()
        await asyncio.to_thread(self._publish, status)
        self.status = status
        return changes

    def _publish(self, status: Status) -> None:
        self.store.sync()
        self._folder.publish(self.writer, status)

    def close(self) -> None:
        # Whatever matters was committed before, or its failure reported.
        for part in self.outputs, self.store:
            with suppress(OSError):
                part.close()
