"""The keys of Scrapy's downloader statistics that webcrawl's downloader does not count itself."""

from __future__ import annotations

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.utils.python import global_object_name
from scrapy.utils.request import request_httprepr

from webcrawl.components.session import Component


class DownloaderStats(Component):
    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("DOWNLOADER_STATS"):
            raise NotConfigured
        self._count = crawler.stats.inc_value

    def process_request(self, request: Request) -> None:
        self._count(f"downloader/request_method_count/{request.method}")
        self._count("downloader/request_bytes", len(request_httprepr(request)))

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._count(f"downloader/exception_type_count/{global_object_name(type(exception))}")
