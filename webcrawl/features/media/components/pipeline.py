"""What the image, video, PDF and file pipelines have in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from webcrawl.components.failures import OutcomeError
from webcrawl.components.session import Component
from webcrawl.features.media.components.attachments import Attachments
from webcrawl.features.media.components.downloads import StoppedError
from webcrawl.features.media.components.processing import DownloadedFile
from webcrawl.frontier.visit import Visit
from webcrawl.items import DocumentItem, MediaItem


@dataclass(slots=True)
class Download:
    """The `source` of an item from `broad`."""

    downloaded: DownloadedFile
    visit: Visit
    #: Takes the addresses that the file links to, if they may be followed.
    follow: Callable[[list[str]], None] | None


class MediaPipeline(Component):
    """Stores and describes the files that `broad` has fetched, and those that any item names."""

    #: The items of `broad` that it completes.
    item_class: ClassVar[type[MediaItem] | None] = None
    #: The kinds of file that it takes from an item's list of URLs.
    kinds: ClassVar[tuple[str, ...]]
    #: The start of the settings that name that list and the results, and their usual names.
    fields: ClassVar[tuple[str, str, str]] = ("FILES", "file_urls", "files")

    def __init__(self, crawler: Crawler) -> None:
        prefix, urls, results = self.fields
        self._urls_field = crawler.settings.get(f"{prefix}_URLS_FIELD") or urls
        self._results_field = crawler.settings.get(f"{prefix}_RESULT_FIELD") or results
        self._attachments = Attachments.of(crawler)
        # Of the pipelines that share a list, the first fetches it for them all.
        self._is_first = self._attachments.accept(self._urls_field, self.kinds)

    def process_item(self, item: Any) -> Any | Awaitable[Any]:
        if type(item) is self.item_class:
            return self._complete(item) if getattr(item, "source", None) else item
        if not self._is_first or isinstance(item, DocumentItem):
            return item
        return self._attachments.fill(item, self._urls_field, self._results_field)

    async def _complete(self, item: MediaItem) -> MediaItem:
        download: Download = item.source
        item.source, visit = None, download.visit
        try:
            fields, links = await self._attachments.processor.process(download.downloaded)
        except OutcomeError as refusal:
            visit.outcome, visit.transient = refusal.outcome, refusal.transient
            raise DropItem(str(refusal), log_level="DEBUG") from None
        except StoppedError:
            visit.abandoned = True
            raise DropItem("The crawl is stopping", log_level="DEBUG") from None
        for name, value in fields.items():
            setattr(item, name, value)
        if links and download.follow:
            download.follow(links)
        return item
