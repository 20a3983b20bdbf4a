"""Scrapy's redirects, with the Location header read as a browser reads it."""

from __future__ import annotations

from scrapy import Request, Spider
from scrapy.downloadermiddlewares import redirect
from scrapy.http import Response

from webcrawl.components.responses import location_of


class RedirectMiddleware(redirect.RedirectMiddleware):
    def _spider_opened(self) -> None:
        # `broad` sends no Referer, which is no cause for Scrapy's warning.
        if self.crawler.settings.getbool("REFERER_ENABLED"):
            super()._spider_opened()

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
