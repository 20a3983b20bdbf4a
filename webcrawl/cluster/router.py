"""Forwards entries in batches to their shard's inbox, and reads this worker's own inboxes."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import msgpack

from webcrawl import clock
from webcrawl.cluster.hub import BATCHES_PER_READ, Hub
from webcrawl.frontier.keys import SHARD
from webcrawl.frontier.records import Entry, encode
from webcrawl.shards import PRIVATE_SHARD

_ENTRIES_PER_BATCH = 200
#: Redis may forget the last seconds before a restart or a failover.
_KEEP_SENT_SECONDS = 10.0
_decode_batch = msgpack.Decoder(list[Entry]).decode


class Received(NamedTuple):
    any: bool
    #: An inbox may have more batches for the next read.
    more: bool


class Router:
    """A batch may arrive twice, which the seen set makes harmless, but it is never lost.

    It is sent before the page that its links came from is acknowledged, and it is deleted from the
    inbox only once its entries are committed.
    """

    def __init__(self, hub: Hub, served: set[int]) -> None:
        self._hub, self._served = hub, served
        self._outbox: defaultdict[int, list[Entry]] = defaultdict(list)
        self._unsent: defaultdict[int, list[bytes]] = defaultdict(list)
        self._sent: deque[tuple[float, dict[int, list[bytes]]]] = deque()
        self.sent_at = 0.0
        self._sending = asyncio.Lock()
        #: The id of the last batch read from each inbox, and those ids that are not yet committed.
        self._last_read: dict[int, bytes] = {}
        self._uncommitted: dict[int, bytes] = {}

    def is_remote(self, shard: int, via: bytes) -> bool:
        """Whether an entry for `shard`, found on the page `via`, must go through an inbox."""
        if self._hub.holds_shards and shard != PRIVATE_SHARD:
            # Redis commits each shard separately, so even another shard of ours may miss a commit.
            return not via or via[SHARD] != shard or shard not in self._served
        return shard not in self._served

    def forward(self, shard: int, entry: Entry) -> None:
        self._outbox[shard].append(entry)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._outbox.values())) + len(self._unsent)

    async def send(self) -> None:
        async with self._sending:
            self.sent_at = clock.now()
            while self._outbox:
                shard, entries = self._outbox.popitem()
                for start in range(0, len(entries), _ENTRIES_PER_BATCH):
                    self._unsent[shard].append(encode(entries[start : start + _ENTRIES_PER_BATCH]))
            if self._unsent:
                await self._hub.send(self._unsent)
                if self._hub.holds_shards:
                    self._sent.append((clock.now(), self._unsent))
                self._unsent = defaultdict(list)

    def forget_sent(self) -> None:
        """Call when the hub is known to have been up all along."""
        while self._sent and self._sent[0][0] < clock.now() - _KEEP_SENT_SECONDS:
            self._sent.popleft()

    async def start_over(self) -> None:
        """The hub may have lost recent batches, and may number new ones below those read."""
        self._last_read.clear()
        self._uncommitted.clear()
        async with self._sending:
            while self._sent:
                for shard, bodies in self._sent.popleft()[1].items():
                    self._unsent[shard] += bodies

    async def receive(self, admit: Callable[[Entry], object]) -> Received:
        """Admit the entries of the next few batches in each inbox."""
        after = {s: self._last_read.get(s, b"") for s in self._served if s != PRIVATE_SHARD}
        batches = await self._hub.receive(after) if after else {}
        for shard, found in batches.items():
            if shard in self._served:
                for _, body in found:
                    for entry in _decode_batch(body):
                        admit(entry)
                self._last_read[shard] = self._uncommitted[shard] = found[-1][0]
                await asyncio.sleep(0)
        return Received(bool(batches), BATCHES_PER_READ in map(len, batches.values()))

    def take_read(self) -> dict[int, bytes]:
        """For each inbox, the last batch that can be deleted once the commit under way is done."""
        read, self._uncommitted = self._uncommitted, {}
        return read

    def forget(self, shards: Iterable[int]) -> None:
        for shard in shards:
            self._last_read.pop(shard, None)
            self._uncommitted.pop(shard, None)
