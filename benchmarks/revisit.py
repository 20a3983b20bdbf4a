"""Crawls a web on loopback, changes a tenth of its pages, and measures what a revisit moves.

    python benchmarks/revisit.py [--hosts 10] [--pages 100]

Of every 20 pages, 10 have an ETag, 9 a Last-Modified date, and 1 neither: that one shows a new
timestamp, advert and token each time.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from email.utils import formatdate
from functools import partial
from pathlib import Path
from random import Random

import harness

from webcrawl.storage.folder import CrawlFolder
from webcrawl.testing import Hit, Reply, Web
from webcrawl.testing.prose import prose

_PUBLISHED = 1_700_000_000


def answer(text: str, number: int, edited: set[str], hit: Hit) -> Reply:
    version = int(hit.url in edited)
    text += "<p>A correction.</p>" * version
    if number % 20 == 19:
        token = Random(hit.start).randbytes(16).hex()
        noise = (
            f"<p>Served {formatdate(hit.start)}, {token}</p><div class=ad>{prose(token, 5)}</div>"
        )
        return Reply(f"<main>{text}{noise}</main>")
    if number % 2:
        name, condition = "Last-Modified", "if-modified-since"
        value = formatdate(_PUBLISHED + version, usegmt=True)
    else:
        name, condition, value = "ETag", "if-none-match", f'"{version}"'
    if hit.headers.get(condition) == value:
        return Reply(b"", 304, {name: value})
    return Reply(f"<main>{text}</main>", 200, {name: value})


def crawl(home: Path, **arguments: str) -> tuple[int, float]:
    """The bytes that the crawl has received so far, and this run's CPU seconds."""
    options = {**arguments, **harness.NO_DELAYS, "CRAWL_DIR": "crawl", "LOG_ENABLED": False}
    cost = harness.run(harness.webcrawl("crawl", "broad", "-o", "items.jsonl", **options), home)
    return CrawlFolder(home / "crawl").total().tally["bytes"], cost.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hosts", type=int, default=10)
    parser.add_argument("--pages", type=int, default=100, help="on each host")
    options = parser.parse_args()
    edited: set[str] = set()
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        home, urls = Path(folder), []
        links = "".join(f'<a href="/{n}">Page {n}</a> ' for n in range(options.pages))
        for site in [web.site() for _ in range(options.hosts)]:
            for number in range(options.pages):
                text = prose(site.url(f"/{number}"), 2000).replace("\n\n", "<p>") + links
                urls.append(site.add(f"/{number}", partial(answer, text, number, edited)))
        first, first_cpu = crawl(home, seeds=",".join(site.url("/0") for site in web.sites))
        edited.update(Random(0).sample(urls, len(urls) // 10))
        both, second_cpu = crawl(home, revisit="once")
        items = [json.loads(line) for line in (home / "items.jsonl").read_bytes().splitlines()]
    reported = sorted((item["change"], item["url"]) for item in items[len(urls) :])
    exact = reported == sorted(("changed", url) for url in edited)
    print(f"{len(urls):,} pages, {len(edited):,} changed, {len(reported):,} reported", end=", ")
    print("exactly those" if exact else "NOT exactly those")
    print(f"bytes: {(both - first) / first:.1%} of the first pass's {first / 1e6:.1f} MB")
    print(f"CPU, with start-up: {second_cpu / first_cpu:.0%} of the first pass's {first_cpu:.1f} s")


if __name__ == "__main__":
    main()
