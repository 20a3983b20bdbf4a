"""Puts each exchange in the archive, and reads back one whose visit was cut short."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from hashlib import sha256

from msgspec import msgpack
from scrapy.settings import BaseSettings

from webcrawl import __version__
from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.extraction.file_formats import sniff_media
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.records import Archived, Original, encode
from webcrawl.frontier.store import Store
from webcrawl.frontier.visits import Visit
from webcrawl.net.spool import SPILL_AT
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.partials import Partials
from webcrawl.storage.warc import copy_payload, read_exchange, record_id_at
from webcrawl.storage.warc_records import payload_digest
from webcrawl.storage.warc_writer import WarcWriter


class Archiving:
    def __init__(
        self,
        folder: CrawlFolder,
        checkpoint: Checkpoint,
        settings: BaseSettings,
        on_write_failure: Callable[[OSError], None],
    ) -> None:
        self._folder, self._on_write_failure = folder, on_write_failure
        self._flush = checkpoint.outputs.flush
        self.partials = Partials(folder.path / "partial" / checkpoint.writer)
        info = {
            "software": f"webcrawl/{__version__}",
            "http-header-user-agent": settings["USER_AGENT"] or "",
            "robots": "obey" if settings.getbool("ROBOTSTXT_OBEY") else "ignore",
        }
        writer = WarcWriter(checkpoint.outputs, settings.getint("WARC_MAX_SIZE"), info)
        enabled = settings.getbool("WARC_ENABLED")
        self._archive = Archive(writer, checkpoint.store) if enabled else None

    async def add(self, exchange: Exchange, visit: Visit | None) -> None:
        archived = None
        if exchange.body_file and visit:  # in case no pipeline takes it
            visit.deferred.append(partial(self.partials.discard, exchange.body_file))
        try:
            if self._archive and exchange.body_file:
                archived = await self._archive.add_file(exchange)
            elif self._archive and visit and visit.repeats and (first := visit.repeats(exchange)):
                archived = self._archive.add_repeat(exchange, first)
            elif self._archive:
                archived = self._archive.add(exchange, document=visit is not None)
        except OSError as error:
            self._on_write_failure(error)
            raise
        if visit is not None:
            visit.exchange, visit.archived = exchange, archived

    def add_rendering(self, url: str, html: bytes, original: WarcPosition | None) -> None:
        if self._archive:
            self._flush()
            folder, original_id = self._folder.path, None
            if original and (folder / original.file).exists():
                original_id = record_id_at(folder, original)
            self._archive.add_rendering(url, html, original_id)

    def first_to_show(self, url: str, html: bytes) -> str | None:
        return self._archive.first_to_show(url, html) if self._archive else None

    async def read_back(self, visit: Visit, *, to_disk: bool) -> Exchange | None:
        """The response that an earlier run archived for this visit, if it is in this folder.

        With `to_disk`, a large image, video or PDF comes as a `body_file`.
        """
        folder = self._folder.path
        if not visit.archived or not (folder / (position := visit.archived.position).file).exists():
            return None
        exchange = read_exchange(folder, position, SPILL_AT)
        if len(exchange.body) == SPILL_AT:
            if to_disk and exchange.status == 200 and sniff_media(exchange.body):
                exchange.body, exchange.truncated = b"", None
                exchange.body_file = self.partials.begin(exchange.url, None)
                try:
                    await asyncio.to_thread(copy_payload, folder, position, exchange.body_file)
                except OSError as error:
                    self._on_write_failure(error)
                    raise
            else:
                exchange = read_exchange(folder, position)
        visit.exchange = exchange
        return exchange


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
