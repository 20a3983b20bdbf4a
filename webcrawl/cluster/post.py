"""Links on their way to other shards, and from them."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import msgpack

from webcrawl.cluster.hub import Hub
from webcrawl.frontier.records import Entry, encode
from webcrawl.shards import PRIVATE_SHARD, shard_of

_ENTRIES_PER_LETTER = 200
_decode_letter = msgpack.Decoder(list[Entry]).decode


class Post:
    """A letter may come twice, which the seen set makes harmless, but it is never lost.

    It is sent before the page that it came from is acknowledged, and is deleted only once its
    entries are committed.
    """

    def __init__(self, hub: Hub, served: set[int]) -> None:
        self._hub, self._served = hub, served
        self._outbox: defaultdict[int, list[Entry]] = defaultdict(list)
        self._unsent: defaultdict[int, list[bytes]] = defaultdict(list)
        self._sending = asyncio.Lock()
        #: The id of the last letter read in each shard, and those not yet committed.
        self._read: dict[int, bytes] = {}
        self._newly_read: dict[int, bytes] = {}

    def is_abroad(self, host: str, via: bytes) -> bool:
        """Whether an entry for `host`, found on the page `via`, has to go by post."""
        shard = shard_of(host)
        if self._hub.holds_shards and shard != PRIVATE_SHARD:
            # Each shard commits by itself there, so even one of our own may miss a commit.
            return not via or via[1] != shard or shard not in self._served
        return shard not in self._served

    def forward(self, host: str, entry: Entry) -> None:
        self._outbox[shard_of(host)].append(entry)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._outbox.values())) + len(self._unsent)

    async def send(self) -> None:
        async with self._sending:
            while self._outbox:
                shard, entries = self._outbox.popitem()
                for start in range(0, len(entries), _ENTRIES_PER_LETTER):
                    self._unsent[shard].append(encode(entries[start : start + _ENTRIES_PER_LETTER]))
            if self._unsent:
                await self._hub.send(self._unsent)
                self._unsent.clear()

    async def receive(self, admit: Callable[[Entry], object]) -> bool:
        """Admit some of the mail. False if there was none."""
        after = {s: self._read.get(s, b"") for s in self._served if s != PRIVATE_SHARD}
        letters = await self._hub.receive(after) if after else {}
        for shard, found in letters.items():
            if shard in self._served:
                for _, body in found:
                    for entry in _decode_letter(body):
                        admit(entry)
                self._read[shard] = self._newly_read[shard] = found[-1][0]
                await asyncio.sleep(0)
        return bool(letters)

    def take_read(self) -> dict[int, bytes]:
        """The letters that the commit being sealed makes it safe to delete."""
        read, self._newly_read = self._newly_read, {}
        return read

    def forget(self, shards: Iterable[int]) -> None:
        for shard in shards:
            self._read.pop(shard, None)
            self._newly_read.pop(shard, None)
