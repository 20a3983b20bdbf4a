"""WACZ 1.1.1: the WARC files, their index and a list of pages, in one ZIP file."""

from __future__ import annotations

import gzip
import time
import zipfile
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import msgspec

from webcrawl import __version__
from webcrawl.display import timestamp
from webcrawl.errors import UserError
from webcrawl.exports import cdxj
from webcrawl.reading import Crawl, Cursor
from webcrawl.reading.sources import Line, iter_lines
from webcrawl.terminal.progress import Progress

#: A viewer fetches one block of the index for each URL, not all of it.
_LINES_PER_BLOCK = 1024
_PIECE = 1 << 20


class _Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        self.resources: list[dict[str, Any]] = []

    def add(self, path: str, pieces: Iterable[bytes]) -> str:
        """Gives its hash. Viewers read ranges of the .gz files, so those are stored as they are."""
        entry, digest, size = zipfile.ZipInfo(path, time.localtime()[:6]), sha256(), 0
        entry.compress_type = zipfile.ZIP_STORED if path.endswith(".gz") else zipfile.ZIP_DEFLATED
        entry.external_attr = 0o644 << 16
        with self._zip.open(entry, "w", force_zip64=True) as file:
            for piece in pieces:
                digest.update(piece)
                size += file.write(piece)
        name, checksum = PurePosixPath(path).name.lower(), f"sha256:{digest.hexdigest()}"
        # Without the type, validators take JSON Lines for a table, and reject it.
        self.resources.append(
            {"name": name, "path": path, "type": "file", "hash": checksum, "bytes": size}
        )
        return checksum


def write_wacz(crawl: Crawl, file: BinaryIO, progress: Progress) -> int:
    """Gives the number of responses in it."""
    until = crawl.cursor()
    if not (archives := cdxj.archives(crawl, until)):
        raise UserError("The crawl has archived nothing, so there is no WACZ to make")
    index = _Index()
    with zipfile.ZipFile(file, "w") as zipped:
        package = _Package(zipped)
        done, size = 0, sum(archive.length for archive in archives)
        for archive in archives:
            package.add(f"archive/{archive.name}", _pieces(archive, progress, done, size))
            done += archive.length
        package.add("indexes/index.cdx.gz", index.blocks(cdxj.sorted_lines(archives, progress)))
        package.add("indexes/index.idx", index.summary)
        progress("Listing pages", 0, 0)
        package.add("pages/pages.jsonl", _pages(crawl, until))
        description = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "title": ", ".join(source.path.name for source in crawl.sources),
            "created": timestamp(),
            "software": f"webcrawl {__version__}",
            "resources": package.resources,
        }
        checksum = package.add("datapackage.json", [_line(description)])
        digest = {"path": "datapackage.json", "hash": checksum}
        package.add("datapackage-digest.json", [_line(digest)])
    return index.count


def _pieces(archive: cdxj.Archive, progress: Progress, done: int, size: int) -> Iterator[bytes]:
    with archive.path.open("rb") as file:
        while piece := file.read(min(_PIECE, archive.length - file.tell())):
            progress("Packing the archive", done + file.tell(), size)
            yield piece


class _Index:
    def __init__(self) -> None:
        self.count = 0
        #: The first key of each block, and where the block is.
        self.summary = [b'!meta 0 {"format": "cdxj-gzip-1.0", "filename": "index.cdx.gz"}\n']

    def blocks(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        offset = 0
        while batch := list(islice(lines, _LINES_PER_BLOCK)):
            block = gzip.compress(b"".join(batch), 6, mtime=0)
            digest = f"sha256:{sha256(block).hexdigest()}"
            place = _line({"offset": offset, "length": len(block), "digest": digest})
            self.summary.append(b" ".join([*batch[0].split(b" ", 2)[:2], place]))
            self.count += len(batch)
            offset += len(block)
            yield block


def _pages(crawl: Crawl, until: Cursor) -> Iterator[bytes]:
    yield _line({"format": "json-pages-1.0", "id": "pages", "title": "All Pages"})
    for item in map(Line.item, iter_lines(crawl.sources, {}, until)):
        if item.kind in ("page", "pdf") and item.position and not item.gone:
            page = {"url": item.url, "ts": item.fields["fetched_at"]}
            yield _line({**page, "title": item.title} if item.title else page)


def _line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
