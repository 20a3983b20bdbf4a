"""What the media pipelines share: decoders, the file store, and the way from a body to both."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.file_sink import size_limits
from webcrawl.components.session import Session
from webcrawl.errors import UserError
from webcrawl.extraction.file_formats import HLS, IMAGES, OTHER, Format
from webcrawl.features.media.components.downloads import StoppedError, gather_stream
from webcrawl.features.media.decoders.jobs import Description, Job
from webcrawl.features.media.decoders.pool import DecoderPool, Limits
from webcrawl.features.media.store import FileStore
from webcrawl.net.spool import SPILL_AT
from webcrawl.outcome import Group, Outcome

#: Files waiting for each decoder, beyond which no more are fetched.
_BACKLOG = 16


@dataclass(slots=True)
class DownloadedFile:
    """A whole download. A `body` on disk is the processor's to move or delete."""

    url: str
    format: Format
    body: Path | bytes
    #: Of the body, if it is known.
    digest: bytes | None = None


class FileProcessor:
    """Pauses the fetching of media while too many files wait for a decoder."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._session = session = Session.of(crawler)
        limits = Limits(
            settings.getfloat("MEDIA_DECODER_TIMEOUT"), settings.getint("MEDIA_DECODER_MEMORY")
        )
        size = settings.getint("MEDIA_DECODERS") or min(max(os.cpu_count() or 0, 2), 8)
        self._pool = DecoderPool(size, limits)
        self._size_limits = size_limits(crawler)
        self._thumbnail_size = settings.getint("MEDIA_THUMBNAIL_SIZE")
        self._least_size = settings.getint("IMAGES_MIN_WIDTH"), settings.getint("IMAGES_MIN_HEIGHT")
        self._roots = {name: self._root(name) for name in ("IMAGES_STORE", "FILES_STORE")}
        self._sync_later: Callable[[Path], None] = session.outputs.sync_later
        self._waiting = 0
        crawler.signals.connect(self._pool.close, signals.spider_closed)

    def _root(self, setting: str) -> Path:
        if not (given := str(self._crawler.settings[setting] or "").removeprefix("file://")):
            return self._session.opening.folder.path
        if "://" in given:
            raise UserError(f"{setting} must be a folder on this machine")
        root = Path(given).expanduser().absolute()
        try:
            root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use {setting}: {error}") from error
        return root

    async def process(self, downloaded: DownloadedFile) -> tuple[dict[str, Any], list[str]]:
        """Describe and store a file. Gives its fields and its links, or raises OutcomeError."""
        body, partials = downloaded.body, self._session.archive.partials
        path = body if isinstance(body, Path) else partials.scratch()
        try:
            if isinstance(body, bytes):
                if len(body) > self._size_limits[downloaded.format.kind]:
                    raise OutcomeError(Outcome.FILE_TOO_LARGE)
                path.write_bytes(body)
                downloaded.body = body = path  # frees the bytes while it waits
            if downloaded.format is HLS:
                return await self._process_stream(downloaded, path)
            return await self._keep(
                downloaded, path, await self._describe(downloaded.format, path, [])
            )
        except OSError as error:
            self._session.fail(error)
            raise
        finally:
            partials.discard(path)

    async def _process_stream(
        self, downloaded: DownloadedFile, playlist: Path
    ) -> tuple[dict[str, Any], list[str]]:
        limit = self._size_limits[HLS.kind]
        async with gather_stream(self._crawler, downloaded.url, playlist, limit) as tracks:
            joined = self._session.archive.partials.scratch()
            try:
                description = await self._describe(HLS, joined, tracks)
                if description.error and "container" not in description.fields:
                    # There is no file to keep. The segments are in the archive.
                    return {"format": HLS.name, "error": description.error}, []
                return await self._keep(
                    DownloadedFile(downloaded.url, HLS, joined), joined, description
                )
            finally:
                joined.unlink(missing_ok=True)

    async def _describe(self, found: Format, path: Path, tracks: list[list[str]]) -> Description:
        if found.kind == OTHER:
            return Description()
        job = Job(
            kind=found.kind,
            format=found.name,
            path=str(path.absolute()),
            thumbnail_size=self._thumbnail_size,
            least_size=self._least_size,
            tracks=tracks,
        )
        frontier, backlog = self._session.frontier, _BACKLOG * self._pool.size
        self._waiting += 1
        if self._waiting >= backlog:
            frontier.pause_media()
        try:
            description = await self._decode(job)
        finally:
            self._waiting -= 1
            if self._waiting == backlog // 2:
                frontier.resume_media()
                internals.wake(self._crawler.engine)
        if description.unwanted:
            raise OutcomeError(Group.SKIPPED.because(description.unwanted))
        return description

    async def _decode(self, job: Job) -> Description:
        """A graceful stop waits for the decoder, but a fast one does not."""
        task = asyncio.create_task(self._pool.describe(job))
        try:
            while not (await asyncio.wait([task], timeout=0.5))[0]:
                if internals.stops_asked(self._crawler.engine) > 1:
                    raise StoppedError
            return task.result()
        finally:
            task.cancel()

    async def _keep(
        self, downloaded: DownloadedFile, path: Path, description: Description
    ) -> tuple[dict[str, Any], list[str]]:
        found = downloaded.format
        root = self._roots["IMAGES_STORE" if found.kind == IMAGES else "FILES_STORE"]
        store = FileStore(root, self._session.archive.partials.folder, self._sync_later)
        fields = await asyncio.to_thread(_store, store, downloaded, path, description.thumbnail)
        fields.update(format=found.name, content_type=found.content_type, error=description.error)
        return fields | description.fields, description.links


def _store(
    store: FileStore, downloaded: DownloadedFile, path: Path, thumbnail: bytes
) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = (downloaded.digest or file_digest(file, sha256).digest()).hex()
        if (size := os.fstat(file.fileno()).st_size) > 64 * SPILL_AT:
            os.fsync(file.fileno())  # here, or the next commit would wait for it
    fields = {"path": store.keep(path, digest, downloaded.format.extension), "sha256": digest}
    path.unlink(missing_ok=True)  # a duplicate
    preview = store.keep_thumbnail(thumbnail, digest) if thumbnail else None
    return {**fields, "size": size, "thumbnail": preview}
