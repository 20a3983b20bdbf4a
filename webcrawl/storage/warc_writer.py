"""Writes a crawl's rotating WARC files."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.storage import warc_records
from webcrawl.storage.disk import sync_data
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc_records import Capture, payload_digest

#: A larger body starts a file of its own, as appending it would hold up the event loop.
_LARGEST_APPENDED = 8 * 2**20


class WarcWriter:
    """Each response is followed by its request, in the same file."""

    def __init__(self, outputs: Outputs, rotate_at: int, info: Mapping[str, str]) -> None:
        self._series = outputs.series("warc", rotate_at)
        self._info = info
        self._ids = warc_records.record_ids()

    def write(self, exchange: Exchange, digest: bytes | None = None) -> WarcPosition:
        """For a body in memory. `digest` is its `payload_digest`, if that is already known."""
        capture = Capture(exchange, self._ids)
        return self._append(capture.response(digest or payload_digest(exchange)), capture.request())

    async def write_in_thread(self, exchange: Exchange, digest: bytes) -> WarcPosition:
        """`write` for a body on disk, while other records go on being written."""
        capture, path = Capture(exchange, self._ids), exchange.body_file
        assert path is not None
        if path.stat().st_size <= _LARGEST_APPENDED:
            record = await asyncio.to_thread(_record_of, capture, digest, path)
            return self._append(record, capture.request())
        info = warc_records.warcinfo(next(self._ids), None, self._info)
        draft = path.with_suffix(".warc.tmp")
        try:
            length = await asyncio.to_thread(_write_file, draft, info, capture, digest, path)
            return WarcPosition(self._series.adopt(draft), len(info), length)
        finally:
            draft.unlink(missing_ok=True)

    def write_revisit(
        self,
        exchange: Exchange,
        digest: bytes,
        original: WarcPosition,
        original_url: str,
        original_time: float,
        not_modified: bool = False,
        *,
        same_content: bool = False,
    ) -> WarcPosition:
        """Archive an exchange whose payload, with this digest, is already at `original`."""
        capture = Capture(exchange, self._ids)
        profile = warc_records.NOT_MODIFIED if not_modified else warc_records.IDENTICAL_PAYLOAD
        profile = warc_records.SAME_CONTENT if same_content else profile
        revisit = capture.revisit(digest, original, original_url, original_time, profile)
        return self._append(revisit, capture.request())

    def write_rendering(self, url: str, html: bytes, original_id: str | None) -> None:
        self._append(warc_records.conversion(next(self._ids), url, html, original_id), b"")

    def _append(self, response: bytes, request: bytes) -> WarcPosition:
        if file := self._series.starting_file():
            name = PurePosixPath(file).name
            self._series.append(warc_records.warcinfo(next(self._ids), name, self._info))
        return WarcPosition(*self._series.extend(response + request), len(response))


def _record_of(capture: Capture, digest: bytes, path: Path) -> bytes:
    with path.open("rb") as body:
        return b"".join(capture.streamed_response(digest, body))


def _write_file(target: Path, info: bytes, capture: Capture, digest: bytes, path: Path) -> int:
    """Gives the length of the response's record."""
    with path.open("rb") as body, target.open("wb") as file:
        file.write(info)
        length = sum(map(file.write, capture.streamed_response(digest, body)))
        file.write(capture.request())
        file.flush()
        sync_data(file.fileno())
    return length
