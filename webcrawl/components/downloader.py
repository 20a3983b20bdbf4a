"""Scrapy's downloader without its own queues: requests take turns on the frontier's clocks."""

from __future__ import annotations

import asyncio
import logging
import time
from functools import partial
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import (
    DownloadCancelledError,
    DownloadTimeoutError,
    IgnoreRequest,
    ResponseDataLossError,
)
from scrapy.http import Headers, Response
from twisted.internet.defer import Deferred

from webcrawl.components import internals
from webcrawl.components.dupefilter import frontier_url
from webcrawl.components.file_sink import KEEP
from webcrawl.components.internals.chains import DownloadChain, shorten_pipelines
from webcrawl.components.internals.engine import OneTaskTrips
from webcrawl.components.internals.signals import QuickSignals, has_receivers
from webcrawl.components.lifecycle import Trip
from webcrawl.components.outages import IS_PROBE
from webcrawl.components.robots import IS_ROBOTS
from webcrawl.components.session import Session
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.throttle import Booking, OutcomeError, describe, note_answer
from webcrawl.components.transport import Transport, exchange_of, scrapy_error
from webcrawl.exchange import Exchange
from webcrawl.frontier.visits import PAGE
from webcrawl.net.encodings import ACCEPT_ENCODING
from webcrawl.net.errors import FetchError
from webcrawl.politeness.delays import strike_for_status
from webcrawl.politeness.health import BLOCKS, CHALLENGE, is_challenge, status_failure
from webcrawl.urls import host_of

logger = logging.getLogger(__name__)

_WAS_BLOCKED = "was_blocked"


class Downloader(downloader.Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._session = Session.of(crawler)
        self._throttle, self._outages = self._session.throttle, self._session.preflight.outages
        self._transport = Transport(crawler)
        self._tasks: dict[Request, asyncio.Task[Any] | None] = {}
        self._stopped = False
        handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        self._own_schemes = tuple(f"{s}:" for s in ("http", "https") if not handlers.get(s))
        # For an ordinary spider, Scrapy's middlewares do it, each at its place among the user's.
        self._adds_headers = isinstance(crawler.spider, Configurable)
        self._asks_again_if_blocked = self._adds_headers and settings.getbool("RETRY_ENABLED")
        self._default_headers = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS"))
        self._default_headers.setdefault("User-Agent", settings["USER_AGENT"])
        if settings.getbool("COMPRESSION_ENABLED"):
            self._default_headers.setdefault("Accept-Encoding", ACCEPT_ENCODING)
        self._chain = DownloadChain(self.middleware)
        crawler.signals.connect(self._take_the_short_way, signals.spider_opened)

    def _take_the_short_way(self) -> None:
        self.signals.__class__ = QuickSignals
        shorten_pipelines(self.crawler.engine.scraper.itemproc)
        OneTaskTrips(self.crawler.engine, self._fetch)

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Response | Request]:
        self.active.add(request)
        return Deferred.fromFuture(asyncio.create_task(self._fetch(request)))

    async def _fetch(self, request: Request) -> Response | Request:
        trip = self._session.trips.get(request.id)
        self._tasks[request] = asyncio.current_task()
        try:
            if self._stopped:
                self._session.trips.pop(request.id, None)
                raise asyncio.CancelledError
            if trip and trip.refusal:
                raise OutcomeError(trip.refusal)
            if self._adds_headers:
                self._add_default_headers(request.headers)
            result = await self._chain.run(partial(self._obtain, trip), request)
        except Exception as error:
            self._stats.inc_value("downloader/exception_count")
            if trip:
                trip.visit.outcome, trip.visit.transient = judge_error(error)
            raise
        finally:
            self.active.discard(request)
            self._tasks.pop(request, None)
            if trip and trip.booking:
                self._throttle.close(trip.booking)
                self._session.trips.downloading -= 1
        if trip and isinstance(result, Response):
            if trip.failure and (retry := self._retry_if_blocked(trip, request)):
                return retry
            trip.visit.outcome, trip.visit.transient = judge_status(result.status)
        return result

    def _retry_if_blocked(self, trip: Trip, request: Request) -> Request | None:
        """One answer cannot tell a page that is forbidden from the start of a block."""
        meta, tries = request.meta, request.meta.get("retry_times", 0)
        health, failures = trip.visit.lease.host.health, trip.visit.lease.entry.failures
        may_be_block = trip.failure in BLOCKS and health.good
        is_safe = request.method == "GET" and not meta.get("dont_retry")
        if not (may_be_block and is_safe and self._asks_again_if_blocked):
            return None
        if tries and meta.get(_WAS_BLOCKED) and not health.take_spare_try(failures):
            return None
        meta[_WAS_BLOCKED] = True
        assert self.crawler.spider is not None
        return get_retry_request(
            request, spider=self.crawler.spider, reason=str(trip.failure), max_retry_times=tries + 1
        )

    def _add_default_headers(self, headers: Headers) -> None:
        present = {name.lower() for name in headers} if headers else ()
        for name, values in dict.items(self._default_headers):
            if not present or name.lower() not in present:
                dict.__setitem__(headers, name, values.copy())

    async def _obtain(self, trip: Trip | None, request: Request) -> Response:
        session = self._session
        if trip and trip.visit.archived:
            to_disk = KEEP in request.meta
            if exchange := await session.archiving.read_back(trip.visit, to_disk=to_disk):
                return self._transport.response(request, exchange)
        if internals.has_delay(request):
            await internals.wait_out_delay(self, request)
        url = trip.url if trip and trip.request_url == request.url else frontier_url(request)
        if not url.startswith("http"):
            return await self.handlers.download_request_async(request)
        if trip and trip.booking and url is trip.url:
            return await self._transfer(request, url, trip.booking, trip)
        host = session.frontier.hosts[host_of(url)]
        await session.preflight.wait_for(host, url, request.meta)
        booking = self._throttle.book(host)
        try:
            return await self._transfer(request, url, booking, trip)
        finally:
            self._throttle.close(booking)

    async def _transfer(
        self, request: Request, url: str, booking: Booking, trip: Trip | None
    ) -> Response:
        session, host = self._session, booking.host
        is_probe = IS_PROBE in request.meta
        # Only a request that has come from this host's queue has a place there to lose.
        queued = trip if trip and trip.booking is booking else None
        entry = queued.visit.lease.entry if queued else None
        try:
            exchange, response = await self._exchange(request, url, booking)
        except FetchError as error:
            session.meter.unanswered(host, describe(error))
            if queued:
                queued.failure = describe(error)
            if not is_probe:
                await self._outages.unanswered(host, request, url, error, entry)
                session.frontier.hosts.changed.add(host)
            raise scrapy_error(error) from error
        note_answer(host, exchange)
        request.meta["download_latency"] = exchange.latency
        session.meter.answered(host, exchange)
        failure = None if is_probe or IS_ROBOTS in request.meta else _failure_of(exchange)
        if failure:
            self._outages.failed(host, url, *failure, entry)
            if queued:
                queued.failure = failure[0]
        response = await self._receive(request, exchange, response, trip)
        if not (failure or is_probe):
            if queued and is_challenge(exchange.headers, response.body):
                self._outages.failed(host, url, CHALLENGE, 0, entry)
                queued.failure = CHALLENGE
            elif not status_failure(exchange.status):
                self._outages.answered(host, request, exchange.status, entry)
        self._send(signals.response_downloaded, request=request, response=response)
        return response

    async def _exchange(
        self, request: Request, url: str, booking: Booking
    ) -> tuple[Exchange, Response | None]:
        self._send(signals.request_reached_downloader, request=request)
        try:
            return await self._attempt(request, url, booking, lenient=False)
        except FetchError as error:
            if error.cause != "malformed":
                raise
            return await self._attempt(request, url, booking, lenient=True)
        finally:
            self._send(signals.request_left_downloader, request=request)

    async def _receive(
        self, request: Request, exchange: Exchange, response: Response | None, trip: Trip | None
    ) -> Response:
        """Archive and decode a body, once there is memory for it."""
        memory, is_encoded = self._session.trips.memory, b"content-encoding" in exchange.headers
        # Any other request may be one that a page which holds the memory is waiting for.
        if trip and (is_encoded or exchange.spilled):
            await memory.wait_for_room()
        exchange.load()
        self._count(exchange)
        self._transport.check_whole(request, exchange.truncated, exchange.stalled)
        if IS_PROBE not in request.meta:
            await self._session.archiving.add(exchange, trip.visit if trip else None)
        if response is None or is_encoded:
            response = self._transport.response(request, exchange)
        if trip:
            trip.size += len(response.body)
            memory.take(len(response.body))
        return response

    async def _attempt(
        self, request: Request, url: str, booking: Booking, *, lenient: bool
    ) -> tuple[Exchange, Response | None]:
        host, meta = booking.host, request.meta
        own = url.startswith(self._own_schemes) and "download_handler" not in meta
        proxied = bool(meta.get("proxy")) or not own
        addresses = await self._session.preflight.addresses(host, proxied=proxied)
        address = addresses[0] if addresses else ""
        await self._throttle.take_turn(booking, address)
        try:
            if team := self._session.team:
                await team.confirm_turn(host)
            self._stats.inc_value("downloader/request_count")
            if own:
                return await self._transport.fetch(request, url, addresses, lenient=lenient), None
            sent_at = time.monotonic()
            response = await self.handlers.download_request_async(request)
            return exchange_of(request, url, response, sent_at), response
        finally:
            self._throttle.end_turn(host, address)
            if team:
                team.end_turn()

    def _send(self, signal: object, **details: object) -> None:
        if has_receivers(self.crawler, signal):
            self.signals.send_catch_log(signal, spider=self.crawler.spider, **details)

    def _count(self, exchange: Exchange) -> None:
        size = len(exchange.head) + len(exchange.body)
        self._session.tally["bytes"] += size
        self._stats.inc_value("downloader/response_count")
        self._stats.inc_value("downloader/response_bytes", size)
        self._stats.inc_value(f"downloader/response_status_count/{exchange.status}")

    async def stop(self) -> int:
        """Drop the downloads in flight. Their entries stay in the frontier for the next run."""
        self._stopped = True
        dropped = {request: task for request, task in self._tasks.items() if task}
        for request, task in dropped.items():
            self._session.trips.pop(request.id, None)
            task.cancel()
        return len(dropped)

    async def _close_async(self) -> None:
        await super()._close_async()
        await self._transport.close()


def _failure_of(exchange: Exchange) -> tuple[str, float] | None:
    """The cause and its strikes, if the answer is a failure that may pass."""
    if cause := status_failure(exchange.status):
        return cause, strike_for_status(exchange.status)
    if exchange.stalled:
        return "timeout", 1
    # A file that is cut has no body here, and is continued at once.
    return ("connection lost", 0) if exchange.truncated == "disconnect" and exchange.body else None


def judge_status(status: int) -> tuple[str, bool]:
    """Where a response is counted, and whether it is worth trying again later."""
    if status < 400:
        return (PAGE if status < 300 else "fetched/redirects"), False
    return f"failed/HTTP {status}", bool(strike_for_status(status))


def judge_error(error: Exception) -> tuple[str, bool]:
    if isinstance(error, OutcomeError):
        return error.outcome, error.outcome.startswith("parked/")
    if isinstance(error.__cause__, FetchError):
        return f"failed/{describe(error.__cause__)}", True
    if isinstance(error, IgnoreRequest):
        looping = str(error) == "max redirections reached"
        return ("failed/too many redirects" if looping else "skipped/by a middleware"), False
    if isinstance(error, DownloadCancelledError):
        return "failed/too large", False
    if isinstance(error, DownloadTimeoutError):
        return "failed/timeout", True
    if isinstance(error, ResponseDataLossError):
        return "failed/connection lost", True
    return f"failed/{type(error).__name__}", False
