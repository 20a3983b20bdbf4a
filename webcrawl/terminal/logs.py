"""Quieter logs: a failed page is one line."""

from __future__ import annotations

import logging
from typing import Any, Self

from scrapy import logformatter
from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatterResult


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
