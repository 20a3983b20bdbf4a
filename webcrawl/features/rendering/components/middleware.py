"""The downloader middleware behind `meta={"render": True}`. Other requests pass it at no cost."""

from __future__ import annotations

from collections.abc import Awaitable
from functools import cached_property
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from webcrawl.components.session import Component
from webcrawl.components.startup.opening import Configurable
from webcrawl.features.rendering.records import RENDER

if TYPE_CHECKING:
    from webcrawl.features.rendering.components.renderer import Renderer


class RenderMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # In a replay, our own spiders read whatever the crawl read.
        is_ours = isinstance(crawler.spider, Configurable)
        self._prefers_archived = is_ours and self._session.opening.replaying

    @cached_property
    def _renderer(self) -> Renderer:
        from webcrawl.features.rendering.components.renderer import Renderer

        return Renderer(self._crawler)

    def process_request(self, request: Request) -> Response | None:
        return self._renderer.before(request) if request.meta.get(RENDER) else None

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response]:
        if request.meta.get(RENDER, self._prefers_archived) and response.status in (200, 203):
            return self._renderer.after(request, response)
        return response
