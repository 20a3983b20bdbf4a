"""How a crawler was started. Scrapy keeps that only in the frames that are starting it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from scrapy.crawler import Crawler


def _locals_of(module: str, *functions: str) -> Iterator[dict[str, Any]]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name in functions and frame.f_globals.get("__name__") == module:
            yield frame.f_locals
        frame = frame.f_back


def command_name() -> str | None:
    """As typed after `scrapy`. None in a script."""
    return next((names["cmdname"] for names in _locals_of("scrapy.cmdline", "execute")), None)


def command() -> Any:
    """The running command, whose `exitcode` is the exit status. None in a script."""
    return next((names["cmd"] for names in _locals_of("scrapy.cmdline", "execute")), None)


def on_stop_signal(callback: Callable[[int], None]) -> None:
    """Tell of the signal that stops a command. Scrapy gives its number only to its log."""
    if process := getattr(command(), "crawler_process", None):
        log = process._log_shutdown

        def log_shutdown(number: int) -> None:
            callback(number)
            log(number)

        process._log_shutdown = log_shutdown


def spider_arguments(crawler: Crawler) -> dict[str, Any]:
    """What `crawl` passed to the spider, with positional arguments under their numbers."""
    for names in _locals_of("scrapy.crawler", "crawl", "crawl_async"):
        if names["self"] is crawler:
            return {**{str(n): value for n, value in enumerate(names["args"])}, **names["kwargs"]}
    return {}
