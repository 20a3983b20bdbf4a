"""Fetches and keeps each origin's robots.txt, as RFC 9309 says."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import msgpack
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from webcrawl import clock
from webcrawl.components.failures import OutcomeError, unanswered
from webcrawl.components.responses import location_of
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import encode
from webcrawl.frontier.state import CrawlState
from webcrawl.lru import LruDict
from webcrawl.net.errors import FetchError
from webcrawl.outcome import Group, Outcome
from webcrawl.politeness.delays import (
    PARKING_SECONDS,
    STRIKES_TO_PARK,
    strike_for_error,
    strike_for_status,
)
from webcrawl.politeness.robots import MAX_BYTES, RobotsRules
from webcrawl.shards import shard_of
from webcrawl.urls import host_of

logger = logging.getLogger(__name__)

#: Marks the requests made here, in `meta`.
IS_ROBOTS = "is_robots_txt"
OnFetch = list[Callable[[Host, str, RobotsRules], None]]

_LIFETIME = 24 * 3600
_REDIRECTS = 5
_BYTES_IN_MEMORY = 64 * 2**20
_decode = msgpack.Decoder(tuple[float, bytes, str]).decode


class RobotsFile(NamedTuple):
    expires: float
    rules: RobotsRules
    #: Set while the file cannot be had, which disallows everything.
    unreachable: str = ""

    def refusal(self, url: str) -> Outcome | None:
        if self.unreachable:
            return Group.PARKED.because(self.unreachable)
        return None if self.rules.allows(url) else Outcome.ROBOTS_TXT


class _NoAnswerError(Exception):
    def __init__(self, cause: str, strike: float) -> None:
        self.cause, self.strike = cause, strike


class Robots:
    """Keeps each file for a day. One that cannot be had disallows all, unless there is a copy."""

    def __init__(self, crawler: Crawler, state: CrawlState, on_fetch: OnFetch) -> None:
        self._crawler, self._store = crawler, state.frontier.store
        self._kept_out, self._on_fetch = state.admission.kept_out, on_fetch
        state.frontier.hooks.shards_changed.append(self._forget)
        settings = crawler.settings
        agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or settings["BOT_NAME"]
        self.agent: str = product_token(agent)
        self._opened_at = clock.now()
        self._files = LruDict[str, RobotsFile](_BYTES_IN_MEMORY, lambda o, v: len(o) + v.rules.size)
        self._strikes: dict[str, float] = {}

    def _forget(self, shards: set[int]) -> None:
        self._files.discard_if(lambda origin: shard_of(host_of(f"{origin}/")) in shards)

    def get(self, host: Host, origin: str, now: float) -> RobotsFile | None:
        """None if it has to be fetched."""
        file = self._files.recall(origin)
        if file is None and (saved := self._store.get(self._key(host, origin))):
            fetched_at, body, unreachable = _decode(saved)
            if unreachable and fetched_at < self._opened_at:  # each run tries afresh
                return None
            if fetched_at > now:  # the system's clock has been set back
                return None
            file = self._remember(origin, fetched_at, body, unreachable)
        return file if file and now < file.expires else None

    async def fetch(self, host: Host, origin: str, meta: dict[str, Any]) -> None:
        """Make one attempt. If that settles nothing, the host is backed off for another."""
        key, body, unreachable = self._key(host, origin), b"", ""
        _, earlier, cause = _decode(saved) if (saved := self._store.get(key)) else (0.0, b"", "")
        has_copy = bool(saved) and not cause
        age = 0.0
        try:
            body = await self._download(f"{origin}/robots.txt", meta)
        except _NoAnswerError as failure:
            if has_copy:  # the last copy holds meanwhile (RFC 9309, 2.4)
                body, age = earlier, _LIFETIME - PARKING_SECONDS
            elif self._tries_again(host, origin, failure):
                return
            else:
                unreachable = failure.cause
                logger.info("Parked %s: %s", origin, unreachable)
        self._strikes.pop(origin, None)
        host.traffic.unreachable = unreachable
        fetched_at = clock.now() - age
        self._store.put(key, encode((fetched_at, body, unreachable)))
        rules = self._remember(origin, fetched_at, body, unreachable).rules
        if rules.crawl_delay or (not unreachable and origin == host.delay_origin):
            host.delay_origin = origin
            host.politeness.set_crawl_delay(host.clock, rules.crawl_delay)
        if not unreachable:
            if has_copy and body != earlier:
                self._kept_out.review_robots(host)
            for listener in self._on_fetch:
                listener(host, origin, rules)

    def _tries_again(self, host: Host, origin: str, failure: _NoAnswerError) -> bool:
        if host.health.down_since and not host.health.good:  # this machine is at fault
            return True
        # Counted apart from the host's strikes: its other ports and schemes may be well.
        strikes = self._strikes[origin] = self._strikes.get(origin, 0) + failure.strike
        if strikes >= STRIKES_TO_PARK or host.clock.parked:
            return False
        host.politeness.back_off(host.clock, clock.now(), 1 if host.health.good else strikes)
        return True

    def expire(self, host: Host, origin: str) -> None:
        """Have the file fetched again before the origin's next page."""
        if saved := self._store.get(key := self._key(host, origin)):
            self._store.put(key, encode((0.0, *_decode(saved)[1:])))
            self._files.pop(origin, None)

    async def _download(self, url: str, meta: dict[str, Any]) -> bytes:
        for _ in range(_REDIRECTS + 1):
            response = await self._get(url, meta)
            if strike_for_status(response.status):
                raise _NoAnswerError(f"robots.txt gave HTTP {response.status}", 1)
            if 200 <= response.status < 300:
                if "truncated" in response.flags and len(response.body) < MAX_BYTES:
                    raise _NoAnswerError("robots.txt was cut short", 1)
                return response.body
            if response.status >= 400 or not (target := location_of(response)):
                break
            url = target
        return b""

    async def _get(self, url: str, meta: dict[str, Any]) -> Response:
        request = own_request(url, MAX_BYTES + 1, {**meta, IS_ROBOTS: True})
        try:
            return await self._crawler.engine.download_async(request)
        except Exception as error:
            if self._crawler.engine.start_time and not self._crawler.engine.running:
                raise
            if isinstance(cause := error.__cause__, FetchError):
                strike = max(2, strike_for_error(cause.cause, lasting=cause.lasting))
                raise _NoAnswerError(unanswered(cause).cause, strike) from error
            if isinstance(error, IgnoreRequest) and not isinstance(error, OutcomeError):
                return Response(url, 404)  # the user's middleware has withheld the file
            raise _NoAnswerError(f"robots.txt: {error or type(error).__name__}", 2) from error

    def _remember(
        self, origin: str, fetched_at: float, body: bytes, unreachable: str
    ) -> RobotsFile:
        # Half the parking time, so that it has expired when the origin's URLs come back.
        expires = fetched_at + (PARKING_SECONDS / 2 if unreachable else _LIFETIME)
        file = RobotsFile(expires, RobotsRules(body, self.agent), unreachable)
        return self._files.keep(origin, file)

    @staticmethod
    def _key(host: Host, origin: str) -> bytes:
        return keys.ROBOTS + host.id + keys.digest(origin)


def own_request(url: str, max_bytes: int, meta: dict[str, Any]) -> Request:
    """For robots.txt or a probe: one try at this very URL, whatever the site's rules."""
    flags = "dont_obey_robotstxt", "dont_redirect", "dont_retry", "verbatim_url"
    limit = {"download_maxsize": max_bytes, "download_keep_truncated": True}
    meta = meta | limit | dict.fromkeys(flags, True)
    return Request(url, NO_CALLBACK, dont_filter=True, meta=meta)


def product_token(user_agent: str) -> str:
    """`mybot` from `mybot/1.0 (+url)`, and from `Mozilla/5.0 (compatible; mybot/1.0)`."""
    name = user_agent.partition("compatible;")[2] or user_agent
    return next(iter(name.replace("/", " ").replace(";", " ").replace(")", " ").split()), "")
