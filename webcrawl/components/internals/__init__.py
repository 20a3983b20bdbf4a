"""All of Scrapy's private names that webcrawl uses. A contract test pins each one."""

from __future__ import annotations

from contextlib import AbstractContextManager
from contextvars import ContextVar
from http.cookiejar import Cookie
from typing import Any

from pydispatch import dispatcher
from scrapy import Request, Spider
from scrapy.core.downloader import Downloader
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import Crawler
from scrapy.extensions import feedexport

#: The meta keys that choose a request's proxy, and say whose credentials it carries.
PROXY_KEYS = "proxy", "_auth_proxy", "_scheme_proxy"


def wake(engine: ExecutionEngine) -> None:
    """Make the engine ask the scheduler now; its own heartbeat takes five seconds."""
    if engine.running and engine._slot is not None:
        engine._slot.nextcall.schedule()


def is_closing(engine: ExecutionEngine) -> bool:
    """Whether a stop has begun. The engine may still be waiting for requests in progress."""
    return engine._slot is None or engine._slot.closing is not None


def start_failed(engine: ExecutionEngine) -> bool:
    """Whether the spider's `start` raised an exception."""
    return engine._start_error


def stops_asked(engine: ExecutionEngine) -> int:
    """0 while it runs, 1 in a graceful stop, and 2 in a fast one."""
    return is_closing(engine) + (engine._stop_mode == "fast")


async def wait_out_delay(downloader: Downloader, request: Request) -> None:
    """Honour the `delay` meta key."""
    if "_delay_deadline" in request.meta or "delay" in request.meta:
        await downloader._delay_request(request)


def has_receivers(crawler: Crawler, signal: object) -> bool:
    """So that a download need not report its steps, or each piece of its body, to nobody."""
    for sender in id(crawler), id(dispatcher.Any):
        by_signal = dispatcher.connections.get(sender, ())
        if signal in by_signal or dispatcher.Any in by_signal:
            return True
    return False


def note_item_origins(engine: ExecutionEngine, origin: ContextVar[Any]) -> None:
    """Have `origin` hold the response that an item came from, which Scrapy tells no pipeline."""
    process = engine.scraper.start_itemproc_async

    async def process_with_origin(item: Any, *, response: Any) -> None:
        origin.set(response)
        await process(item, response=response)

    engine.scraper.start_itemproc_async = process_with_origin  # type: ignore[method-assign]


def cookie_age_rank(cookie: Cookie) -> int:
    """Lower for cookies that were set earlier."""
    return getattr(cookie, "_creation_index", -1)


def stock_cookies_middleware() -> Any:
    """Scrapy's class, made to use the bundled public suffix list and not download one."""
    from scrapy.downloadermiddlewares import cookies
    from tldextract import TLDExtract

    cookies._split_domain = TLDExtract(
        cache_dir=None, suffix_list_urls=(), include_psl_private_domains=True
    )
    return cookies.CookiesMiddleware


class FeedExporter(feedexport.FeedExporter):
    """Has a public hook around the closing of each feed."""

    async def _close_slot(self, slot: feedexport.FeedSlot, spider: Spider) -> None:
        with self.closing(slot):
            await super()._close_slot(slot, spider)

    def closing(self, slot: feedexport.FeedSlot) -> AbstractContextManager[None]:
        raise NotImplementedError
