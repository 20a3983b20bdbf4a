"""The TRAPS table: what is learned about hosts, and the URLs that are held back for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from msgspec import Struct, msgpack

from webcrawl.features.traps.evidence import HostEvidence
from webcrawl.frontier import keys
from webcrawl.frontier.records import Entry, encode
from webcrawl.frontier.store import Store
from webcrawl.lru import MB, LruDict

#: The kinds of key. Each is followed by the host's digest.
EVIDENCE, DECISIONS, HELD, BARREN, VARIANT, SITEMAPS = b"l", b"d", b"h", b"b", b"v", b"s"

_EVIDENCE_BYTES = 24 * MB


class Held(Struct, array_like=True):
    entry: Entry
    #: The pattern or parameter that it was turned away for.
    decision: str
    #: The cause in its URL record. Empty if it is let through, to test the decision.
    reason: str


decode_held = msgpack.Decoder(Held).decode
_decode_evidence = msgpack.Decoder(HostEvidence).decode
_decode_decisions = msgpack.Decoder(tuple[str, list[str]]).decode


def host_key(kind: bytes, host_id: bytes, rest: bytes = b"") -> bytes:
    return keys.TRAPS + host_id[:1] + kind + host_id[1:] + rest


def key_for_url(kind: bytes, url_key: bytes) -> bytes:
    return host_key(kind, url_key[1:])


def _weigh(host_id: bytes, learned: HostEvidence) -> int:
    """Its names and values are cut short, so it is enough to count them."""
    parts = sum(4 + len(known.values) + len(known.places) for known in learned.parameters.values())
    return 100 * (4 + 3 * len(learned.patterns) + parts)


class TrapRecords:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._learned = LruDict(_EVIDENCE_BYTES, _weigh)
        #: Hosts whose lore has to be written at the next commit.
        self.changed: set[bytes] = set()

    def learned(self, host_id: bytes) -> HostEvidence:
        if (learned := self._learned.get(host_id)) is None:
            saved = self._store.get(host_key(EVIDENCE, host_id))
            learned = self._learned.add(
                host_id, _decode_evidence(saved) if saved else HostEvidence()
            )
        return learned

    def save(self) -> None:
        for host_id in self.changed:
            learned = self._learned.add(host_id, self._learned[host_id])
            self._store.put(host_key(EVIDENCE, host_id), encode(learned))
        self.changed.clear()
        self._learned.trim()

    def forget(self, shards: set[int]) -> None:
        self._learned.discard_if(lambda host_id: host_id[0] in shards)
        self.changed &= self._learned.keys()

    def publish(self, host_id: bytes, host_name: str, decisions: list[str]) -> None:
        value = encode((host_name, decisions)) if decisions else None
        self._store.put(host_key(DECISIONS, host_id), value)

    def hold(self, url_key: bytes, held: Held) -> None:
        self._store.put_listed(
            host_key(HELD, url_key[1:10]), key_for_url(HELD, url_key), encode(held)
        )

    def held(self, url_key: bytes) -> Held | None:
        saved = self._store.get(key_for_url(HELD, url_key))
        return decode_held(saved) if saved else None

    def held_on(self, host_id: bytes) -> Iterator[Held]:
        found = self._store.first(host_key(HELD, host_id), sys.maxsize)
        return (decode_held(value) for _, value in found)

    def held_in(self, shard: int) -> Iterator[Held]:
        """Only those that are committed."""
        return (decode_held(value) for _, value in self._store.scan(_in_shard(HELD, shard)))


def decisions(store: Store) -> Iterator[tuple[str, list[str]]]:
    """Each host that has retired patterns or ignored parameters, with their names."""
    for shard in range(256):
        for _, value in store.scan(_in_shard(DECISIONS, shard)):
            yield _decode_decisions(value)


def _in_shard(kind: bytes, shard: int) -> bytes:
    return keys.shard_prefix(keys.TRAPS, shard) + kind
