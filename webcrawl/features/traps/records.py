"""The TRAPS table: what is learned about hosts, and the URLs that are kept out for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from msgspec import Struct, msgpack

from webcrawl.features.traps.evidence import HostEvidence
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, encode
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
from webcrawl.lru import MB


class Trapped(Struct, array_like=True):
    entry: Entry
    #: The pattern or parameter that it is kept out for.
    decision: str
    #: As in its URL record. Empty if it is let through, to test the decision.
    cause: str


_decode = msgpack.Decoder(Trapped).decode


def _weigh(host_id: bytes, learned: HostEvidence) -> int:
    """Its names and values are cut short, so it is enough to count them."""
    parts = sum(4 + len(known.values) + len(known.places) for known in learned.parameters.values())
    return 100 * (4 + 3 * len(learned.patterns) + parts)


class TrapRecords(Table[HostEvidence]):
    def __init__(self, store: Store) -> None:
        super().__init__(store, HostEvidence, keys.TRAPS, keys.EVIDENCE, 24 * MB, _weigh)

    def of(self, host: Host) -> HostEvidence:
        return self.get(host.id) or self.loaded.add(host.id, HostEvidence())

    def publish(self, host: Host, decisions: list[str]) -> None:
        value = encode((host.name, decisions)) if decisions else None
        self._store.put(keys.in_section(keys.TRAPS, keys.DECISIONS, host.id), value)

    def keep_out(self, host: Host, url_key: bytes, trapped: Trapped) -> None:
        prefix = keys.in_section(keys.TRAPS, keys.TRAPPED, host.id)
        self._store.put_listed(prefix, keys.trap_key(keys.TRAPPED, url_key), encode(trapped))

    def trapped(self, url_key: bytes) -> Trapped | None:
        saved = self._store.get(keys.trap_key(keys.TRAPPED, url_key))
        return _decode(saved) if saved else None

    def trapped_on(self, host: Host) -> Iterator[Trapped]:
        found = self._store.first(keys.in_section(keys.TRAPS, keys.TRAPPED, host.id), sys.maxsize)
        return (_decode(value) for _, value in found)

    def trapped_in(self, shard: int) -> Iterator[Trapped]:
        """Only those that are committed."""
        found = self._store.scan(keys.shard_prefix(keys.TRAPS, shard) + keys.TRAPPED)
        return (_decode(value) for _, value in found)
