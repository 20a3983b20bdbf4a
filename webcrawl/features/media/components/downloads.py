"""Fetches for an item, outside the scheduler but on the host's clock: a file, or an HLS stream."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from hashlib import file_digest
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from xxhash import xxh3_64, xxh3_64_intdigest

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError, judge_error, judge_status
from webcrawl.components.file_sink import KEEP
from webcrawl.components.responses import body_of, start_of
from webcrawl.components.session import Session
from webcrawl.extraction.file_formats import KINDS, OTHER
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.media import hls
from webcrawl.frontier import keys
from webcrawl.outcome import Group, Outcome
from webcrawl.storage.disk import read_pieces
from webcrawl.storage.partials import key_of

_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class StoppedError(Exception):
    """The crawl is stopping. Whatever needed the file has to run again."""


async def fetch_file(
    crawler: Crawler,
    url: str,
    kinds: Collection[str],
    referrer: str | None = None,
    **meta: Any,
) -> Response:
    """A whole answer with status 200. Raises OutcomeError or StoppedError."""
    headers = {"Accept": "*/*", "Accept-Encoding": "identity"}
    if referrer:
        headers["Referer"] = referrer
    # What a page embeds is part of it, wherever it is served from.
    meta |= {KEEP: list(kinds), "allow_offsite": True, "download_keep_truncated": False}
    request = Request(url, NO_CALLBACK, headers=headers, meta={**meta, "verbatim_url": True})
    try:
        response = await crawler.engine.download_async(request)
    except (Exception, asyncio.CancelledError) as error:
        if internals.is_closing(crawler.engine):
            raise StoppedError from None
        if not isinstance(error, Exception):
            raise
        raise OutcomeError(*judge_error(error)) from error
    if response.status != 200:
        raise OutcomeError(Outcome.http_error(response.status), judge_status(response.status)[1])
    return response


@asynccontextmanager
async def gather_stream(
    crawler: Crawler, url: str, playlist: Path, limit: int
) -> AsyncIterator[list[list[str]]]:
    """Each track's files, which last as long as the block. Raises OutcomeError or StoppedError."""
    stream = _Stream(crawler, url, limit)
    async with _turns.setdefault(stream.folder, asyncio.Lock()):
        try:
            yield await stream.gather(playlist)
        except OutcomeError as error:
            # The segments so far are kept for a stream that will be tried again.
            if not error.transient:
                await stream.forget()
            raise
        await stream.forget()


class _Stream:
    """Fetches a stream's segments, and lays them out for a decoder to join."""

    def __init__(self, crawler: Crawler, url: str, limit: int) -> None:
        self._crawler, self._url, self._room = crawler, url, limit
        self._session = Session.of(crawler)
        self.folder = self._session.archive.partials.folder / f"stream-{key_of(url)}"
        self._files: dict[str, Path] = {}
        self._fetched = 0
        #: Of the playlists. Segments that were kept for other playlists may be of another version.
        self._seed = 0

    async def gather(self, playlist: Path) -> list[list[str]]:
        self.folder.mkdir(exist_ok=True)
        try:
            text = _text_of(playlist)
            lists = [await self._playlist(url) for url in hls.choose_tracks(text, self._url)]
            lists = lists or [(text, self._url)]
            tracks = [hls.read_segments(*found) for found in lists]
        except hls.UnusableStreamError as error:
            raise OutcomeError(Group.SKIPPED.because(error)) from None
        self._seed = xxh3_64_intdigest("".join(text for text, _ in lists).encode())
        size = 0
        for segment in (segment for runs in tracks for run in runs for segment in run):
            whole = (await self._fetch(segment.url)).stat().st_size
            # A playlist can name one segment any number of times.
            if (size := size + min(whole, segment.length or whole)) > self._room:
                raise OutcomeError(Outcome.FILE_TOO_LARGE)
        return await asyncio.to_thread(self._lay_out, tracks)

    async def _playlist(self, url: str) -> tuple[str, str]:
        response = await self._download(url, hls.MAX_PLAYLIST_BYTES)
        return _text_of(self._save(response, self.folder / "playlist")), response.url

    async def _fetch(self, url: str) -> Path:
        if url in self._files:
            return self._files[url]
        path = self.folder / key_of(url)
        # The mark is committed with the archive, so a segment that has it is in there.
        # The file is not synced, so a power cut may have left zeros in it.
        store, mark = self._session.frontier.store, self._mark(path)
        if not (path.exists() and store.get(mark) == await self._checksum(path)):
            self._save(await self._download(url, max(self._room - self._fetched, 1)), path)
            if sniff_kind(start_of(path), "") == "html":
                raise OutcomeError(Outcome.NOT_A_SEGMENT)
            store.put(mark, await self._checksum(path))
        self._fetched += path.stat().st_size
        self._files[url] = path
        return path

    async def _checksum(self, path: Path) -> bytes:
        with path.open("rb") as file:
            hasher: Any = partial(xxh3_64, seed=self._seed)
            return (await asyncio.to_thread(file_digest, file, hasher)).digest()

    async def _download(self, url: str, limit: int) -> Response:
        if internals.is_closing(self._crawler.engine):
            raise StoppedError
        return await fetch_file(self._crawler, url, (*KINDS, OTHER), download_maxsize=limit)

    def _save(self, response: Response, path: Path) -> Path:
        if isinstance(body := body_of(response), Path):
            body.replace(path)
            self._session.archive.partials.discard(body)
        else:
            path.write_bytes(body)
        return path

    def _mark(self, path: Path) -> bytes:
        return keys.FILES + keys.digest(self._url) + bytes.fromhex(path.name)

    def _lay_out(self, tracks: list[list[list[hls.Segment]]]) -> list[list[str]]:
        return [
            [self._join(run, f"run-{track}-{number}") for number, run in enumerate(runs)]
            for track, runs in enumerate(tracks)
        ]

    def _join(self, run: list[hls.Segment], name: str) -> str:
        with (self.folder / name).open("wb") as joined:
            for segment in run:
                size = (path := self._files[segment.url]).stat().st_size
                with path.open("rb") as source:
                    source.seek(min(segment.start, size))
                    length = size if segment.length is None else segment.length
                    joined.writelines(read_pieces(source, length))
        return str((self.folder / name).absolute())

    async def forget(self) -> None:
        for path in self._files.values():
            self._session.frontier.store.put(self._mark(path), None)
        await asyncio.to_thread(shutil.rmtree, self.folder)


def _text_of(playlist: Path) -> str:
    if playlist.stat().st_size > hls.MAX_PLAYLIST_BYTES:
        raise OutcomeError(Outcome.FILE_TOO_LARGE)
    return playlist.read_text("utf-8", "replace")
