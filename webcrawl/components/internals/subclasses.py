"""Scrapy's classes, with a public name for each private method that webcrawl has to override."""

from __future__ import annotations

from contextlib import AbstractContextManager

from scrapy import Spider
from scrapy.core import downloader
from scrapy.extensions import feedexport


class Downloader(downloader.Downloader):
    async def _close_async(self) -> None:
        await super()._close_async()
        await self.closed()

    async def closed(self) -> None:
        raise NotImplementedError


class FeedExporter(feedexport.FeedExporter):
    async def _close_slot(self, slot: feedexport.FeedSlot, spider: Spider) -> None:
        with self.closing(slot):
            await super()._close_slot(slot, spider)

    def closing(self, slot: feedexport.FeedSlot) -> AbstractContextManager[None]:
        raise NotImplementedError
