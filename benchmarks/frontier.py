"""Admits many URLs to a frontier, then reopens it in a new process.

python benchmarks/frontier.py [--urls 10000000] [--hosts 100000]
"""

import argparse
import asyncio
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from webcrawl.bounds import Bounds
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.state import CrawlState
from webcrawl.politeness.delays import Politeness
from webcrawl.shards import SHARDS
from webcrawl.storage.folder import CrawlFolder
from webcrawl.testing import prose

LINKS_PER_PAGE = 20


def open_frontier(folder):
    politeness = Politeness()
    state = CrawlState(Checkpoint(CrawlFolder(folder), "0"), Bounds(), lambda name: politeness)
    state.open_shards(range(SHARDS), time.time())
    return state, state.frontier


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def pages(urls, hosts):
    """New links as pages give them: all but two on the page's own host, picked at random."""
    rng, words = random.Random(1), prose("paths", 5000).lower().replace(".", "").split()
    for page in range(urls // LINKS_PER_PAGE):
        own = page if page < hosts else rng.randrange(hosts)
        targets = [own] * (LINKS_PER_PAGE - 2) + [rng.randrange(hosts), rng.randrange(hosts)]
        names = rng.choices(words, k=LINKS_PER_PAGE + 1)
        yield [
            f"https://www.site{host}.com/{names[-1]}/{names[n]}-{page * LINKS_PER_PAGE + n}"
            for n, host in enumerate(targets)
        ]


async def admit(folder, urls, hosts):
    state, frontier = open_frontier(folder)
    tenths, began = [time.process_time()], time.monotonic()
    next_commit = began + 1
    for number, links in enumerate(pages(urls, hosts)):
        via, depth = keys.URLS + random.randbytes(17), number.bit_length() // 4
        state.admission.admit_links(links, depth, via)
        if time.monotonic() > next_commit or frontier.store.needs_commit:
            await state.commit()
            next_commit = time.monotonic() + 1
        if (number + 1) * LINKS_PER_PAGE >= len(tenths) * urls / 10:
            tenths.append(time.process_time())
    await state.commit()
    seconds, cpu = time.monotonic() - began, time.process_time()
    state.close()
    disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"admitted {frontier.queued:,} URLs on {frontier.live_hosts:,} hosts")
    print(f"  {urls / seconds:,.0f} a second, {urls / cpu:,.0f} a CPU second")
    kept = (tenths[1] - tenths[0]) / (tenths[-1] - tenths[-2])
    print(f"  last tenth at {kept:.0%} of the first, by CPU")
    print(f"  {peak_mb()} MB of memory, {disk / urls:.1f} bytes of disk a URL")


def reopen(folder):
    began = time.monotonic()
    _, frontier = open_frontier(folder)
    frontier.peek(frontier.next_host(time.time() + 1))
    print(f"reopened with {frontier.queued:,} URLs in {time.monotonic() - began:.1f} s")
    while frontier.seen.maintain():
        pass
    print(f"  Bloom filters rebuilt after {time.monotonic() - began:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urls", type=int, default=10_000_000)
    parser.add_argument("--hosts", type=int, default=100_000)
    parser.add_argument("--reopen", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.reopen:
        reopen(options.reopen)
        return
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(admit(Path(folder), options.urls, options.hosts))
        subprocess.run([sys.executable, __file__, "--reopen", folder], check=True)


if __name__ == "__main__":
    main()
