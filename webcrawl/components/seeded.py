"""The base of spiders that start from `-a seeds=` and hand their links over in batches."""

from __future__ import annotations

import asyncio
import os.path
import queue
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from scrapy import Request, Spider
from scrapy.exceptions import CloseSpider
from scrapy.settings import BaseSettings

from webcrawl import clock
from webcrawl.arguments import BOUNDS, check_names, over_saved, read_bounds
from webcrawl.components import internals
from webcrawl.components.session import Session
from webcrawl.errors import UserError
from webcrawl.frontier.records import Entry
from webcrawl.frontier.scope import Bounds
from webcrawl.frontier.visits import Visit
from webcrawl.seeds.reader import check_seeds, read_seeds

#: Short enough that loading does not show up as the hosts' latency.
_SEEDS_PER_TURN = 500
_LONGEST_TURN = 0.2
_BAD_SEEDS_SHOWN = 50


class SeededSpider(Spider):
    argument_names: tuple[str, ...] = ("seeds", *BOUNDS)
    default_scope = "web"

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        """Switch off the stock parts that work on each Request: admission does their work."""
        settings.set("SPIDER_MIDDLEWARES_BASE", {}, "spider")
        base = settings.getdict("DOWNLOADER_MIDDLEWARES_BASE")
        base.pop("scrapy.downloadermiddlewares.offsite.OffsiteMiddleware", None)
        settings.set("DOWNLOADER_MIDDLEWARES_BASE", base, "spider")
        settings.set("REFERER_ENABLED", False, "spider")
        settings.set("WARN_ON_GENERATOR_RETURN_VALUE", False, "spider")
        super().update_settings(settings)

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        # scrapyd passes arguments of its own, such as _job.
        private = {key: arguments.pop(key) for key in list(arguments) if key.startswith("_")}
        super().__init__(name, **private)
        if isinstance(seeds := arguments.get("seeds"), list | tuple):
            arguments["seeds"] = ",".join(seeds)
        elif seeds and os.path.isfile(path := os.path.expanduser(seeds)):  # noqa: PTH111, PTH113
            arguments["seeds"] = str(Path(path).absolute())
        self.arguments = arguments
        self._seeds_given = bool(seeds)
        self._bad_seeds = 0

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        check_names(self.arguments, self.argument_names)
        if self._seeds_given:
            check_seeds(self.arguments["seeds"])
        elif saved is None:
            raise UserError("Say where to start: -a seeds=URL,URL or -a seeds=FILE")
        self.arguments = over_saved(saved or {}, self.arguments)
        return read_bounds(self.arguments, self.default_scope)

    @cached_property
    def session(self) -> Session:
        return Session.of(self.crawler)

    def open(self) -> None:
        """Called once the session is ready, before the first seed."""

    def prepare(self, visit: Visit, request: Request) -> None:
        """Called with each request as it leaves the scheduler."""

    def follow(self, visit: Visit, urls: Iterable[str]) -> None:
        """Queue the normalised URLs that a visit's page links to. Nearer pages go first."""
        depth = visit.lease.entry.depth + 1
        self.session.admission.admit_links(urls, depth, -depth, visit.key, clock.now())

    async def start(self) -> AsyncIterator[Any]:
        session, spec = self.session, self.arguments.get("seeds")
        notes = session.checkpoint.notes
        if not spec or not (self._seeds_given or (spec != "-" and "seeding" in notes)):
            return
        notes["seeding"] = b""
        seeds = read_seeds(spec, self._report_bad_seed)
        try:
            async for batch in _from_thread(seeds) if spec == "-" else _in_batches(seeds):
                now = int(clock.now())
                for url in batch:
                    session.admission.admit(Entry(url, found_at=now, seed=True))
                session.preflight.seeds_changed(finished=False)
                internals.wake(self.crawler.engine)
        except UserError as error:
            session.failure = str(error)
            raise CloseSpider("bad_seeds", error=True) from None
        del notes["seeding"]
        session.tally["skipped/bad seeds"] = self._bad_seeds
        return
        yield

    def _report_bad_seed(self, message: str) -> None:
        self._bad_seeds += 1
        log = self.logger.warning if self._bad_seeds <= _BAD_SEEDS_SHOWN else self.logger.info
        log("%s", message)


async def _in_batches(seeds: Iterator[str]) -> AsyncIterator[list[str]]:
    """However busy the crawl already is, loading gets most of the time."""
    until = 0.0
    while batch := list(islice(seeds, _SEEDS_PER_TURN)):
        yield batch
        if (paused_at := clock.now()) > until:
            await asyncio.sleep(0)
            now = clock.now()
            until = now + min(8 * (now - paused_at), _LONGEST_TURN)


async def _from_thread(seeds: Iterator[str]) -> AsyncIterator[list[str]]:
    """A pipe can stall for ever, so it is read by a thread that does not hold up the exit."""
    waiting: queue.Queue[str | Exception | None] = queue.Queue(20 * _SEEDS_PER_TURN)

    def read() -> None:
        try:
            for seed in seeds:
                waiting.put(seed)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch = [waiting.get() for _ in range(min(waiting.qsize(), _SEEDS_PER_TURN))]
        yield [seed for seed in batch if isinstance(seed, str)]
        if batch and not isinstance(last := batch[-1], str):
            if last is None:
                return
            raise last
        await asyncio.sleep(0 if batch else 0.02)
