"""Scrapy's redirects, with the Location header read as a browser reads it."""

from __future__ import annotations

from scrapy import Request, Spider
from scrapy.http import Response

from webcrawl.components.internals import subclasses
from webcrawl.components.responses import location_of


class RedirectMiddleware(subclasses.RedirectMiddleware):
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
