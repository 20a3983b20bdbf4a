"""Archives each exchange, and a payload that was seen before only as a reference to it."""

from __future__ import annotations

from msgspec import msgpack

from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.frontier import keys
from webcrawl.frontier.records import Archived, encode
from webcrawl.frontier.store import Store
from webcrawl.storage.warc import WarcWriter, payload_digest

_decode_original = msgpack.Decoder(tuple[WarcPosition, str, float]).decode


class Archive:
    def __init__(self, writer: WarcWriter, store: Store) -> None:
        self._writer, self._store = writer, store

    def add(self, exchange: Exchange, *, document: bool = True) -> Archived:
        digest = payload_digest(exchange)
        whole = exchange.status == 200 and not exchange.truncated
        if not (document and whole and (exchange.body or exchange.body_file)):
            return Archived(self._writer.write(exchange, digest), digest)
        # The same bytes under another Content-Encoding would be another document.
        key = keys.PAYLOADS + digest + (exchange.header(b"content-encoding") or b"")[:8]
        if saved := self._store.get(key):
            original, url, fetched_at = _decode_original(saved)
            position = self._writer.write_revisit(exchange, digest, original, url, fetched_at)
            return Archived(position, digest, url if url != exchange.url else None)
        position = self._writer.write(exchange, digest)
        self._store.put(key, encode((position, exchange.url, exchange.fetched_at)))
        return Archived(position, digest)
