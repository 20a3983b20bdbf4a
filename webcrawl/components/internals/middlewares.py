"""Runs Scrapy's downloader middlewares without a coroutine for each call."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import partial
from inspect import isawaitable
from typing import Any

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.downloadermiddlewares.uriuserinfo import UriUserInfoMiddleware
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable

Download = Callable[[Request], Coroutine[Any, Any, Response]]

_KNOWN = "scrapy.", "webcrawl."
_CREDENTIAL_KEYS = frozenset({"http_user", "http_pass", "proxy", "_auth_proxy"})


class DownloadChain:
    """Takes the usual path itself: no middleware steps in, and the response has status 200.

    At anything else it hands over to Scrapy's manager.
    """

    def __init__(self, manager: DownloaderMiddlewareManager) -> None:
        self._manager = manager
        spider, needing = manager._spider, manager._mw_methods_requiring_spider
        methods = filter(None, manager.methods["process_request"])
        self._on_request = [partial(m, spider=spider) if m in needing else m for m in methods]
        self._on_plain_request = self._on_request
        owners = [getattr(method, "__self__", None) for method in self._on_request]
        # One of the user's could add credentials or a proxy on the way.
        if all(type(owner).__module__.startswith(_KNOWN) for owner in owners):
            pairs = zip(self._on_request, owners, strict=True)
            self._on_plain_request = [m for m, mw in pairs if not _needs_credentials(mw, spider)]
        #: Scrapy's own, and ours, that have nothing to do with a 200.
        self._on_response = [
            method
            for method in manager.methods["process_response"]
            if method is not None and not _ignores_success(method)
        ]
        self._only_ours = all(m.__module__.startswith("webcrawl.") for m in self._on_response)

    async def run(self, download: Download, request: Request) -> Response | Request:
        manager = self._manager
        try:
            result: Any = None
            plain = "@" not in request.url and _CREDENTIAL_KEYS.isdisjoint(request.meta)
            for method in self._on_plain_request if plain else self._on_request:
                if (result := method(request=request)) is not None:
                    result = await ensure_awaitable(result) if isawaitable(result) else result
                    if result is not None:
                        _check(method, result)
                        break
            else:
                result = await download(request)
        except Exception as error:
            result, _ = await manager._process_exception(error, request)
        if isinstance(result, Request):
            return result
        manager._count_response_size(result, request)
        if result.status != 200 or not self._only_ours:
            return await manager._process_response(result, request)
        for method in self._on_response:
            result = method(request=request, response=result)
            if isawaitable(result):
                result = await result
            if isinstance(result, Request):
                break
        response: Response | Request = result
        return response


def _needs_credentials(middleware: Any, spider: object) -> bool:
    """Whether it would only parse the URL of a request that has no credentials and no proxy."""
    if type(middleware) is HttpAuthMiddleware:
        return not middleware._auth and not hasattr(spider, "http_user")
    if type(middleware) is HttpProxyMiddleware:
        return not middleware.proxies.keys() & {"http", "https"}
    return type(middleware) is UriUserInfoMiddleware


def _ignores_success(method: Any) -> bool:
    middleware = method.__self__
    codes = getattr(middleware, "retry_http_codes", None)
    if codes is None:
        codes = getattr(middleware, "redirect_http_codes", {200})
    return type(middleware).__module__.startswith(_KNOWN) and 200 not in codes


def _check(method: Callable[..., Any], result: object) -> None:
    if not isinstance(result, Response | Request):
        raise TypeError(f"{method} must return None, Response or Request, got {type(result)}")
