"""Ties the Scrapy requests in progress to their visits, and gathers their items."""

from __future__ import annotations

import errno
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from webcrawl import clock
from webcrawl.components.bodies import BodyMemory
from webcrawl.components.meter import Meter
from webcrawl.components.throttle import Booking
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.visits import Visit, Visits
from webcrawl.storage.itemlog import encode_item
from webcrawl.urls import origin_of

logger = logging.getLogger(__name__)

_DISK_ERRORS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS})


@dataclass(slots=True)
class Trip:
    """A scheduled request on its way through the engine."""

    visit: Visit
    #: The request's URL when it left the scheduler, and its normal form.
    request_url: str
    url: str
    booking: Booking | None = None
    #: It goes only to its errback, to be told this.
    refusal: str | None = None
    #: Why its download failed, if it did in a way that may pass.
    failure: str | None = None
    #: The bytes of its response that are counted in `Trips.memory`.
    size: int = 0


class Trips(dict[int, Trip]):
    """By request id."""

    def __init__(
        self,
        crawler: Crawler,
        visits: Visits,
        checkpoint: Checkpoint,
        meter: Meter,
        on_write_failure: Callable[[OSError], None],
    ) -> None:
        self._ledger, self._tally = visits, checkpoint.tally
        self._meter, self._on_write_failure = meter, on_write_failure
        self.downloading = 0
        self.memory = BodyMemory(crawler.settings)
        # A spider's `start` runs again in each run, and gives the same items first.
        self._start_items_to_skip = self._tally["start items"]
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._item_error, signals.item_error)
        crawler.signals.connect(self._spider_error, signals.spider_error)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def visit_of(self, result: Response | Failure | None) -> Visit | None:
        request = getattr(result, "request", None)
        trip = self.get(request.id) if request is not None else None
        return trip.visit if trip else None

    def finish(self, request: Request) -> None:
        if (trip := self.pop(request.id, None)) is None:
            return
        self.memory.release(trip.size)
        if (visit := trip.visit).abandoned:
            return
        if visit.outcome.startswith("failed/"):
            origin = origin_of(trip.url)  # leaves out any password
            path = trip.url[trip.url.index("/", 8) :]
            cause = visit.outcome.partition("/")[2]
            logger.info("Failed: %s%s (%s)", origin, path, cause)
            if not visit.superseded:
                self._meter.failed(visit.lease.host, origin + path, cause)
        try:
            self._ledger.finish(visit, clock.now())
        except OSError as error:
            self._on_write_failure(error)

    def _item_scraped(self, item: Any, response: Response | Failure | None) -> None:
        if visit := self.visit_of(response):
            visit.items.append(encode_item(item))
        elif response is None and self._start_items_to_skip:
            self._start_items_to_skip -= 1
        else:
            self._tally["start items"] += response is None
            self._ledger.add_items([encode_item(item)])

    def _item_error(self, response: Response | Failure | None, failure: Failure) -> None:
        self._note_error(response, failure, "failed/error in a pipeline")

    def _spider_error(self, response: Response | Failure | None, failure: Failure) -> None:
        self._note_error(response, failure, "failed/error in the spider")

    def _note_error(self, result: Response | Failure | None, failure: Failure, name: str) -> None:
        """Scrapy only logs these, so a full disk or a database outage would look like success."""
        if isinstance(failure.value, OSError) and failure.value.errno in _DISK_ERRORS:
            self._on_write_failure(failure.value)
        elif visit := self.visit_of(result):
            visit.outcome, visit.transient = name, True
