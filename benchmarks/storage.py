"""CPU cost of archiving a page, encoding an item and reading seeds, next to the usual way.

Run: python benchmarks/storage.py
"""

import gzip
import io
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import warcio
from scrapy.exporters import JsonLinesItemExporter

from webcrawl.exchange import Exchange, WarcPosition, parse_headers
from webcrawl.seeds.reader import read_seeds
from webcrawl.storage.itemlog import encode_item
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc import iter_responses
from webcrawl.storage.warc_writer import WarcWriter

PAGES = 5000
SEEDS = 1_000_000
HEAD = (
    b"HTTP/1.1 200 OK\r\nServer: nginx\r\nDate: Sat, 02 Jan 2027 10:00:00 GMT\r\n"
    b"Content-Type: text/html; charset=utf-8\r\nContent-Encoding: gzip\r\nContent-Length: 10023\r\n"
    b'Vary: Accept-Encoding\r\nCache-Control: max-age=600\r\nETag: "5f3a-1c2b"\r\n\r\n'
)
REQUEST = (
    b"GET /news/1 HTTP/1.1\r\nHost: a.test\r\nUser-Agent: webcrawl/0.1\r\n"
    b"Accept: text/html,*/*;q=0.8\r\nAccept-Encoding: gzip, br, zstd\r\n\r\n"
)


@dataclass(slots=True)
class Page:
    url: str
    status: int
    title: str
    text: str
    warc: WarcPosition


def microseconds(step: Callable[[], object], times: int) -> float:
    start = time.process_time()
    for _ in range(times):
        step()
    return (time.process_time() - start) / times * 1e6


def compare(job: str, ours: float, other: str, theirs: float) -> None:
    print(f"{job}: {ours:.1f} µs; {other} {theirs:.1f} µs; {theirs / ours:.1f}x")


def archive(folder: Path) -> None:
    url, body = "https://a.test/news/1", gzip.compress(random.Random(1).randbytes(10_000))
    exchange = Exchange(url, 200, REQUEST, HEAD, parse_headers(HEAD), body, time.time())
    outputs = Outputs(folder, "0", {})
    writer = WarcWriter(outputs, 10**9, {})
    ours = microseconds(lambda: writer.write(exchange), PAGES)
    outputs.close()
    with (folder / "warcio.warc.gz").open("wb") as file:
        other = warcio.WARCWriter(file)

        def write_pair() -> None:
            for kind, block in (("response", HEAD + body), ("request", REQUEST)):
                record = other.create_warc_record(url, kind, io.BytesIO(block), len(block))
                other.write_record(record)

        compare("archive a page", ours, "warcio", microseconds(write_pair, PAGES // 5))
    scan = microseconds(lambda: sum(1 for _ in iter_responses(folder)), 1) / PAGES
    print(f"list an archived page: {scan:.1f} µs")


def items() -> None:
    page = Page("https://a.test/", 200, "Title", "Some text. " * 400, WarcPosition("f", 1, 2))
    exporter = JsonLinesItemExporter(io.BytesIO(), encoding="utf-8")
    theirs = microseconds(lambda: exporter.export_item(page), PAGES)
    compare("encode an item", microseconds(lambda: encode_item(page), PAGES), "Scrapy", theirs)


def seeds(path: Path) -> None:
    for header, row in (
        ("", "https://site{0}.test/page/{0}"),
        ("", "{0},site{0}.test"),
        ("rank,domain", "{0},site{0}.test"),
    ):
        path.write_text("\n".join([header, *map(row.format, range(SEEDS))]))
        cost = microseconds(lambda: sum(1 for _ in read_seeds(str(path), print)), 1)
        print(f"{SEEDS:,} seeds like {row.format(1)}, header {header!r}: {cost / 1e6:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        archive(Path(scratch))
        items()
        seeds(Path(scratch, "seeds.csv"))
