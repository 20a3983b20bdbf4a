"""Quieter logs: a failed page is one line, and a user's mistake has no traceback."""

from __future__ import annotations

import logging
import sys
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


def report_user_error(record: logging.LogRecord) -> bool:
    """A filter for asyncio's logger, which is where an error that stops a crawl's start ends."""
    if record.exc_info and isinstance(error := record.exc_info[1], UserError):
        print(f"error: {error}", file=sys.stderr)
        if isinstance(get_scrapy_root_handler(), logging.FileHandler):
            logging.getLogger(__name__).error("%s", error)
        return False
    return True
