"""Finds near duplicates among the pages of a domain, by an index of sketches in the store."""

from __future__ import annotations

from msgspec import msgpack

from webcrawl.features.traps.sketches import NEAR, Sketch
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store
from webcrawl.urls import registered_domain

_BAND, _PAGE, _COPIES = b"b", b"p", b"c"
_decode_page = msgpack.Decoder(tuple[str, bytes]).decode


class DuplicateIndex:
    def __init__(self, store: Store) -> None:
        self._store = store

    def original_of(self, host: Host, url: str, sketch: Sketch) -> str | None:
        """The earlier page that this one nearly repeats. If there is none, it is indexed."""
        if not sketch.features:
            return None
        store, prefix, page_id = (
            self._store,
            keys.shard_prefix(keys.SKETCHES, host.shard),
            keys.digest(url),
        )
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
