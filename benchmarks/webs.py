"""The webs that crawlers are compared on. Each fills a `Web` and returns its seeds."""

import gzip
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from webcrawl.testing import Reply, news_web

_GZIP_HTML = {"Content-Type": "text/html; charset=utf-8", "Content-Encoding": "gzip"}
_SAME_SITE = re.compile(rb"""\b(href|src|srcset)=(["']?)(?!https?:)""", re.IGNORECASE)


def news(web, pages, folder=None):
    """100 hosts; pages of 35 kB and 100 links, nearly all of them known already."""
    return news_web(web, 100, pages // 100)


def many_hosts(web, pages, folder=None):
    """Three pages a host, so that connections and robots.txt are most of the work."""
    return news_web(web, pages // 3, 3)


def distant(web, pages, folder=None):
    """2,000 hosts that each take 200 ms to answer."""
    seeds = news_web(web, 2000, pages // 2000)
    for site in web.sites:
        site.fallback = partial(lambda answer, hit: replace(answer(hit), delay=0.2), site.fallback)
    return seeds


def uncharted(web, pages, folder=None):
    """Sites so large that half of each page's links are new. The crawl ends on its budget."""
    return news_web(web, 100, 10**9)


def real(web, pages, folder):
    """Copies of the HTML files in `folder` (plain or gzip), each linked from a front page.

    Their own links are pointed at a name that does not exist, and no crawler here follows them.
    """
    paths = sorted([*Path(folder).rglob("*.html"), *Path(folder).rglob("*.html.gz")])
    bodies = [
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths
    ]
    bodies = [gzip.compress(_SAME_SITE.sub(rb"\1=\2http://away.invalid/", b), 6) for b in bodies]
    hosts = 20
    for host in range(hosts):
        site, targets = web.site(), [f"/{n}.html" for n in range(pages // hosts - 1)]
        site.page("/", links=targets)
        for number, target in enumerate(targets):
            body = bodies[(host * len(targets) + number) % len(bodies)]
            # A different time in each gzip header keeps the copies from being archived as one.
            stamp = (host * len(targets) + number).to_bytes(4, "little")
            site.add(target, Reply(body[:4] + stamp + body[8:], headers=_GZIP_HTML))
    return [site.url() for site in web.sites]


WEBS = {f.__name__: f for f in (news, many_hosts, distant, uncharted, real)}
