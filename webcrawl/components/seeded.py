"""The base of spiders that start from `-a seeds=` and hand their links over in batches."""

from __future__ import annotations

import asyncio
import os.path
import queue
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.exceptions import CloseSpider, NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from webcrawl import clock
from webcrawl.arguments import BOUNDS, check_names, over_saved, read_bounds, text_extractor
from webcrawl.bounds import Bounds
from webcrawl.components import internals
from webcrawl.components.session import Session
from webcrawl.display import timestamp
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document, PageLimits
from webcrawl.frontier.records import Entry
from webcrawl.frontier.visit import Links, Visit
from webcrawl.items import Page
from webcrawl.outcome import Outcome
from webcrawl.seeds.reader import check_seeds, read_seeds

#: Short enough that loading does not show up as the hosts' latency.
_SEEDS_PER_TURN = 500
_LONGEST_TURN = 0.2
_BAD_SEEDS_SHOWN = 50


class SeededSpider(Spider):
    """Takes seeds, the crawl's bounds and its features' arguments, which hold across resumes."""

    argument_names: tuple[str, ...] = ("seeds", *BOUNDS)
    default_scope = "web"
    #: Whether its items are the documents themselves. A spider that mines rows from pages follows
    #: only their links, breadth first, unless its arguments ask for more.
    keeps_documents = False

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        """Switch off the stock parts that work on each Request: admission does their work."""
        settings.set("SPIDER_MIDDLEWARES_BASE", {}, "spider")
        base = settings.getdict("DOWNLOADER_MIDDLEWARES_BASE")
        base.pop("scrapy.downloadermiddlewares.offsite.OffsiteMiddleware", None)
        settings.set("DOWNLOADER_MIDDLEWARES_BASE", base, "spider")
        # A refresh is one more link, and the page that holds it is read.
        settings.set("METAREFRESH_ENABLED", False, "spider")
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
        #: The names of those that this run was given, and not an earlier one.
        self.given = set(arguments)
        self._seeds_given = bool(seeds)
        self._bad_seeds = 0

    def identity(self) -> tuple[dict[str, Any], bool]:
        """The arguments that tell its crawl from another, and whether it reopens a finished one."""
        kinds = feature_classes(self.settings)
        ignored = {name for kind in kinds for name in kind.run_arguments} - {*self.argument_names}
        own = {name: value for name, value in self.arguments.items() if name not in ignored}
        return own, any(kind.reopens(self.arguments_for(kind)) for kind in kinds)

    def arguments_for(self, feature: Any) -> dict[str, Any]:
        """A name that the spider declares is its own, even if a feature has it too."""
        names = {*feature.argument_names} - {*self.argument_names}
        return {name: value for name, value in self.arguments.items() if name in names}

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        """Check the arguments over those `saved` by earlier runs, if any. Raises UserError."""
        kinds, settings = feature_classes(self.settings), self.settings
        self.text_extractor = text_extractor(settings["TEXT_EXTRACTOR"])
        self.page_limits = PageLimits(*map(settings.getint, ("PAGE_MAX_LINKS", "PAGE_MAX_NESTING")))
        names = [name for kind in (self, *kinds) for name in kind.argument_names]
        check_names(self.arguments, names)
        if self._seeds_given:
            check_seeds(self.arguments["seeds"])
        elif saved is None:
            raise UserError("Say where to start: -a seeds=URL,URL or -a seeds=FILE")
        self.arguments = over_saved(saved or {}, self.arguments)
        bounds = read_bounds(self.arguments, self.default_scope)
        self.features: list[Any] = []
        for kind in kinds:
            with suppress(NotConfigured):
                self.features.append(kind(self))
        return bounds

    @cached_property
    def session(self) -> Session:
        return Session.of(self.crawler)

    def open(self) -> None:
        """Called once the session is ready, before the first seed."""
        for feature in self.features:
            feature.attach(self.session)
        for feature in self.features:
            feature.shards_changed(set(self.session.frontier.shards))

    def offer(self, visit: Visit, response: Response) -> Any:
        """The output of the feature that claims the response, or None if it is the spider's."""
        for claim in self.session.hooks.claim:
            if (output := claim(visit, response)) is not None:
                return output
        return None

    def show(self, visit: Visit, response: Response, document: Document) -> Page:
        """Show a page to the features, before its links are followed."""
        page = Page(content_type=document.content_type, **provenance(visit, response))
        page.source = document
        for read_page in self.session.hooks.read_page:
            read_page(visit, document, page)
        return page

    def follow(self, visit: Visit, urls: Iterable[str]) -> None:
        """Have these normalised URLs admitted when the visit ends."""
        links = list(dict.fromkeys(urls))
        visit.links.append(Links(links, [""] * len(links)))

    async def start(self) -> AsyncIterator[Any]:
        session, spec = self.session, self.arguments.get("seeds")
        notes = session.notes
        if not spec or not (self._seeds_given or (spec != "-" and "seeding" in notes)):
            return
        notes["seeding"] = b""
        seeds = read_seeds(spec, self._report_bad_seed)
        try:
            async for batch in _from_thread(seeds) if spec == "-" else _in_batches(seeds):
                for url in batch:
                    session.admission.admit(Entry(url, seed=True))
                session.preflight.seeds_changed(finished=False)
                internals.wake(self.crawler.engine)
        except UserError as error:
            session.failure = str(error)
            raise CloseSpider("bad_seeds", error=True) from None
        del notes["seeding"]
        session.tally[Outcome.BAD_SEED] = self._bad_seeds
        return
        yield

    def _report_bad_seed(self, message: str) -> None:
        self._bad_seeds += 1
        log = self.logger.warning if self._bad_seeds <= _BAD_SEEDS_SHOWN else self.logger.info
        log("%s", message)


def feature_classes(settings: BaseSettings) -> list[Any]:
    return list(map(load_object, build_component_list(settings.getwithbase("BROAD_FEATURES"))))


def provenance(visit: Visit, response: Response) -> dict[str, Any]:
    """The fields that every kind of document has."""
    exchange, archived = visit.exchange, visit.archived
    fields = {
        "url": response.url,
        "status": response.status,
        "fetched_at": timestamp(exchange.fetched_at if exchange else None),
        "depth": visit.lease.entry.depth,
        "change": visit.change,
    }
    if "truncated" in response.flags:
        fields["truncated"] = (exchange and exchange.truncated) or "length"
    if archived:
        fields["warc_file"], fields["warc_offset"], fields["warc_length"] = archived.position
        fields["duplicate_of"] = archived.duplicate_of
    return fields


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
