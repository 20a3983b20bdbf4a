"""Scrapy's feed exporter only logs a write that fails. This one makes it the crawl's error."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.extensions import feedexport

from webcrawl.components import internals
from webcrawl.components.session import Session
from webcrawl.errors import UserError


class FeedExporter(internals.FeedExporter):
    def __init__(self, crawler: Crawler) -> None:
        try:
            super().__init__(crawler)
        except NotConfigured:
            if self.feeds:
                raise UserError("A feed cannot be written: the log above says why") from None
            raise
        self._session, self._closed = Session.of(crawler), asyncio.Event()
        self._session.hooks.close.append(self._closed.wait)

    def open_spider(self, spider: Spider) -> None:
        with self._checked():
            super().open_spider(spider)
            if len(self.slots) < len(self.feeds):
                raise OSError("its name cannot be filled in")

    async def item_scraped(self, item: Any, spider: Spider) -> None:
        with self._checked():
            await super().item_scraped(item, spider)

    @contextmanager
    def closing(self, slot: feedexport.FeedSlot) -> Iterator[None]:
        with self._checked():
            yield
            if isinstance(slot.storage, feedexport.StdoutFeedStorage):
                _flush_stdout()

    async def close_spider(self, spider: Spider) -> None:
        try:
            with self._checked():
                await super().close_spider(spider)
                failures = "feedexport/failed_count/", "feedexport/conflicts/"
                if any(name.startswith(failures) for name in self.crawler.stats.get_stats()):
                    raise OSError("the log above says why")
        finally:
            self._closed.set()

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # no later item would fare better
            self._session.stop("write_failed", f"Cannot write a feed: {error}")
        except Exception as error:
            self._session.failure = self._session.failure or f"Cannot write a feed: {error!r}"
            raise


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and change the exit status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
