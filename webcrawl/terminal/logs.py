"""Quieter logs: a failed page is one line, and a user's mistake has no traceback."""

from __future__ import annotations

import logging
import sys
from functools import cache
from types import TracebackType
from typing import Any, Self

from scrapy import logformatter
from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatterResult
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl.errors import UserError


class LogFormatter(logformatter.LogFormatter):
    """Builds no record for each page and item unless the log would show it."""

    debugging = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = cls()
        formatter.debugging = str(crawler.settings["LOG_LEVEL"]) in ("DEBUG", "10")
        return formatter

    def crawled(self, *args: Any) -> LogFormatterResult | None:  # type: ignore[override]
        return super().crawled(*args) if self.debugging else None

    def scraped(self, *args: Any) -> LogFormatterResult | None:  # type: ignore[override]
        return super().scraped(*args) if self.debugging else None

    def download_error(self, *args: Any, **kwargs: Any) -> LogFormatterResult:
        result = super().download_error(*args, **kwargs)
        result["level"] = logging.DEBUG  # it is logged when it is counted
        return result


@cache
def report_user_errors() -> None:
    """From now on, a UserError that nothing catches is one line."""
    # An error that stops a crawl's start ends in one of these loggers.
    for name in "asyncio", "twisted":
        logging.getLogger(name).addFilter(_is_no_user_error)
    usual_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, UserError):
            _report(error)
        else:
            usual_hook(kind, error, trace)

    sys.excepthook = hook


def _is_no_user_error(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], UserError):
        _report(error)
        return False
    return True


def _report(error: UserError) -> None:
    print(f"error: {error}", file=sys.stderr)
    if isinstance(get_scrapy_root_handler(), logging.FileHandler):
        logging.getLogger(__name__).error("%s", error)
