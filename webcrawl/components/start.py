"""Runs the spider's `start` in the first worker only, and says when it has given its last seed."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy.crawler import Crawler

from webcrawl.components.session import Session


class SeedingMiddleware:
    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Session.of(crawler))

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            if not self._session.opening.number:
                async for request_or_item in start:
                    yield request_or_item
        except Exception:
            self._finish()
            raise
        self._finish()

    def _finish(self) -> None:
        if team := self._session.team:
            team.seeding = False
        else:
            self._session.set_seeding(False)
