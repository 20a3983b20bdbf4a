"""Counts how often each field is filled, so that a selector that broke shows in the summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from webcrawl.components.seeded import SeededSpider
from webcrawl.components.session import Component
from webcrawl.mining.responses import sources
from webcrawl.mining.spider import count_unreadable
from webcrawl.outcome import by_cause

#: Some spiders use data as keys.
_MOST_FIELDS = 100
_LINE = 86


class FillRates(Component):
    """An extension. Its counts are those of the whole crawl, over all its runs."""

    def __init__(self, crawler: Crawler) -> None:
        if isinstance(crawler.spider, SeededSpider) and crawler.spider.keeps_documents:
            raise NotConfigured  # broad has no selectors to break
        super().__init__(crawler)
        counted = (key.partition("/") for key in self._session.tally)
        self._fields = {name: None for group, _, name in counted if group in ("filled", "empty")}
        self._session.hooks.report.append(self._report)
        crawler.signals.connect(self._item_scraped, signals.item_scraped)

    def _item_scraped(self, item: Any, response: Any) -> None:
        if (visit := self._session.visit_of(response)) is None:
            return
        if type(item) is not dict:
            adapter = ItemAdapter(item)
            item = {name: adapter.get(name) for name in adapter.field_names()}
        for name, value in item.items():
            if name in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields[str(name)] = None
                is_empty = value is None or (isinstance(value, str | list | dict) and not value)
                visit.counts.append(f"empty/{name}" if is_empty else f"filled/{name}")
        if isinstance(response, Response) and (page := sources.get(response)):
            count_unreadable(self._session, visit, page)

    def _report(self) -> Iterator[tuple[str, str]]:
        tally = self._session.total().tally
        filled, empty, unreadable = (by_cause(tally, g) for g in ("filled", "empty", "unreadable"))
        rates = []
        for name in dict.fromkeys([*self._fields, *filled, *empty]):
            have, lack = filled.get(name, 0), empty.get(name, 0)
            if have or lack:
                # Only a field that is never filled shows 0%, and only one that always is, 100%.
                rates.append(f"{name} {max(100 * have // (have + lack), bool(have))}%")
        yield from _rows("Filled", rates)
        yield from _rows("Unread", [f"{name} {count:,}" for name, count in unreadable.items()])
        lacking = by_cause(tally, "lacking")
        yield from _rows("Left out", [f"{n:,} with no {name}" for name, n in lacking.items()])


def _rows(label: str, parts: list[str]) -> Iterator[tuple[str, str]]:
    line = ""
    for part in parts:
        if line and len(line) + len(part) > _LINE:
            yield label, line + ","
            label = line = ""
        line += f", {part}" if line else part
    yield label, line
