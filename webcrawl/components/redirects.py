"""Scrapy's redirects, with the Location header read as a browser reads it."""

from __future__ import annotations

from urllib.parse import quote_from_bytes

from scrapy import Request, Spider
from scrapy.downloadermiddlewares import redirect
from scrapy.http import Response

from webcrawl.urls import normalize

_ASCII = bytes(range(0x20, 0x7F))


def location_of(response: Response) -> str | None:
    """Bytes outside ASCII are escaped as they are, whatever encoding the server meant."""
    location = response.headers.get("Location")
    return normalize(quote_from_bytes(location, _ASCII), response.url) if location else None


class RedirectMiddleware(redirect.RedirectMiddleware):
    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        if not 300 <= response.status < 400 and response.status not in self.redirect_http_codes:
            return response
        if (target := location_of(response)) is None:
            return response
        rewritten = response.replace()
        rewritten.headers["Location"] = target
        result = super().process_response(request, rewritten)
        if not isinstance(result, Request):
            return response
        if request.meta.get("verbatim_url") and result.url != target:
            return result.replace(url=target, parent_id=request.id)
        return result

    def _spider_opened(self) -> None:
        # `broad` sends no Referer, which is no cause for Scrapy's warning.
        if self.crawler.settings.getbool("REFERER_ENABLED"):
            super()._spider_opened()
