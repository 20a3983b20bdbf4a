"""The downloader middleware behind `meta={"render": True}`. Other requests pass it at no cost."""

from __future__ import annotations

from collections.abc import Awaitable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from webcrawl.components.session import Session
from webcrawl.components.startup.opening import Configurable

if TYPE_CHECKING:
    from webcrawl.features.rendering.renderer import Renderer

#: The meta key, and its value for "only if it is an empty shell".
RENDER, AUTO = "render", "auto"
#: The flag of a response that has been rendered.
RENDERED = "rendered"
#: Counts, by what came of a page.
PAGES_RENDERED, NOT_WORTHWHILE, UNRENDERED, FORBIDDEN, WITHHELD = (
    f"rendering/{name}" for name in ("pages", "not worthwhile", "failed", "forbidden", "withheld")
)


class RenderMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        # In a replay, our own spiders read whatever the crawl read.
        replaying = Session.of(crawler).opening.replaying
        self._prefers_archived = replaying and isinstance(crawler.spider, Configurable)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @cached_property
    def _renderer(self) -> Renderer:
        from webcrawl.features.rendering.renderer import Renderer

        return Renderer(self._crawler)

    def process_request(self, request: Request) -> Response | None:
        return self._renderer.before(request) if request.meta.get(RENDER) else None

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response]:
        if request.meta.get(RENDER, self._prefers_archived) and response.status in (200, 203):
            return self._renderer.after(request, response)
        return response
