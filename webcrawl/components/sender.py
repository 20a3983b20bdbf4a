"""Sends one request in its host's turn, and tells the host's clock and health how it went."""

from __future__ import annotations

import time

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Headers, Response
from scrapy.utils.python import global_object_name
from scrapy.utils.request import request_httprepr

from webcrawl.cluster.team import Team
from webcrawl.components.failures import OutcomeError, unanswered
from webcrawl.components.internals import has_receivers
from webcrawl.components.meter import Meter
from webcrawl.components.session import Component, Session
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.throttle import Booking, Throttle, note_answer
from webcrawl.components.transport import Transport, exchange_of, scrapy_error
from webcrawl.exchange import Exchange
from webcrawl.frontier.visit import Visit
from webcrawl.net.encodings import ACCEPT_ENCODING
from webcrawl.net.errors import FetchError


class Sender:
    """A `visit` is given only if its entry is in this host's queue, and so can lose its place."""

    def __init__(
        self, crawler: Crawler, throttle: Throttle, meter: Meter, team: Team | None
    ) -> None:
        self._crawler, self._session, settings = crawler, Session.of(crawler), crawler.settings
        self._throttle, self._meter, self._team = throttle, meter, team
        self._outages, self._count = self._session.preflight.outages, crawler.stats.inc_value
        self.transport = Transport(crawler)
        handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        self._own_schemes = tuple(f"{s}:" for s in ("http", "https") if not handlers.get(s))
        # For an ordinary spider, Scrapy's middlewares add them, each at its place among the user's.
        self._default_headers = headers = Headers()
        if isinstance(crawler.spider, Configurable):
            headers.update(settings.getdict("DEFAULT_REQUEST_HEADERS"))
            headers.setdefault("User-Agent", settings["USER_AGENT"])
            if settings.getbool("COMPRESSION_ENABLED"):
                headers.setdefault("Accept-Encoding", ACCEPT_ENCODING)

    def add_default_headers(self, headers: Headers) -> None:
        present = {name.lower() for name in headers} if headers else ()
        for name, values in dict.items(self._default_headers):
            if not present or name.lower() not in present:
                dict.__setitem__(headers, name, values.copy())

    async def send(
        self, request: Request, url: str, booking: Booking, visit: Visit | None
    ) -> tuple[Exchange, Response | None]:
        """The response is there if a download handler of the user's has made one."""
        host = booking.host
        self._signal(signals.request_reached_downloader, request=request)
        try:
            try:
                exchange, response = await self._attempt(request, url, booking, lenient=False)
            except FetchError as error:
                if error.cause != "malformed":
                    raise
                exchange, response = await self._attempt(request, url, booking, lenient=True)
            finally:
                self._signal(signals.request_left_downloader, request=request)
        except FetchError as error:
            self._meter.unanswered(host, unanswered(error).cause)
            await self._outages.note_error(host, request, url, error, visit)
            self._session.frontier.hosts.changed(host)
            raise scrapy_error(error) from error
        note_answer(host, exchange)
        request.meta["download_latency"] = exchange.latency
        self._meter.answered(host, exchange)
        self._outages.note_head(host, request, exchange, visit)
        return exchange, response

    async def _attempt(
        self, request: Request, url: str, booking: Booking, *, lenient: bool
    ) -> tuple[Exchange, Response | None]:
        host, meta, team = booking.host, request.meta, self._team
        own = url.startswith(self._own_schemes) and "download_handler" not in meta
        proxied = bool(meta.get("proxy")) or not own
        addresses = await self._session.preflight.addresses(host, proxied=proxied)
        address = addresses[0] if addresses else ""
        await self._throttle.take_turn(booking, address)
        try:
            if team and (refusal := await team.confirm_turn(host)):
                raise OutcomeError(refusal)
            self._count("downloader/request_count")
            if own:
                return await self.transport.fetch(request, url, addresses, lenient=lenient), None
            sent_at = time.monotonic()
            response = await self._crawler.engine.downloader.handlers.download_request_async(
                request
            )
            return exchange_of(request, url, response, sent_at), response
        finally:
            self._throttle.end_turn(host, address)
            if team:
                team.end_turn()

    def complete(self, request: Request, exchange: Exchange) -> None:
        """Bring the body into memory and count it. Raises if it is cut, and not wanted so."""
        exchange.load()
        size = len(exchange.head) + len(exchange.body)
        self._session.tally["bytes"] += size
        self._count("downloader/response_count")
        self._count("downloader/response_bytes", size)
        self._count(f"downloader/response_status_count/{exchange.status}")
        self.transport.check_whole(request, exchange.truncated, exchange.stalled)

    def received(
        self,
        request: Request,
        response: Response,
        exchange: Exchange,
        booking: Booking,
        visit: Visit | None,
    ) -> Response:
        body = getattr(response, "body", b"")  # it has none if the request names a `body_file`
        self._outages.note_body(booking.host, request, exchange, body, visit)
        self._signal(signals.response_downloaded, request=request, response=response)
        return response

    def _signal(self, signal: object, **details: object) -> None:
        if has_receivers(self._crawler, signal):
            self._crawler.signals.send_catch_log(signal, spider=self._crawler.spider, **details)


class DownloaderStats(Component):
    """For an ordinary spider: those of Scrapy's statistics that `Sender` does not count."""

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("DOWNLOADER_STATS"):
            raise NotConfigured
        self._count = crawler.stats.inc_value

    def process_request(self, request: Request) -> None:
        self._count(f"downloader/request_method_count/{request.method}")
        self._count("downloader/request_bytes", len(request_httprepr(request)))

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._count(f"downloader/exception_type_count/{global_object_name(type(exception))}")
