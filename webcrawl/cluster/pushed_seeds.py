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


class _JsonSeed(msgspec.Struct):
    url: str
    method: str = "GET"
    meta: dict[str, Any] = {}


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
        from webcrawl.cluster.redis_hub import RedisHub
        from webcrawl.cluster.redis_seeds import SeedKey

        self._crawler, self._state, self._node = crawler, state, node
        self._is_stopping, self._takes_requests = is_stopping, takes_requests
        spider: Any = crawler.spider
        self._spider = spider
        pattern = crawler.settings["REDIS_START_URLS_KEY"] or "%(name)s:start_urls"
        name = getattr(spider, "redis_key", None) or pattern.replace("%(name)s", spider.name)
        assert isinstance(node.hub, RedisHub)
        self._key = SeedKey(node.hub, name)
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
