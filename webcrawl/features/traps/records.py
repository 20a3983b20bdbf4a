"""What is stored: the evidence on hosts, the URLs that it keeps out, and pages' sketches."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from msgspec import Struct, msgpack

from webcrawl.features.traps.evidence import HostEvidence
from webcrawl.features.traps.sketches import NEAR, Sketch
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, encode
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
from webcrawl.lru import MB
from webcrawl.urls import registered_domain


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


_BAND, _PAGE, _COPIES = b"b", b"p", b"c"
_decode_page = msgpack.Decoder(tuple[str, bytes]).decode


class DuplicateIndex:
    """Finds near duplicates among the pages of a domain."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def original_of(self, host: Host, url: str, sketch: Sketch) -> str | None:
        """The earlier page that this one nearly repeats. If there is none, it is indexed."""
        if not sketch.features:
            return None
        store, page_id = self._store, keys.digest(url)
        prefix = keys.shard_prefix(keys.SKETCHES, host.shard)
        domain = int.from_bytes(keys.digest(registered_domain(host.name)))
        bands = [prefix + _BAND + (band ^ domain).to_bytes(8) for band in sketch.bands()]
        for other_id in dict.fromkeys(map(store.get, bands)):
            # After a crash, or on a revisit, a page may find itself.
            if other_id and other_id != page_id and (saved := store.get(prefix + _PAGE + other_id)):
                original, packed = _decode_page(saved)
                if sketch.similarity(packed) >= NEAR:
                    return original
        store.put(prefix + _PAGE + page_id, encode((url, sketch.packed())))
        for band in bands:
            store.put(band, page_id)
        return None

    def count_copy(self, host: Host, original: str) -> int:
        """How many copies `original` has, with this one."""
        key = keys.shard_prefix(keys.SKETCHES, host.shard) + _COPIES + keys.digest(original)
        copies = int(self._store.get(key) or 0) + 1
        self._store.put(key, b"%d" % copies)
        return copies
