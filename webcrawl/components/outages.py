"""Decides whose fault a failure is (the page's, the host's or this machine's), and who waits."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import deque
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response

from webcrawl import clock
from webcrawl.components import internals
from webcrawl.components.failures import unanswered
from webcrawl.components.robots import IS_ROBOTS, own_request
from webcrawl.components.startup.opening import Configurable
from webcrawl.exchange import Exchange
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry
from webcrawl.frontier.visit import Visit
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.net.errors import FetchError
from webcrawl.outcome import Outcome
from webcrawl.politeness.delays import strike_for_error, strike_for_status
from webcrawl.politeness.health import (
    BLOCKS,
    CHALLENGE,
    is_challenge,
    note_failure,
    note_probe,
    status_failure,
    wait_out,
)
from webcrawl.urls import origin_of

logger = logging.getLogger(__name__)

#: Marks a probe, in `meta`. It is neither archived nor counted against its host.
IS_PROBE = "is_probe"
_WAS_BLOCKED = "was_blocked"
NO_FILE_HANDLES, NO_NETWORK = "out of file handles", "no network"

_REMIND_AFTER = 60
#: After so many failures of proxies in a row, the whole pool is taken to be down.
_MOST_DEAD_PROXIES = 16
_PROBE_BYTES = 32 * 1024
#: What a probe takes from the request that it goes before, so that it is treated alike.
_ROUTE = *internals.PROXY_KEYS, "bindaddress", "cookiejar", "download_handler", "download_timeout"
_ABOUT_ONE_URL = b"If-", b"Content-", b"Range"
#: These never reach the server, so there is no load to take off it.
_UNSENT = frozenset({"dns", "refused", "proxy"})


class Outages:
    """Keeps a host's `Health`. A `visit` is given if the failure may be about its URL alone."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        #: Our own spiders' URLs get their tries again for as long as other retries succeed.
        self._persists = isinstance(crawler.spider, Configurable)
        self._retries_blocks = self._persists and crawler.settings.getbool("RETRY_ENABLED")
        self._answered_at = self._remind_at = 0.0
        #: The proxy through which each origin last answered.
        self._live_proxies = LruDict[str, str](MB, key_length)
        self._dead_proxies = 0
        #: The last hosts to give a page, with that page and its proxy. They can show that the
        #: network is up.
        self._answering: deque[tuple[str, str, str | None]] = deque(maxlen=3)
        self._network_check: asyncio.Task[bool] | None = None

    def note_head(
        self, host: Host, request: Request, exchange: Exchange, visit: Visit | None
    ) -> None:
        if failure := _failure_of(request, exchange):
            _failed(host, exchange.url, *failure, visit)

    def note_body(
        self, host: Host, request: Request, exchange: Exchange, body: bytes, visit: Visit | None
    ) -> None:
        if IS_PROBE in request.meta or _failure_of(request, exchange):
            return
        if visit and is_challenge(exchange.headers, body):
            _failed(host, exchange.url, CHALLENGE, 0, visit)
        elif not status_failure(exchange.status):
            self._answered(host, request, exchange.status, visit.lease.entry if visit else None)

    def retry_if_blocked(self, visit: Visit, request: Request) -> Request | None:
        """One answer cannot tell a page that is forbidden from the start of a block."""
        meta, (host, _, entry) = request.meta, visit.lease
        tries = meta.get("retry_times", 0)
        may_be_block = visit.failure in BLOCKS and host.health.good
        is_safe = request.method == "GET" and not meta.get("dont_retry")
        if not (may_be_block and is_safe and self._retries_blocks):
            return None
        if tries and meta.get(_WAS_BLOCKED) and not host.health.take_spare_try(entry.failures):
            return None
        meta[_WAS_BLOCKED], spider, reason = True, self._crawler.spider, str(visit.failure)
        assert spider is not None
        return get_retry_request(request, spider=spider, reason=reason, max_retry_times=tries + 1)

    def _answered(self, host: Host, request: Request, status: int, entry: Entry | None) -> None:
        self._answered_at, health = clock.now(), host.health
        if (proxy := request.meta.get("proxy")) and entry:
            self._live_proxies.keep(origin_of(entry.url), proxy)
            self._dead_proxies = 0
        if entry and (status < 300 or status == 304) and request.method == "GET":
            # Files are often served while the application behind the pages is down.
            if not host.pages or entry.is_page:
                if health.down_since:
                    logger.info("%s is answering again", host.name)
                health.gave(
                    entry.url, self._answered_at, at_retry=self._persists and entry.failures > 0
                )
            if not self._answering or self._answering[-1][0] != host.name:
                self._answering.append((host.name, entry.url, proxy))
        elif not health.good:
            health.clear()

    async def note_error(
        self, host: Host, request: Request, url: str, error: FetchError, visit: Visit | None
    ) -> None:
        if IS_PROBE in request.meta:
            return
        if visit:
            visit.failure = unanswered(error).cause
        health, is_new = host.health, not (host.health.good or host.pages)
        if is_new and (cause := await self._own_fault(host, error, request.meta.get("proxy"))):
            if clock.now() > self._remind_at:  # every new host meets it
                self._remind_at = clock.now() + _REMIND_AFTER
                logger.warning("New hosts cannot be reached, and are waited for: %s", cause)
            wait_out(host, cause, clock.now())
            request.meta["retry_times"] = 0
            return
        if is_new:
            health.down_since, health.waits = 0.0, 0
        elif error.cause == "proxy":
            self._dead_proxies += 1
            live = self._live_proxies.get(origin_of(url))
            has_other = live not in (None, request.meta.get("proxy"))
            if visit and has_other and self._dead_proxies < _MOST_DEAD_PROXIES:
                visit.failure = None  # only one proxy of a pool is dead, so a retry needs no probe
            return
        is_unsent = error.cause in _UNSENT
        strike = strike_for_error(error.cause, lasting=error.lasting)
        # robots.txt has strikes of its own, for each origin.
        if error.cause == "proxy" or (is_unsent and not is_new) or IS_ROBOTS in request.meta:
            strike = 0
        is_about_url = not is_unsent and bool(host.traffic.latency)
        _failed(host, url, unanswered(error).cause, strike, visit if is_about_url else None)

    async def _own_fault(self, host: Host, error: FetchError, proxy: str | None) -> str | None:
        """Before a new host is given up: could any host have been reached?"""
        if error.lasting or error.cause not in (*_UNSENT, "timeout", "disconnect"):
            return None
        try:
            socket.socket().close()
        except OSError:
            return NO_FILE_HANDLES
        if host.health.failures < 2 or self._answered_at > host.health.failing_since:
            return None
        others = [url for name, url, via in self._answering if name != host.name and via == proxy]
        if not others:
            return None
        if self._network_check is None or self._network_check.done():
            self._network_check = asyncio.create_task(self._any_answers(others, proxy))
        if await asyncio.shield(self._network_check):
            return None
        return unanswered(error).cause if error.cause == "proxy" else NO_NETWORK

    async def _any_answers(self, pages: list[str], proxy: str | None) -> bool:
        for origin in dict.fromkeys(map(origin_of, reversed(pages))):
            request = _probe(f"{origin}/robots.txt", {"proxy": proxy} if proxy else {})
            if not isinstance(await self._send(request), FetchError):
                self._answered_at = clock.now()
                return True
        return False

    async def probe(self, host: Host, url: str, entry: Entry, waiting: Request | None) -> None:
        """Ask for a page that has worked, on behalf of the entry that is next."""
        route = {key: waiting.meta[key] for key in _ROUTE if key in waiting.meta} if waiting else {}
        request = _probe(url, route)
        if waiting and origin_of(url) == origin_of(entry.url):
            request.headers.update(
                {k: v for k, v in waiting.headers.items() if not k.startswith(_ABOUT_ONE_URL)}
            )
        cause = _failure_in(await self._send(request))
        if internals.is_closing(self._crawler.engine):
            return
        waits = host.health.waits
        note_probe(host, entry.url, cause, clock.now(), first_try=not entry.failures)
        if cause and host.clock.parked:
            logger.info("Parked %s: %s", host.name, host.clock.parked)
        elif cause and not waits and host.health.waits:
            logger.info("Waiting up to %g s for %s: %s", host.politeness.max_wait, host.name, cause)

    async def _send(self, request: Request) -> Response | BaseException:
        try:
            return await self._crawler.engine.download_async(request)
        except Exception as error:
            return error.__cause__ if isinstance(error.__cause__, FetchError) else error

    def close(self) -> None:
        if self._network_check:
            self._network_check.cancel()


def _failure_of(request: Request, exchange: Exchange) -> tuple[str, float] | None:
    """The cause and its strikes, if the answer is a failure that may pass."""
    if IS_PROBE in request.meta or IS_ROBOTS in request.meta:
        return None
    if cause := status_failure(exchange.status):
        return cause, strike_for_status(exchange.status)
    if exchange.stalled:
        return Outcome.TIMEOUT.cause, 1
    # A file that is cut has no body here, and is continued at once.
    is_cut = exchange.truncated == "disconnect" and exchange.body
    return (Outcome.CONNECTION_LOST.cause, 0) if is_cut else None


def _failed(host: Host, url: str, cause: str, strike: float, visit: Visit | None) -> None:
    if host.pages and not host.health.successes:  # its record names no page to probe
        host.health.gave(f"{origin_of(url)}/", clock.now())
    if visit:
        visit.failure = cause
    first_try = visit is not None and not visit.lease.entry.failures
    note_failure(host, url, cause, strike, clock.now(), first_try=first_try)


def _probe(url: str, route: dict[str, Any]) -> Request:
    return own_request(url, _PROBE_BYTES, {**route, IS_PROBE: True, "dont_cache": True})


def _failure_in(result: Response | BaseException) -> str | None:
    if isinstance(result, FetchError):
        return unanswered(result).cause
    if not isinstance(result, Response):  # a middleware or a handler of the user's has stepped in
        return None
    if "dataloss" in result.flags:
        return Outcome.CONNECTION_LOST.cause
    headers = {name.lower(): values for name, values in result.headers.items()}
    return status_failure(result.status) or (
        CHALLENGE if is_challenge(headers, result.body) else None
    )
