"""Fills in a page's text and metadata, from the document that the spider has parsed."""

from __future__ import annotations

from typing import Any

from scrapy.crawler import Crawler

from webcrawl.arguments import text_extractor
from webcrawl.components.session import Component
from webcrawl.extraction.page import Document
from webcrawl.items import Page


class HtmlPipeline(Component):
    def __init__(self, crawler: Crawler) -> None:
        self._extractor = text_extractor(crawler.settings["TEXT_EXTRACTOR"])

    def process_item(self, item: Any) -> Any:
        document: Document | None = getattr(item, "source", None) if type(item) is Page else None
        if document is None:
            return item
        item.source = None
        if self._extractor != "none":
            item.text = document.text(self._extractor)
        item.title, item.description = document.title, document.description
        # Detecting the language takes the text.
        item.language = document.declared_language if item.text is None else document.language
        item.canonical = document.canonical
        item.noindex = document.noindex
        item.truncated = item.truncated or document.truncated
        return item
