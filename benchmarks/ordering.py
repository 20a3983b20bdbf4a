"""Compares crawl orders on link graphs, a link farm and topics, with the product's own frontier.

python benchmarks/ordering.py --graph hollins-edges.txt --python DIR --postgresql DIR \\
    --handbook DIR [--plot docs/ordering.svg] [--only pagerank,farm,topics]

Each corpus is optional. Nothing is fetched: pages come from the folders, on an imagined clock.
"""

import argparse
import asyncio
import random
import re
import tempfile
from collections import defaultdict
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import mean
from types import SimpleNamespace
from typing import NamedTuple

from webcrawl.bounds import Bounds
from webcrawl.extraction.page import Document
from webcrawl.features.ordering.feature import Ordering
from webcrawl.features.ordering.scoring import Order
from webcrawl.features.ordering.topic import Topic
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.records import Entry
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.visit import Links
from webcrawl.outcome import Outcome
from webcrawl.politeness.delays import Politeness
from webcrawl.shards import SHARDS
from webcrawl.storage.folder import CrawlFolder
from webcrawl.urls import normalize

BREADTH, IMPORTANCE = Order(breadth_first=True), Order()
SITE = "http://docs.test/"
#: As in a crawl at full speed, which has the least time to spare for raising URLs.
PAGES_PER_COMMIT = 1000

# A page is relevant if the site's own table of contents puts it under one of these chapters. The
# topics and chapters were model-labelled before any run, and only the first set was tuned on.
TOPICS = {
    "python": {
        "internet protocols http": "library/internet",
        "concurrency threads processes": "library/concurrency",
        "data compression archiving": "library/archiving",
        "xml html markup": "library/markup",
        "debugging profiling": "library/debug",
    },
    "postgresql": {
        "full text search": "textsearch",
        "replication": "high-availability logical-replication runtime-config-replication "
        "logicaldecoding",
        "indexes": "indexes gist spgist gin brin btree hash-index indexam",
        "authentication": "client-authentication",
        "triggers": "triggers event-triggers",
    },
}
HELD_OUT = {
    "python": {
        "graphical user interface tk": "library/tk",
        "asynchronous networking sockets": "library/ipc",
        "importing modules": "library/modules",
        "numbers mathematics": "library/numeric",
        "email json mime data": "library/netdata",
    },
    "postgresql": {
        "backup and restore": "backup",
        "foreign data wrappers": "fdwhandler",
        "locking and transaction isolation": "mvcc",
        "large objects": "largeobjects",
        "write-ahead log reliability": "wal",
    },
    "handbook fa-IR": {"امنيت": "security", "خدمات شبکه": "network-services"},
    "handbook zh-CN": {"安全": "security", "网络服务": "network-services"},
    "handbook ru-RU": {"безопасность": "security", "сетевые службы": "network-services"},
    "handbook de-DE": {"Sicherheit": "security", "Netzwerkdienste": "network-services"},
}
_UP = re.compile(r'<a (?=[^>]*accesskey="u")[^>]*href="([^"]+)"', re.IGNORECASE)


class Page(NamedTuple):
    links: list
    anchors: list | None = None
    title: str = ""
    text: str = ""
    up: str | None = None


class Simulation:
    """A frontier and its ordering, with no Scrapy and an imagined clock. The tests use it too."""

    def __init__(self, path, order, delay=0.0, **bounds):
        politeness = Politeness(delay=delay, autothrottle=False)
        checkpoint = Checkpoint(CrawlFolder(path), "0")
        self.state = state = CrawlState(checkpoint, Bounds(**bounds), lambda _: politeness)
        state.open_shards(range(SHARDS), 0)
        self.frontier, self.now = state.frontier, 1.0
        spider = SimpleNamespace(
            keeps_documents=True, given=(), text_extractor="fast", arguments_for=lambda _: {}
        )
        self.ordering = Ordering(spider)
        self.ordering._order, session = order, SimpleNamespace(**vars(state))
        session.hooks, session.notes = state.frontier.hooks, checkpoint.notes
        session.opening = SimpleNamespace(bounds=state.bounds)
        self.ordering.attach(session)

    def begin_visit(self):
        while (host := self.frontier.next_host(self.now)) is None:
            self.now = self.frontier.next_time() or self.now
        visit = self.state.visits.begin(self.frontier.peek(host))
        host.politeness.started(host.clock, self.now)
        self.frontier.reconsider(host)
        return visit

    def finish_visit(self, visit, links, anchors=None):
        visit.outcome = Outcome.PAGE
        self.state.visits.write(visit)
        if not self.ordering.admit_links(visit, Links(links, anchors or [""] * len(links))):
            self.state.admission.admit_links(links, visit.lease.entry.depth + 1, visit.key)
        self.state.visits.acknowledge(visit, self.now)

    def commit(self):
        asyncio.run(self.state.commit())


def crawl(page_at, seeds, order, fetches, delay=0.0):
    """The first URLs fetched. With a `delay`, slots never run out, so only politeness limits it."""
    with tempfile.TemporaryDirectory() as folder:
        run, fetched = Simulation(Path(folder), order, delay), []
        for url in seeds:
            run.state.admission.admit(Entry(url, seed=True))
        while len(fetched) < fetches and run.frontier.queued:
            visit = run.begin_visit()
            fetched.append(visit.lease.entry.url)
            links, anchors, title, text, _ = page_at(fetched[-1])
            document = SimpleNamespace(title=title, text=lambda _, t=text: t)
            run.ordering.read_page(visit, document, None)
            run.finish_visit(visit, links, anchors)
            if len(fetched) % PAGES_PER_COMMIT == 0:
                run.commit()
        run.state.close()
    return fetched


@cache
def read_site(folder):
    """The pages of a folder, with their links to one another."""
    paths = {SITE + str(path.relative_to(folder)): path for path in sorted(folder.rglob("*.html"))}
    pages = {}
    for url, path in paths.items():
        document = Document(url, body := path.read_bytes(), "text/html")
        links = [link for link in document.links if link in paths and link != url]
        anchors = [document.anchors.get(link, "") for link in links]
        up = _UP.search(body.decode())
        parent = up and normalize(up[1], url)
        pages[url] = Page(links, anchors, document.title, document.text(), parent)
    return pages


def read_graph(path):
    links = defaultdict(list)
    for line in path.read_text().splitlines():
        source, target = (SITE + number for number in line.split())
        links[source].append(target)
        links.setdefault(target, [])
    return {url: Page(found) for url, found in links.items()}


def many_hosts(seed=1, hosts=200, size=12_000):
    """Sites of very different sizes, each a tree with a menu, that link to what is popular."""
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, hosts + 1)]
    sites = [
        [f"http://site{host}.test/{n}" for n in range(3 + int(size * weight / sum(weights)))]
        for host, weight in enumerate(weights)
    ]
    pages = {}
    for urls in sites:
        for n, url in enumerate(urls):
            links = [*urls[: 1 + len(urls) // 200], urls[max(n - 1, 0) // 5]]
            links += urls[5 * n + 1 : 5 * n + 6]
            for site in [urls] * 4 + rng.choices(sites, weights, k=rng.choice((0, 0, 1, 3))):
                links.append(site[int(len(site) * rng.random() ** 4)])
            pages[url] = Page([link for link in dict.fromkeys(links) if link != url])
    return pages, [urls[0] for urls in sites[::40]]


def pagerank(pages):
    rank = dict.fromkeys(pages, 1 / len(pages))
    for _ in range(50):
        dangling = sum(rank[url] for url, page in pages.items() if not page.links)
        new = dict.fromkeys(pages, (0.15 + 0.85 * dangling) / len(pages))
        for url, page in pages.items():
            for link in page.links:
                new[link] += 0.85 * rank[url] / len(page.links)
        rank = new
    return rank


def shuffled(pages, seed):
    rng = random.Random(seed)
    return {url: Page(rng.sample(page.links, len(page.links))) for url, page in pages.items()}


def gathered(pages, seeds, order, value, part):
    """The sum of `value` after each fetch, up to a `part` of the pages."""
    fetched = crawl(pages.__getitem__, seeds, order, int(part * len(pages)))
    return [0, *accumulate(value.get(url, 0) for url in fetched)]


def percentiles(runs, size):
    return [mean(run[size * percent // 100] for run in runs) for percent in range(26)]


def compare_pagerank(name, pages, seeds, shuffles=0):
    rank, curves = pagerank(pages), []
    webs = [shuffled(pages, seed) for seed in range(shuffles)] or [pages]
    for order in BREADTH, IMPORTANCE:
        runs = [gathered(web, seeds, order, rank, 0.25) for web in webs]
        curves.append(percentiles(runs, len(pages)))
    figures = "".join(f"{curve[10]:14.3f}{curve[25]:7.3f}" for curve in curves)
    print(f"  {name:22}{len(pages):7,}{figures}")
    return curves


def farm_share(order, domains, subdomains, delay, fetches=20_000):
    """Honest sites without end, one page of which links to a farm that links only to itself."""

    def page_at(url):
        rng, number = random.Random(url), int(url.rpartition("/")[2])
        if ".farm." in url:
            numbers = [rng.randrange(10**9) for _ in range(10)] + [0] * 20
            links = [f"http://s{rng.randrange(subdomains)}.farm.test/{n}" for n in numbers]
        else:
            site = url.rpartition("/")[0]
            links = [
                f"{site}/{n}" for n in (0, number // 4, *range(4 * number + 1, 4 * number + 5))
            ]
            links.append(f"http://site{rng.randrange(domains)}.test/{rng.randrange(20)}")
            links += ["http://s0.farm.test/0"] * (url == "http://site0.test/1")
        return Page(list(dict.fromkeys(links)))

    fetched = crawl(page_at, ["http://site0.test/0"], order, fetches, delay)
    return sum(".farm." in url for url in fetched) / len(fetched)


def under(pages, chapters):
    tops = {f"{SITE}{chapter}.html" for chapter in chapters.split()}
    assert tops <= pages.keys(), chapters
    found = set(tops)
    while more := {url for url, page in pages.items() if page.up in found} - found:
        found |= more
    return dict.fromkeys(found, 1)


def compare_topics(title, topics, sites):
    """Returns the mean share of the relevant pages that each order has found, by fetches."""
    print(f"{title:52} relevant  breadth  focused")
    seeds, curves = [SITE + "index.html"], ([], [])
    for name in filter(sites.get, topics):
        pages, found = read_site(sites[name]), []
        for words, chapters in topics[name].items():
            relevant, counts = under(pages, chapters), []
            for curve, order in zip(curves, (BREADTH, Order(topic=Topic(words))), strict=True):
                run = percentiles([gathered(pages, seeds, order, relevant, 0.25)], len(pages))
                curve.append([count / len(relevant) for count in run])
                counts.append(run[10])
            found.append((len(relevant), *counts))
            print(f"  {name:16}{words:34}" + "".join(f"{count:9}" for count in found[-1]))
        print(f"  {name:16}{'all':34}" + "".join(f"{sum(c):9}" for c in zip(*found, strict=True)))
    return [[mean(values) for values in zip(*curve, strict=True)] for curve in curves]


def panel(title, curves, label, left):
    top = 0.5 if max(map(max, curves)) <= 0.5 else 1.0
    parts = [f'<text x="{left}" y="22" font-weight="bold">{title}</text>']
    for step in range(6):
        x, y = left + 50 * step, 240 - 40 * step
        parts += [
            f'<path d="M{left} {y}h250" stroke="#ddd"/>',
            f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{top * step / 5:.0%}</text>',
            f'<text x="{x}" y="258" text-anchor="middle">{5 * step}%</text>',
        ]
    parts.append(f'<text x="{left + 125}" y="278" text-anchor="middle">pages fetched</text>')
    styles = ("breadth", "#777", 190), (label, "#0b63c5", 174)
    for curve, (name, colour, y) in zip(curves, styles, strict=True):
        points = " ".join(f"{left + 10 * n},{240 - 200 * v / top:.1f}" for n, v in enumerate(curve))
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<text x="{left + 250}" y="{y}" text-anchor="end" fill="{colour}">{name}</text>',
        ]
    return "\n".join(parts)


def plot(panels):
    width = 320 * len(panels)
    body = "\n".join(panel(*found, 50 + 320 * n) for n, found in enumerate(panels))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} 290" font-size="12" '
        f'font-family="sans-serif">\n<rect width="{width}" height="290" fill="#fff"/>\n'
        f"{body}\n</svg>\n"
    )


def measure_pagerank(graph, sites):
    print(f"{'Share of PageRank':26}pages  breadth: 10%    25%  default: 10%    25%")
    if graph:
        curves = compare_pagerank("link graph", read_graph(graph), [SITE + "1", SITE + "2"], 10)
        yield "PageRank, a university's site", curves, "importance"
    yield "PageRank, 200 hosts", compare_pagerank("200 hosts", *many_hosts(), 3), "importance"
    for name, folder in sites.items():
        if name in ("python", "postgresql", "handbook en-US"):
            compare_pagerank(name, read_site(folder), [SITE + "index.html"])


def measure_farm():
    print(f"{'The farm in the first 20,000 fetches':60} breadth  default")
    for domains, subdomains, delay in (50, 1000, 0), (50, 1000, 1), (1, 1000, 1), (50, 1, 0):
        shares = (farm_share(order, domains, subdomains, delay) for order in (BREADTH, IMPORTANCE))
        setting = f"{domains} honest domains, {subdomains} subdomains, {delay} s delay"
        print(f"  {setting:57}" + "".join(f"{share:9.1%}" for share in shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "graph", "python", "postgresql", "handbook", "plot":
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--only", default="pagerank,farm,topics,held-out")
    options = parser.parse_args()
    sites = {name: folder for name in TOPICS if (folder := getattr(options, name))}
    for folder in sorted(options.handbook.iterdir()) if options.handbook else ():
        sites[f"handbook {folder.name}"] = folder
    panels = []
    if "pagerank" in options.only:
        panels += measure_pagerank(options.graph, sites)
    if "farm" in options.only:
        measure_farm()
    if "topics" in options.only:
        compare_topics("Relevant pages in the first 10% of fetches", TOPICS, sites)
    if "held-out" in options.only and sites:
        curves = compare_topics("The same, for held-out topics", HELD_OUT, sites)
        panels.append(("Relevant pages, held-out topics", curves, "topic"))
    if options.plot:
        options.plot.write_text(plot(panels))


if __name__ == "__main__":
    main()
