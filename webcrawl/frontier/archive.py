"""Archives each exchange, and a payload that was seen before only as a reference to it."""

from __future__ import annotations

import asyncio
from hashlib import sha256

from msgspec import msgpack

from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.frontier import keys
from webcrawl.frontier.records import Archived, Original, encode
from webcrawl.frontier.store import Store
from webcrawl.storage.warc_records import payload_digest
from webcrawl.storage.warc_writer import WarcWriter

decode_original = msgpack.Decoder(tuple[WarcPosition, str, float]).decode


class Archive:
    def __init__(self, writer: WarcWriter, store: Store) -> None:
        self._writer, self._store = writer, store

    def add_repeat(self, exchange: Exchange, original: Original) -> Archived:
        """Archive the answer to a revisit that found no change."""
        position, digest, fetched_at = original
        not_modified = exchange.status == 304
        differs = not not_modified and payload_digest(exchange) != digest
        position = self._writer.write_revisit(
            exchange, digest, position, exchange.url, fetched_at, not_modified, same_content=differs
        )
        return Archived(position, digest)

    def add(self, exchange: Exchange, *, document: bool = True) -> Archived:
        digest = payload_digest(exchange)
        whole = exchange.status == 200 and not exchange.truncated
        if not (document and whole and (exchange.body or exchange.body_file)):
            return Archived(self._writer.write(exchange, digest), digest)
        return self._as_revisit(exchange, digest) or self._as_original(
            exchange, digest, self._writer.write(exchange, digest)
        )

    async def add_file(self, exchange: Exchange) -> Archived:
        """`add` for a whole body on disk. The long steps run in a thread."""
        digest = await asyncio.to_thread(payload_digest, exchange)
        return self._as_revisit(exchange, digest) or self._as_original(
            exchange, digest, await self._writer.write_in_thread(exchange, digest)
        )

    def add_rendering(self, url: str, html: bytes, original_id: str | None) -> None:
        self._writer.write_rendering(url, html, original_id)

    def first_to_show(self, url: str, html: bytes) -> str | None:
        """An earlier URL that was rendered to the very same bytes."""
        key = keys.PAYLOADS + sha256(html).digest() + b"rendering"
        if (saved := self._store.get(key)) is None:
            self._store.put(key, url.encode())
        return saved.decode() if saved and saved.decode() != url else None

    def _as_revisit(self, exchange: Exchange, digest: bytes) -> Archived | None:
        if not (saved := self._store.get(_key(exchange, digest))):
            return None
        original, url, fetched_at = decode_original(saved)
        position = self._writer.write_revisit(exchange, digest, original, url, fetched_at)
        return Archived(position, digest, url if url != exchange.url else None)

    def _as_original(self, exchange: Exchange, digest: bytes, position: WarcPosition) -> Archived:
        original = position, exchange.url, exchange.fetched_at
        self._store.put(_key(exchange, digest), encode(original))
        return Archived(position, digest)


def _key(exchange: Exchange, digest: bytes) -> bytes:
    # The same bytes under another Content-Encoding would be another document.
    return keys.PAYLOADS + digest + (exchange.header(b"content-encoding") or b"")[:8]
