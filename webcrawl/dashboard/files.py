"""Serves stored files and thumbnails. Only what cannot hold a script is shown in the browser."""

from __future__ import annotations

import re

from aiohttp import web

from webcrawl.reading import Crawl, Item

_STORED = re.compile(r"(?:files|thumbnails)/[0-9a-f]{2}/[0-9a-f]{16,128}\.[a-z0-9]{1,16}")
#: By extension, which the crawl chose from the file's bytes. Any other file is a download.
_SHOWN = {
    "jpg": "image/jpeg",
    "png": "image/png",
    "gif": "image/gif",
    "webp": "image/webp",
    "avif": "image/avif",
    "bmp": "image/bmp",
    "ico": "image/x-icon",
    "mp4": "video/mp4",
    "mov": "video/mp4",
    "webm": "video/webm",
    "mkv": "video/webm",
    "ogv": "video/ogg",
}


class Files:
    def __init__(self, crawl: Crawl) -> None:
        self._folders = {source.id: source.path for source in crawl.sources}
        self._ids = {path: source_id for source_id, path in self._folders.items()}

    def address(self, item: Item, field: str) -> str | None:
        """Of an item's "path" or "thumbnail", if it has one."""
        name = item.string(field)
        return f"/stored/{self._ids[item.folder]}/{name}" if _STORED.fullmatch(name) else None

    def shown(self, item: Item) -> str | None:
        """The address of an item's file, if a page may embed it."""
        address = self.address(item, "path")
        return address if address and address.rpartition(".")[2] in _SHOWN else None

    async def serve(self, request: web.Request) -> web.FileResponse:
        folder, name = self._folders.get(request.match_info["folder"]), request.match_info["name"]
        if folder is None or not _STORED.fullmatch(name):
            raise web.HTTPNotFound
        try:
            path = (folder / name).resolve(strict=True)
        except (OSError, RuntimeError):
            raise web.HTTPNotFound from None
        if not path.is_relative_to(folder):
            raise web.HTTPNotFound
        headers = {"Cache-Control": "private, max-age=86400"}  # it is named by its content
        if content_type := _SHOWN.get(name.rpartition(".")[2]):
            headers["Content-Type"] = content_type
        else:
            headers["Content-Type"] = "application/octet-stream"
            headers["Content-Disposition"] = "attachment"
        return web.FileResponse(path, headers=headers)
