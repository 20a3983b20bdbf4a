"""Reaches into Scrapy's private names. tests/test_scrapy_contract.py pins them."""

from __future__ import annotations

from collections.abc import Callable
from http.cookiejar import Cookie
from typing import Any

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.core.engine import ExecutionEngine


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


def on_request_done(engine: ExecutionEngine, callback: Callable[[Request], None]) -> None:
    """Call back once a request's callback, and the pipelines of its items, have all ended."""
    slot = engine._slot
    assert slot is not None
    remove = slot.remove_request

    def remove_request(request: Request) -> None:
        try:
            callback(request)
        finally:
            remove(request)

    slot.remove_request = remove_request  # type: ignore[method-assign]


async def wait_out_delay(downloader: Downloader, request: Request) -> None:
    """Honour the `delay` meta key."""
    await downloader._delay_request(request)


def has_delay(request: Request) -> bool:
    meta = request.meta
    return "_delay_deadline" in meta or "delay" in meta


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
