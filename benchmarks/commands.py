"""Times loading seeds, and each command on a crawl, at a usual size and at ten times that.

python benchmarks/commands.py [--pages 2000] [--seeds 100000]
"""

import argparse
import tempfile
from pathlib import Path

import harness

from webcrawl.testing import Reply, Web, news_web


def on_a_crawl(home, pages):
    with Web() as web:
        seeds = news_web(web, 100, pages // 100)
        crawl = harness.webcrawl("crawl", "broad", CRAWL_DIR="crawl", **harness.NO_DELAYS)
        yield "crawl", harness.run([*crawl, f"-aseeds={','.join(seeds)}"], home)
        yield "reopen and end", harness.run(crawl, home)
        yield "revisit all", harness.run([*crawl, "-arevisit=all"], home)
    for name, words in {
        "why": ("why", "crawl", f"{seeds[-1]}story/{pages // 100 - 1}"),
        "status": ("status", "crawl"),
        "first search": ("search", "crawl", "harbour"),
        "next search": ("search", "crawl", "harbour"),
        "export JSON Lines": ("export", "crawl", "-o", "items.jsonl"),
        "export Parquet": ("export", "crawl", "-o", "items.parquet"),
        "export WACZ": ("export", "crawl", "-o", "crawl.wacz"),
    }.items():
        yield name, harness.run(harness.webcrawl(*words), home)


def on_seeds(home, count):
    """Each seed is a host of its own. A proxy that is this process's stands in for all of them."""
    with Web() as web:
        proxy = web.site()
        proxy.fallback = lambda hit: Reply("<html>A page")
        hosts = (f"127.{64 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(count))
        (home / "seeds.txt").write_text("".join(f"http://{host}/\n" for host in hosts))
        options = {"seeds": "seeds.txt", "max_pages": 1, "CRAWL_DIR": "seeded"}
        crawl = harness.webcrawl("crawl", "broad", **options, **harness.NO_DELAYS)
        yield "load seeds", harness.run(crawl, home, http_proxy=proxy.origin, no_proxy="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=100_000)
    options = parser.parse_args()
    costs = []
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as name:
            home = Path(name)
            steps = on_a_crawl(home, scale * options.pages), on_seeds(home, scale * options.seeds)
            costs.append({name: cost for step in steps for name, cost in step})
    print(f"{'':18}{'CPU s':>8}{'MB':>6}{'at 10×':>9}{'MB':>6}")
    for name, small in costs[0].items():
        large = costs[1][name]
        row = f"{small.cpu_seconds:8.2f}{small.peak_mb:6}{large.cpu_seconds:9.2f}{large.peak_mb:6}"
        print(f"{name:18}{row}")


if __name__ == "__main__":
    main()
