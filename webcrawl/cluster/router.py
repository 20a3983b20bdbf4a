"""Links on their way to other shards, and from them."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import msgpack

from webcrawl import clock
from webcrawl.cluster.hub import LETTERS_PER_READ, Hub
from webcrawl.frontier.records import Entry, encode
from webcrawl.shards import PRIVATE_SHARD

_ENTRIES_PER_LETTER = 200
#: Redis may forget the last seconds before a restart or a failover.
_KEEP_SENT = 10.0
_decode_letter = msgpack.Decoder(list[Entry]).decode


class Mail(NamedTuple):
    any: bool
    #: Some may have been left for the next read.
    more: bool


class Router:
    """A letter may come twice, which the seen set makes harmless, but it is never lost.

    It is sent before the page that it came from is acknowledged, and is deleted only once its
    entries are committed.
    """

    def __init__(self, hub: Hub, served: set[int]) -> None:
        self._hub, self._served = hub, served
        self._outbox: defaultdict[int, list[Entry]] = defaultdict(list)
        self._unsent: defaultdict[int, list[bytes]] = defaultdict(list)
        self._sent: deque[tuple[float, dict[int, list[bytes]]]] = deque()
        self.sent_at = 0.0
        self._sending = asyncio.Lock()
        #: The id of the last letter read in each shard, and those not yet committed.
        self._read: dict[int, bytes] = {}
        self._newly_read: dict[int, bytes] = {}

    def is_remote(self, shard: int, via: bytes) -> bool:
        """Whether an entry for `shard`, found on the page `via`, has to go by post."""
        if self._hub.holds_shards and shard != PRIVATE_SHARD:
            # Each shard commits by itself there, so even one of our own may miss a commit.
            return not via or via[1] != shard or shard not in self._served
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
                for start in range(0, len(entries), _ENTRIES_PER_LETTER):
                    self._unsent[shard].append(encode(entries[start : start + _ENTRIES_PER_LETTER]))
            if self._unsent:
                await self._hub.send(self._unsent)
                if self._hub.holds_shards:
                    self._sent.append((clock.now(), self._unsent))
                self._unsent = defaultdict(list)

    def forget_sent(self) -> None:
        """Call when the hub is known to have been up all along."""
        while self._sent and self._sent[0][0] < clock.now() - _KEEP_SENT:
            self._sent.popleft()

    async def start_over(self) -> None:
        """The hub may have lost recent letters, and may number new ones below those read."""
        self._read.clear()
        self._newly_read.clear()
        async with self._sending:
            while self._sent:
                for shard, bodies in self._sent.popleft()[1].items():
                    self._unsent[shard] += bodies

    async def receive(self, admit: Callable[[Entry], object]) -> Mail:
        """Admit some of the mail."""
        after = {s: self._read.get(s, b"") for s in self._served if s != PRIVATE_SHARD}
        letters = await self._hub.receive(after) if after else {}
        for shard, found in letters.items():
            if shard in self._served:
                for _, body in found:
                    for entry in _decode_letter(body):
                        admit(entry)
                self._read[shard] = self._newly_read[shard] = found[-1][0]
                await asyncio.sleep(0)
        return Mail(bool(letters), LETTERS_PER_READ in map(len, letters.values()))

    def take_read(self) -> dict[int, bytes]:
        """The letters that the commit being sealed makes it safe to delete."""
        read, self._newly_read = self._newly_read, {}
        return read

    def forget(self, shards: Iterable[int]) -> None:
        for shard in shards:
            self._read.pop(shard, None)
            self._newly_read.pop(shard, None)
