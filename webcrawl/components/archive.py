"""Archives each exchange, a payload that was seen before only as a reference, and reads back."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import msgpack
from scrapy.settings import BaseSettings

from webcrawl import __version__
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, Original, WarcPosition
from webcrawl.extraction.file_formats import sniff_media
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.records import Archived, encode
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
        hash_body = partial(payload_digest, exchange)
        digest = await asyncio.to_thread(hash_body) if on_disk else hash_body()
        is_whole = exchange.status == 200 and not exchange.truncated
        if not (on_disk or (is_document and is_whole and exchange.body)):
            return Archived(writer.write(exchange, digest), digest)
        key = payload_key(digest, exchange.header(b"content-encoding"))
        if saved := self._store.get(key):
            first, url, fetched_at = decode_original(saved)
            position = writer.write_revisit(exchange, digest, first, url, fetched_at)
            return Archived(position, digest, url if url != exchange.url else None)
        if on_disk:
            position = await writer.write_in_thread(exchange, digest)
        else:
            position = writer.write(exchange, digest)
        self._store.put(key, encode((position, exchange.url, exchange.fetched_at)))
        return Archived(position, digest)

    def add_conversion(self, url: str, html: bytes, original: WarcPosition | None) -> None:
        """Archive what a browser made of a page."""
        if self._is_enabled:
            self._outputs.flush()
            first = original and self.has(original) and record_id_at(self._folder, original)
            self._writer.write_rendering(url, html, first or None)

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
        return await self.spool(exchange, self._folder, position)

    async def spool(self, exchange: Exchange, folder: Path, position: WarcPosition) -> Exchange:
        """The exchange with all of its archived payload in a `body_file`."""
        try:
            path = self.partials.begin(exchange.url, None)
            await asyncio.to_thread(copy_payload, folder, position, path)
        except OSError as error:
            self._fail(error)
            raise
        return replace(exchange, body=b"", body_file=path, truncated=None)
