"""The main job against other crawlers, in pages per CPU second of the whole process.

    python benchmarks/peers.py [--web news] [--tls] [--pages 10000] [--runs 3] [CRAWLER ...]

A peer that is not installed is left out. Crawlee needs `--crawlee-python`, the Python of an
environment with crawlee[parsel]; spider-rs needs NODE_PATH to hold @spider-rs/spider-rs.
"""

import argparse
import os
import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import harness
from webs import WEBS

from webcrawl.testing import Web

RIVALS = Path(__file__).absolute().parent / "rivals"


def commands(options, certificate):
    in_flight = 2000 if options.web == "distant" else 100
    ours = {"seeds": "seeds.txt", "CONCURRENT_REQUESTS": in_flight, **harness.NO_DELAYS}
    theirs = {"CONCURRENT_REQUESTS": in_flight}
    if options.web == "real":
        ours |= {"scope": "host", "media": "none", "traps": "off"}
    if options.web == "uncharted":
        ours["max_pages"] = theirs["CLOSESPIDER_PAGECOUNT"] = options.pages
    broad = "crawl", "broad", "-o", "pages.jsonl"
    stock = "-m", "scrapy", "runspider", RIVALS / "stock.py", "-o", "pages.jsonl"
    found = {
        "webcrawl": harness.webcrawl(*broad, **ours),
        "no-text": harness.webcrawl(*broad, **ours, TEXT_EXTRACTOR="none"),
        "stock": [sys.executable, *stock, *harness.scrapy_options(**theirs)],
    }
    if options.web == "uncharted":  # the others have no budget
        return found
    if options.crawlee_python and not options.tls:
        found["crawlee"] = [options.crawlee_python, RIVALS / "with_crawlee.py"]
    if shutil.which("node") and os.environ.get("NODE_PATH") and not options.tls:
        found["spider-rs"] = ["node", RIVALS / "with_spider_rs.js"]
    if shutil.which("wget2"):
        trust = [f"--ca-certificate={certificate}", "--no-ocsp"] if certificate else []
        found["wget2"] = ["wget2", "-q", "-r", "-l", "0", *trust, "-i", "seeds.txt"]
    return found


def measure(web, seeds, command, environment):
    for log in web.hits, *(site.hits for site in web.sites):
        log.clear()
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "seeds.txt").write_text("\n".join(seeds))
        # wget2 ends with 8 when it has met a 404.
        cost = harness.finish(harness.start(command, Path(name), **environment), statuses=(0, 8))
    pages = len({hit.url for hit in web.hits if hit.status == 200})
    return pages / cost.cpu_seconds, pages / cost.seconds, cost.peak_mb, pages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crawlers", nargs="*")
    parser.add_argument("--web", choices=WEBS, default="news")
    parser.add_argument("--folder", help="for --web real: a folder of HTML files")
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--crawlee-python")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Web(tls=options.tls) as web:
        seeds = WEBS[options.web](web, options.pages, options.folder)
        certificate = str(web.certificate) if options.tls else None
        environment = {"SSL_CERT_FILE": certificate} if certificate else {}
        chosen = commands(options, certificate)
        results = {name: [] for name in options.crawlers or chosen}
        for _ in range(options.runs):  # in turns, so that a slow spell falls on all alike
            for name, runs in results.items():
                runs.append(measure(web, seeds, chosen[name], environment))
    medians = {
        name: list(map(statistics.median, zip(*runs, strict=True)))
        for name, runs in results.items()
    }
    first = next(iter(medians.values()))[0]
    print(f"{'':10} {'pages/CPU s':>12} {'pages/s':>8} {'peak MB':>8} {'pages':>8}  first ÷ this")
    for name, (per_cpu, per_second, peak, pages) in medians.items():
        figures = f"{per_cpu:12,.0f} {per_second:8,.0f} {peak:8,.0f} {pages:8,.0f}"
        print(f"{name:10} {figures}  {first / per_cpu:.2f}")


if __name__ == "__main__":
    main()
