"""How long each view takes on a large crawl, and what an open dashboard costs a running one.

    python benchmarks/dashboard.py views --documents 500000 --hosts 200000
    python benchmarks/dashboard.py overhead --pages 20000

`views` takes the folder that search.py generates, and adds a frontier, images and two weeks of
activity. Each view is asked for on a server that has just started, then until it is complete.
`overhead` crawls 100 news sites, while a client refreshes a view as a browser would.
"""

import argparse
import http.client
import itertools
import re
import signal
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import harness
from search import generate

from webcrawl.frontier import keys
from webcrawl.frontier.hosts import HostRecord, Traffic
from webcrawl.frontier.records import State, UrlRecord, encode
from webcrawl.frontier.store import Store
from webcrawl.items import Image
from webcrawl.politeness.delays import HostClock
from webcrawl.reading import Crawl
from webcrawl.storage import series
from webcrawl.storage.folder import CrawlFolder
from webcrawl.testing import Web, news_web
from webcrawl.testing.folders import FolderWriter
from webcrawl.urls import host_of

REFRESH_SECONDS, WORKERS, FORTNIGHT = 2, 4, 14 * 86_400


@contextmanager
def serving(folder, scratch):
    """Gives the server's `address`, and afterwards its `cost`."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    process = harness.start(harness.webcrawl("serve", folder, "--port", 0), home)
    server = SimpleNamespace()
    try:
        while not (found := re.search(r"(http://\S+) ", (home / "log").read_text())):
            assert time.monotonic() < process.began + 60, (home / "log").read_text()
            time.sleep(0.05)
        server.address = urlsplit(found[1])
        get(server.address, "/static/style.css")
        yield server
    finally:
        process.send_signal(signal.SIGTERM)
        server.cost = harness.finish(process)


def get(address, target, headers=()):
    """The seconds that it took, and whether the view was complete."""
    connection, began = http.client.HTTPConnection(address.netloc), time.perf_counter()
    separator = "&" if "?" in target else "?"
    connection.request("GET", target + separator + address.query, headers=dict(headers))
    response = connection.getresponse()
    body = response.read()
    connection.close()
    assert response.status == 200, (target, body)
    return time.perf_counter() - began, b"notice working" not in body


def add_frontier(path, hosts):
    (path / "state").mkdir()
    random, store = Random(1), Store(path / "state" / "0")
    for number in range(hosts):
        name, pages, latency = f"site{number}.example", random.randrange(500), random.random()
        record = HostRecord(name, 0, HostClock(), pages, [(random.randrange(900), 0)], pages)
        record.traffic = Traffic(pages + 1, random.randrange(5), latency, 200)
        record.delay = (5 * latency, "latency") if latency > 0.2 else (1, "DOWNLOAD_DELAY")
        store.put(keys.HOSTS + keys.host_id(name), encode(record))
    for item in Crawl(path).items():
        record = UrlRecord(State.FETCHED, url=item.url, status=200, archived=item.position)
        store.put(keys.url_key(keys.host_id(host_of(item.url)), item.url), encode(record))
    store.commit()
    store.close()


def add_images_and_activity(path, images):
    writer, folder = FolderWriter(path, "1"), CrawlFolder(path)
    fields = {"status": 200, "fetched_at": "2027-01-01T00:00:00Z", "depth": 1}
    for number in range(images):
        url = f"https://images.example/{number}.jpg"
        writer.item(Image(url=url, content_type="image/jpeg", alt=f"Picture {number}", **fields))
    writer.commit()
    status, start = folder.statuses()["1"], folder.manifest().created_at
    status.at = start + FORTNIGHT
    folder.publish("1", status)
    (path / "activity").mkdir()
    for worker in range(WORKERS):
        amounts = [FORTNIGHT] * len(series.FIELDS)
        series.record(series.series_path(path, str(worker)), start, status.at, amounts)


def time_views(options, scratch):
    path = (options.folder or scratch / "crawl").absolute()
    if not path.exists():
        generate(path, options.documents)
    if not (path / "state").exists():
        add_frontier(path, options.hosts)
        add_images_and_activity(path, options.documents // 10)
    page = next(itertools.islice(Crawl(path).items(), 1, None))
    common, rare = min(words := page.text.split()[:-1], key=len), max(words, key=len)
    views = {
        "overview": "/",
        "hosts": "/hosts",
        "hosts, page 100": "/hosts?sort=delay&page=100",
        "hosts, filtered": "/hosts?name=site12&reason=latency&sort=name",
        "problems": "/problems",
        "gallery": "/gallery",
        "gallery, last page": f"/gallery?page={options.documents // 480}",
        "one URL": f"/url?url={page.url}",
        "latest pages": "/search",
        "search, common word": f"/search?q={quote(common)}",
        "search, rare word": f"/search?q={quote(rare)}",
        "search, page 100": f"/search?q={quote(common)}&page=100",
    }
    print(f"{'':<22}{'slowest':>10}{'complete after':>16}{'then, median':>14}")
    with serving(path, scratch) as server:
        for name, target in views.items():
            if options.no_search and name.startswith("search"):
                continue
            began, answers = time.perf_counter(), [get(server.address, target)]
            while not answers[-1][1]:
                time.sleep(REFRESH_SECONDS)
                answers.append(get(server.address, target, {"X-Refresh": "1"}))
            complete = time.perf_counter() - began
            later = [get(server.address, target)[0] for _ in range(5)]
            slowest = max(*later, *(seconds for seconds, _ in answers))
            median = statistics.median(later)
            print(f"{name:<22}{slowest:>8.3f} s{complete:>14.1f} s{median:>12.3f} s", flush=True)
    print(f"Peak memory: {server.cost.peak_mb:,} MB")


def crawl(seeds, scratch, view):
    """The CPU seconds of the crawl, and of the dashboard from its start."""
    home, over = Path(tempfile.mkdtemp(dir=scratch)), threading.Event()
    options = {"seeds": ",".join(seeds), "CRAWL_DIR": home / "crawl", **harness.NO_DELAYS}
    process = harness.start(harness.webcrawl("crawl", "broad", **options), home)
    if view is None:
        return harness.finish(process).cpu_seconds, 0
    while not (home / "crawl" / "crawl.json").exists() and time.monotonic() < process.began + 60:
        time.sleep(0.05)
    with serving(home / "crawl", scratch) as server, ThreadPoolExecutor() as pool:

        def keep_refreshing():
            while not over.wait(REFRESH_SECONDS):
                get(server.address, view, {"X-Refresh": "1"})

        browser = pool.submit(keep_refreshing)
        try:
            cost = harness.finish(process)
        finally:
            over.set()
        browser.result()
    return cost.cpu_seconds, server.cost.cpu_seconds


def time_overhead(options, scratch):
    with Web() as web:
        seeds = news_web(web, 100, options.pages // 100)
        alone, _ = crawl(seeds, scratch, None)
        print(f"{'closed':<10}{options.pages / alone:>7,.0f} pages per CPU second", flush=True)
        for name, view in ("overview", "/"), ("hosts", "/hosts"):
            own, added = crawl(seeds, scratch, view)
            print(
                f"{name:<10}{options.pages / (own + added):>7,.0f} pages per CPU second, "
                f"{alone / (own + added):.1%} of that; the dashboard used {added:.2f} s of "
                f"{own + added:.2f} s, which leaves {own / (own + added):.1%}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["views", "overhead"])
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--hosts", type=int, default=20_000)
    parser.add_argument("--folder", type=Path, help="keep the generated crawl here, and reuse it")
    parser.add_argument("--no-search", action="store_true", help="its index takes long to build")
    parser.add_argument("--pages", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (time_views if options.part == "views" else time_overhead)(options, Path(scratch))


if __name__ == "__main__":
    main()
