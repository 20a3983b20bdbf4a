"""Tells the crawl while seeds are still coming."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy.crawler import Crawler

from webcrawl.components.session import Session


class SeedingMiddleware:
    """A link must not be turned away for want of a seed that is only a little late."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Session.of(crawler))

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        session = self._session
        session.admission.loading_seeds = True
        try:
            async for request_or_item in start:
                yield request_or_item
        except Exception:
            self._finish()
            raise
        self._finish()

    def _finish(self) -> None:
        self._session.admission.finish_seeds()
        self._session.clearance.seeds_changed(finished=True)
