"""What a very large video and a very long PDF cost the rest of a crawl.

    python benchmarks/large_files.py [--megabytes 2000] [--pdf-pages 1000]

The video is cut at 80%. Meanwhile another host is asked for a page every 50 ms, and the longest
gap between its requests shows whether the crawler's loop was held up. Needs Linux.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import random
import textwrap
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

from webcrawl.testing import Reply, Site, Web
from webcrawl.testing.media import pdf_file, video_file
from webcrawl.testing.prose import prose

BLOCK = random.Random(0).randbytes(1_000_000)


class Film:
    """A real MP4, padded with a box that runs to the file's end."""

    def __init__(self, megabytes: int) -> None:
        self._start = (video_file() + b"\0\0\0\0free" + BLOCK)[: len(BLOCK)]
        self.size, self.sent = megabytes * len(BLOCK), 0

    def pieces(self, start: int, stop: int) -> Iterator[bytes]:
        while start < stop:
            number, offset = divmod(start, len(BLOCK))
            block = number.to_bytes(8) + BLOCK[8:] if number else self._start
            yield (piece := block[offset : offset + stop - start])
            start += len(piece)

    def serve(self, hit):
        start = int(hit.headers.get("range", "bytes=0-")[6:-1])
        stop = self.size if start else self.size * 4 // 5
        self.sent += stop - start
        headers = {"ETag": '"1"', "Content-Length": str(self.size - start)}
        if start:
            headers["Content-Range"] = f"bytes {start}-{self.size - 1}/{self.size}"
        return Reply(self.pieces(start, stop), 206 if start else 200, headers)


def resident_megabytes(pid: int) -> float:
    """Of a process and its children together."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return pages * 4096 / 1e6 + sum(resident_megabytes(int(child)) for child in children)
    return 0.0


def crawl(url: str, bystander: Site) -> dict:
    """Crawls `url`, and the bystander for as long as that takes. Gives the file's item."""
    with TemporaryDirectory() as scratch:
        home, peak, began = Path(scratch), 0.0, time.monotonic()

        def next_page(_):
            done = any(home.glob("crawl/files/*/*")) or time.monotonic() > began + 600
            number = len(bystander.hits)
            link = "" if done else f'<a href="/{number}">next</a>'
            return Reply(f"<!DOCTYPE html><p>{prose(str(number))}</p>{link}")

        bystander.fallback = next_page
        options = {**harness.NO_DELAYS, "DOWNLOAD_DELAY": 0.05, "CRAWL_DIR": "crawl"}
        options["seeds"] = f"{url},{bystander.url('/')}"
        command = harness.webcrawl("crawl", "broad", "-o", "items.jsonl", **options)
        with harness.start(command, home) as process:
            while process.poll() is None:
                peak = max(peak, resident_megabytes(process.pid))
                time.sleep(0.05)
        items = map(json.loads, (home / "items.jsonl").read_bytes().splitlines())
        item = next(item for item in items if item["url"] == url)
        with (home / "crawl" / item["path"]).open("rb") as file:
            item["on_disk"] = hashlib.file_digest(file, "sha256").hexdigest()
    starts = [hit.start for hit in bystander.hits]
    gap = max(later - earlier for earlier, later in pairwise(starts))
    print(
        f"{item['kind']}: peak {peak:.0f} MB with decoders; the other host had {len(starts)} "
        f"requests in {starts[-1] - starts[0]:.1f} s, at most {gap * 1000:.0f} ms apart"
    )
    return item


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--pdf-pages", type=int, default=1000)
    options = parser.parse_args()
    film, digest = Film(options.megabytes), hashlib.sha256()
    for piece in film.pieces(0, film.size):
        digest.update(piece)
    page = textwrap.fill(prose("book", 400, "fa"), 75)
    with Web() as web:
        item = crawl(web.site().add("/film", film.serve), web.site())
        is_right = item["sha256"] == item["on_disk"] == digest.hexdigest()
        print(f"  {film.sent:,} bytes sent for {film.size:,}; the hash is right: {is_right}")
        item = crawl(web.site().file("/book", pdf_file([page] * options.pdf_pages)), web.site())
        print(f"  {item['pages']} Persian pages, {len(item['text']):,} characters")


if __name__ == "__main__":
    main()
