"""Real Redis servers, and nodes that each have a folder and a feed of their own."""

import json
import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

import pytest

from webcrawl.testing import tree
from webcrawl.testing.redis_server import RedisServer

DELAY = 0.1
QUICKLY = {"SHARD_LEASE": 1.5, "CHECKPOINT_INTERVAL": 0.2, "ALLOWED_NETWORKS": "127.0.0.0/8"}


@pytest.fixture
def start_redis(tmp_path, missing):
    if not shutil.which("redis-server"):
        missing("redis-server is not installed")
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(RedisServer(tmp_path, **options))


@pytest.fixture
def redis(start_redis):
    return start_redis()


class Nodes:
    def __init__(self, crawls, web):
        self._crawls, self._web = crawls, web
        #: Given to every node.
        self.options = {**QUICKLY, "DOWNLOAD_DELAY": DELAY}

    def sites(self, hosts=12, pages=20):
        """Returns seeds and URLs. Each page has one link to it, and half cross between hosts."""
        sites = [self._web.site() for _ in range(hosts)]
        urls = []
        for site, neighbour in zip(sites, [*sites[1:], sites[0]], strict=True):
            paths = ["/", *(f"/{number}" for number in range(1, pages))]
            for number, path in enumerate(paths):
                links = paths[2 * number + 1 : 2 * number + 3]
                urls.append(site.page(path, links=[*links[:1], *map(neighbour.url, links[1:])]))
        return ",".join(site.url() for site in sites), sorted(urls)

    def trees(self, hosts, pages):
        """Sites that do not link to each other."""
        sites = [self._web.site() for _ in range(hosts)]
        return [site.url() for site in sites], sorted(u for s in sites for u in tree(s, pages))

    def start(self, name, spider="broad", **options):
        home = self._crawls.home
        feed = ["-o", home / f"{name}.jsonl"]
        options = {**self.options, "CRAWL_DIR": home / name, **options}
        return self._crawls.start(spider, extra=feed, **options)

    def finish(self, *processes, expect=0):
        """Returns their output."""
        results = [self._crawls.wait(process, 60) for process in processes]
        output = "".join(result.output for result in results)
        assert [result.status for result in results] == [expect] * len(results), output
        assert "Traceback" not in output, output
        return output

    def wait_for_hits(self, more):
        wanted = len(self._web.hits) + more
        self._crawls.wait_for(lambda: len(self._web.hits) >= wanted)

    def wait_for_words(self, process, words):
        self._crawls.wait_for(lambda: words in process.log.read_text() or process.poll())
        assert words in process.log.read_text()

    def wait_for_pages(self, *names):
        """Until each of these nodes has committed one."""
        self._crawls.wait_for(lambda: all(self.urls(name) for name in names))

    def wait_for_urls(self, urls):
        self._crawls.wait_for(lambda: set(self.urls()) >= set(urls))

    def items(self, name="*"):
        """What the nodes have committed, which a dead node's feed may not show yet."""
        found = []
        for path in self._crawls.home.glob(f"{name}/status/*.json"):
            for file, length in json.loads(path.read_text())["lengths"].items():
                if file.startswith("items/"):
                    lines = (path.parent.parent / file).read_bytes()[:length].splitlines()
                    found += map(json.loads, lines)
        return found

    def urls(self, name="*"):
        return sorted(item["url"] for item in self.items(name))

    def repeats(self):
        return sum(count - 1 for count in Counter(self.urls()).values())

    def too_soon(self):
        """How often a host was asked well inside its delay by another node than the last.

        Those on one connection are left out: on a busy machine, the server's own lag shows there.
        """
        delay = self.options["DOWNLOAD_DELAY"]
        pairs = (pair for site in self._web.sites for pair in pairwise(site.hits))
        return sum(b.start - a.start < delay / 2 for a, b in pairs if a.connection != b.connection)


@pytest.fixture
def nodes(crawls, web):
    return Nodes(crawls, web)
