"""Archives each exchange, a payload that was seen before only as a reference, and reads back."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import msgpack
from scrapy.settings import BaseSettings

from webcrawl import __version__
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.extraction.file_formats import sniff_media
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.records import Archived, Original, encode
from webcrawl.frontier.visit import Visit
from webcrawl.net.spool import SPILL_AT
from webcrawl.storage.partials import Partials
from webcrawl.storage.warc import copy_payload, read_exchange, record_id_at
from webcrawl.storage.warc_records import payload_digest
from webcrawl.storage.warc_writer import WarcWriter

decode_original = msgpack.Decoder(tuple[WarcPosition, str, float]).decode


def payload_key(digest: bytes, encoding: bytes | None) -> bytes:
    """The same bytes under another Content-Encoding would be another document."""
    return keys.PAYLOADS + digest + (encoding or b"")[:8]


class Archive:
    def __init__(
        self, checkpoint: Checkpoint, settings: BaseSettings, fail: Callable[[OSError], None]
    ) -> None:
        self._outputs, self._store, self._fail = checkpoint.outputs, checkpoint.store, fail
        self._folder = checkpoint.outputs.folder
        #: Bodies on disk that are not yet stored.
        self.partials = Partials(self._folder / "partial" / checkpoint.writer)
        info = {
            "software": f"webcrawl/{__version__}",
            "http-header-user-agent": settings["USER_AGENT"] or "",
            "robots": "obey" if settings.getbool("ROBOTSTXT_OBEY") else "ignore",
        }
        self._writer = WarcWriter(checkpoint.outputs, settings.getint("WARC_MAX_SIZE"), info)
        self._is_enabled = settings.getbool("WARC_ENABLED")

    async def add(self, exchange: Exchange, visit: Visit | None, original: Original | None) -> None:
        """With an `original`, the exchange is archived as a repeat of that."""
        archived = None
        if exchange.body_file and visit:  # in case no pipeline takes it
            visit.deferred.append(partial(self.partials.discard, exchange.body_file))
        try:
            if self._is_enabled and original:
                archived = self._add_repeat(exchange, original)
            elif self._is_enabled:
                archived = await self._add(exchange, is_document=visit is not None)
        except OSError as error:
            self._fail(error)
            raise
        if visit:
            visit.exchange, visit.archived = exchange, archived

    def _add_repeat(self, exchange: Exchange, original: Original) -> Archived:
        position, digest, fetched_at = original
        not_modified = exchange.status == 304
        differs = not not_modified and payload_digest(exchange) != digest
        position = self._writer.write_revisit(
            exchange, digest, position, exchange.url, fetched_at, not_modified, same_content=differs
        )
        return Archived(position, digest)

    async def _add(self, exchange: Exchange, *, is_document: bool) -> Archived:
        """For a body on disk, the long steps run in a thread."""
        writer, on_disk = self._writer, exchange.body_file
        digest = (
            await asyncio.to_thread(payload_digest, exchange)
            if on_disk
            else payload_digest(exchange)
        )
        is_whole = exchange.status == 200 and not exchange.truncated
        if not (on_disk or (is_document and is_whole and exchange.body)):
            return Archived(writer.write(exchange, digest), digest)
        key = payload_key(digest, exchange.header(b"content-encoding"))
        if saved := self._store.get(key):
            first, url, fetched_at = decode_original(saved)
            position = writer.write_revisit(exchange, digest, first, url, fetched_at)
            return Archived(position, digest, url if url != exchange.url else None)
        position = (
            await writer.write_in_thread(exchange, digest)
            if on_disk
            else writer.write(exchange, digest)
        )
        self._store.put(key, encode((position, exchange.url, exchange.fetched_at)))
        return Archived(position, digest)

    def add_conversion(self, url: str, html: bytes, original: WarcPosition | None) -> None:
        """Archive what a browser made of a page."""
        if self._is_enabled:
            self._outputs.flush()
            original_id = (
                record_id_at(self._folder, original) if original and self.has(original) else None
            )
            self._writer.write_rendering(url, html, original_id)

    def has(self, position: WarcPosition) -> bool:
        """Its file may have been moved away, or be on another machine."""
        return (self._folder / position.file).exists()

    def read(self, position: WarcPosition, max_body: int) -> Exchange | None:
        self._outputs.flush()
        with suppress(UserError):
            return read_exchange(self._folder, position, max_body)
        return None

    async def read_back(self, archived: Archived, to_disk: bool) -> Exchange | None:
        """The whole of an earlier run's response. With `to_disk`, large media is a `body_file`."""
        if not self.has(position := archived.position):
            return None
        exchange = read_exchange(self._folder, position, SPILL_AT)
        if len(exchange.body) < SPILL_AT:
            return exchange
        if not (to_disk and exchange.status == 200 and sniff_media(exchange.body)):
            return read_exchange(self._folder, position)
        exchange.body, exchange.truncated = b"", None
        exchange.body_file = self.partials.begin(exchange.url, None)
        try:
            await asyncio.to_thread(copy_payload, self._folder, position, exchange.body_file)
        except OSError as error:
            self._fail(error)
            raise
        return exchange
