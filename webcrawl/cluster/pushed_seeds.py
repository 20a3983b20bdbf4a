"""Seeds pushed to `<spider>:start_urls`, as with scrapy-redis."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from scrapy import Request
from scrapy.crawler import Crawler

from webcrawl.cluster.node import Node
from webcrawl.errors import UserError
from webcrawl.frontier.records import Entry
from webcrawl.frontier.state import CrawlState
from webcrawl.outcome import Outcome
from webcrawl.seeds.typed_urls import PADDING, shown, to_url, why_not

logger = logging.getLogger(__name__)

#: One reader is enough, as seeds are forwarded to their hosts' owners like any link.
_READING_SHARD = 0
_BAD_SEEDS_SHOWN = 50
_BATCH = 500
# By value, as a producer may push to either end in the meantime.
_REMOVE = {b"list": ("LREM", 1), b"set": ("SREM",), b"zset": ("ZREM",)}
_PEEK = {
    b"list": ("LRANGE", 0, _BATCH - 1),
    b"set": ("SRANDMEMBER", _BATCH),
    b"zset": ("ZREVRANGE", 0, _BATCH - 1),
}


class _JsonSeed(msgspec.Struct):
    url: str
    method: str = "GET"
    meta: dict[str, Any] = {}


class _SeedKey:
    """A Redis list, set or sorted set of seeds, which other programs fill while it is read."""

    def __init__(self, hub: object, name: str) -> None:
        from webcrawl.cluster.redis_hub import RedisHub

        assert isinstance(hub, RedisHub)
        self._hub, self.name = hub, name
        self._kind = b"none"

    async def peek(self) -> list[bytes]:
        """The next seeds. They stay in Redis until `remove`, so that a crash loses none."""
        before, [self._kind] = self._kind, await self._hub.run([("TYPE", self.name)])
        if self._kind not in _PEEK:
            if self._kind not in (before, b"none"):
                logger.warning("%s is a %s: push seeds to a list", self.name, self._kind.decode())
            return []
        command, *arguments = _PEEK[self._kind]
        return list((await self._hub.run([(command, self.name, *arguments)]))[0])

    async def remove(self, seeds: list[bytes]) -> None:
        command, *arguments = _REMOVE[self._kind]
        await self._hub.run((command, self.name, *arguments, seed) for seed in seeds)


def _is_redis_spider(spider: object) -> bool:
    return hasattr(spider, "setup_redis") and hasattr(spider, "make_request_from_data")


def linger(crawler: Crawler) -> float:
    """How long a drained crawl waits for more seeds. For scrapy-redis, 0 means for ever."""
    given = getattr(crawler.spider, "max_idle_time", None)
    if given is None and (given := crawler.settings["MAX_IDLE_TIME_BEFORE_CLOSE"]) is None:
        return 0.0
    if not str(given).replace(".", "", 1).isdecimal():
        raise UserError(f"MAX_IDLE_TIME_BEFORE_CLOSE must be a number, 0 or more, not {given!r}")
    return float(given) or math.inf


class PushedSeeds:
    """A seed leaves its key only once it is forwarded, so a crash may repeat but not lose it."""

    def __init__(
        self,
        crawler: Crawler,
        state: CrawlState,
        node: Node,
        is_stopping: Callable[[], bool],
        takes_requests: bool,
    ) -> None:
        self._crawler, self._state, self._node = crawler, state, node
        self._is_stopping, self._takes_requests = is_stopping, takes_requests
        spider: Any = crawler.spider
        self._spider = spider
        pattern = crawler.settings["REDIS_START_URLS_KEY"] or "%(name)s:start_urls"
        name = getattr(spider, "redis_key", None) or pattern.replace("%(name)s", spider.name)
        self._key = _SeedKey(node.hub, name)
        self._bad_seeds = 0
        if _is_redis_spider(spider):
            # Its idle handler would pop seeds with blocking calls, and lose them in a crash.
            spider.fetch_data, spider.count_size = lambda key, count: [], lambda key: 0

    async def take(self) -> bool:
        """Forward one batch. False if there was none."""
        node, until_done = self._node, self._node.retries.until_done
        if _READING_SHARD not in self._state.frontier.shards:
            return False
        batch = await until_done("read seeds", self._key.peek)
        if not batch or self._is_stopping():
            return False
        for data in batch:
            try:
                self._admit(data)
            except Exception as error:  # the spider's own code may raise anything
                self._skip(data, error)
        await until_done("send links", node.router.send)
        await until_done("remove seeds", partial(self._key.remove, batch))
        return True

    def _admit(self, data: bytes) -> None:
        if _is_redis_spider(self._spider):
            made = self._spider.make_request_from_data(data)
            for request in made if isinstance(made, Iterable) else filter(None, [made]):
                self._crawl(request)
            return
        text = data.decode(errors="replace").strip(PADDING)
        seed = msgspec.json.decode(text, type=_JsonSeed) if text[:1] == "{" else _JsonSeed(text)
        if (url := to_url(seed.url)) is None:
            raise ValueError(why_not(seed.url))
        if self._takes_requests:
            self._crawl(Request(url, method=seed.method, meta=seed.meta, dont_filter=True))
        elif seed.method.upper() == "GET":
            self._state.admission.admit(Entry(url, seed=True))
        else:
            raise ValueError("this spider sends only GET requests")

    def _crawl(self, request: Request) -> None:
        if not request.url.startswith(("http://", "https://")):
            raise ValueError(why_not(request.url))
        request.meta["is_pushed_seed"] = True
        self._crawler.engine.crawl(request)

    def _skip(self, data: bytes, error: Exception) -> None:
        self._state.tally[Outcome.BAD_PUSHED_SEED] += 1
        self._bad_seeds += 1
        log = logger.warning if self._bad_seeds <= _BAD_SEEDS_SHOWN else logger.info
        text = data.decode(errors="replace")
        log("Skipped the seed %s in %s: %s", shown(text), self._key.name, shown(str(error)))
