"""Crawl folders that are written directly, for tests and benchmarks of what reads them."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from webcrawl.display import timestamp
from webcrawl.exchange import Exchange
from webcrawl.items import Page
from webcrawl.storage.folder import FORMAT, CrawlFolder, Manifest, Status
from webcrawl.storage.itemlog import ROTATE_AT, ItemLog, encode_item
from webcrawl.storage.links import LinkLog
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc_writer import WarcWriter

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n"


class FolderWriter:
    """One worker of a crawl, without the crawling. Its clock goes on a second with each page."""

    def __init__(self, path: Path, writer: str = "0") -> None:
        self.path, self.now = path, 1_800_000_000.0
        self._folder, self._writer = CrawlFolder(path), writer
        path.mkdir(parents=True, exist_ok=True)
        if self._folder.manifest() is None:
            self._folder.save(Manifest(FORMAT, "broad", datetime.now(UTC).timestamp()))
        self.outputs = Outputs(path, writer, {})
        self._items, self._links = ItemLog(self.outputs), LinkLog(self.outputs)
        self._warc = WarcWriter(self.outputs, ROTATE_AT, {})

    def item(self, item: object) -> None:
        self._items.append(encode_item(item))

    def page(
        self,
        url: str,
        title: str = "",
        text: str = "",
        links: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> None:
        """`links` has the anchor text of each target. The archived body holds only the title."""
        self.now += 1
        body = f"<title>{title}</title>".encode()
        position = self._warc.write(Exchange(url, 200, b"", _HEAD, {}, body, self.now))
        fetched_at = timestamp(self.now)
        page = Page(
            url=url, status=200, fetched_at=fetched_at, depth=0, content_type="text/html", **fields
        )
        page.title, page.text = title, text
        page.warc_file, page.warc_offset, page.warc_length = position
        self.item(page)
        if links:
            self._links.append(url, list(links), list(links.values()))

    def commit(self) -> None:
        self._links.flush()
        self._folder.publish(self._writer, Status(lengths=self.outputs.flush()))
