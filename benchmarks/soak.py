"""A long crawl with random kills: is anything lost, and does anything grow?

    python benchmarks/soak.py [--pages 1000000] [--hosts 1000] [--kills 6] [--folder PARENT]

A million pages need about 25 GB of disk. Memory and open files are read from /proc.
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import harness
import msgspec

from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.itemlog import iter_lines
from webcrawl.storage.warc import iter_responses
from webcrawl.testing import Web, news_web


class Sample(NamedTuple):
    pages: int
    cpu_seconds: float
    megabytes: int
    open_files: int


class Item(msgspec.Struct):
    url: str


def sample(pid, crawl):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return Sample(
        crawl.total().tally.get("fetched/pages", 0),
        (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
        int(fields[21]) * os.sysconf("SC_PAGE_SIZE") // 2**20,
        len(list(Path(f"/proc/{pid}/fd").iterdir())),
    )


def crawl_with_kills(web, home, kills):
    """The samples of each run, taken every two seconds."""
    command = harness.webcrawl(
        "crawl", "broad", seeds="seeds.txt", CRAWL_DIR="crawl", **harness.NO_DELAYS
    )
    for kill_at in *kills, None:
        process, samples = harness.start(command, home), []
        try:
            while process.poll() is None and not (
                kill_at and samples and samples[-1].pages > kill_at
            ):
                samples.append(sample(process.pid, CrawlFolder(home / "crawl")))
                time.sleep(random.uniform(1.5, 2.5))
                for log in web.hits, *(site.hits for site in web.sites):
                    log.clear()
        finally:
            process.kill()
        if process.wait() not in (0, -9):
            sys.exit((home / "log").read_text())
        yield samples


def report(runs, pages):
    steps = [pair for samples in runs for pair in itertools.pairwise(samples)]
    print("tenth  pages/CPU s  peak MB  open files")
    rates = []
    for tenth in range(10):
        own = [(a, b) for a, b in steps if min(10 * a.pages // pages, 9) == tenth]
        if own:
            cpu = sum(b.cpu_seconds - a.cpu_seconds for a, b in own)
            rates.append(sum(b.pages - a.pages for a, b in own) / cpu)
            memory, files = max(b.megabytes for _, b in own), max(b.open_files for _, b in own)
            print(f"{tenth + 1:5} {rates[-1]:12,.0f} {memory:8} {files:11}")
    print(f"The last tenth ran at {rates[-1] / rates[0]:.0%} of the first")


def verify(crawl, seeds, pages_per_host):
    def expected():
        for seed in seeds:
            yield from (seed, *(f"{seed}story/{n}" for n in range(1, pages_per_host)))

    lengths, read = crawl.lengths(), msgspec.json.Decoder(Item).decode
    places = {
        "items": (read(line).url for line in iter_lines(crawl.path, lengths)),
        "archive": (record.url for record in iter_responses(crawl.path, lengths)),
    }
    faults = 0
    for place, urls in places.items():
        counts = Counter(urls)
        times = Counter(min(counts[url], 2) for url in expected())
        print(f"{place}: {times[1]:,} pages once, {times[0]:,} lost, {times[2]:,} repeated")
        faults += times[0] + times[2]
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1_000_000)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=6)
    parser.add_argument("--folder")
    options = parser.parse_args()
    kills = sorted(random.sample(range(1, options.pages * 9 // 10), options.kills))
    print("Killing at about", ", ".join(f"{pages:,}" for pages in kills), "pages", flush=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        home, pages_per_host = Path(name), options.pages // options.hosts
        with Web() as web:
            seeds = news_web(web, options.hosts, pages_per_host)
            (home / "seeds.txt").write_text("\n".join(seeds))
            report(list(crawl_with_kills(web, home, kills)), options.pages)
        sys.exit(bool(verify(CrawlFolder(home / "crawl"), seeds, pages_per_host)))


if __name__ == "__main__":
    main()
