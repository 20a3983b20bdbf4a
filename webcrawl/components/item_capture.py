"""Notes on each visit the items that pass its pipelines, and the errors on the way."""

from __future__ import annotations

import errno
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from webcrawl.components.session import Session
from webcrawl.outcome import Outcome
from webcrawl.storage.itemlog import encode_item

_ERRORS = {signals.item_error: Outcome.PIPELINE_ERROR, signals.spider_error: Outcome.SPIDER_ERROR}
_DISK_ERRORS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS})


class ItemCapture:
    def __init__(self, crawler: Crawler) -> None:
        self._session = Session.of(crawler)
        # A spider's `start` runs again in each run, and gives the same items first.
        self._start_items_to_skip = self._session.tally["start items"]
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._note_error, signals.item_error)
        crawler.signals.connect(self._note_error, signals.spider_error)

    def _item_scraped(self, item: Any, response: Response | Failure | None) -> None:
        if visit := self._session.visit_of(response):
            visit.items.append(encode_item(item))
        elif response is None and self._start_items_to_skip:
            self._start_items_to_skip -= 1
        else:
            self._session.tally["start items"] += response is None
            self._session.visits.add_items([encode_item(item)])

    def _note_error(
        self, signal: object, response: Response | Failure | None, failure: Failure
    ) -> None:
        """Scrapy only logs these, so a full disk or a database outage would look like success."""
        if isinstance(failure.value, OSError) and failure.value.errno in _DISK_ERRORS:
            self._session.fail(failure.value)
        elif visit := self._session.visit_of(response):
            visit.outcome, visit.transient = _ERRORS[signal], True
