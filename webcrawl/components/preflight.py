"""What must be known before a URL is fetched: its host's address, robots.txt and health."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from enum import Enum
from functools import partial
from typing import Any, Final

from scrapy import Request
from scrapy.crawler import Crawler

from webcrawl import clock
from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.outages import Outages
from webcrawl.components.robots import OnFetch, Robots
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry
from webcrawl.frontier.state import CrawlState
from webcrawl.net.addresses import AddressRule
from webcrawl.net.dns import Resolver
from webcrawl.outcome import Outcome
from webcrawl.urls import origin_of

logger = logging.getLogger(__name__)


class _Wait(Enum):
    WAIT = "wait"


WAIT: Final = _Wait.WAIT
#: None to go ahead, WAIT while the host waits for something, or the reason not to fetch.
Answer = Outcome | _Wait | None

_NO_META: dict[str, Any] = {}


class Preflight:
    """While an answer is looked for, only its own host waits, and it uses no download slot."""

    def __init__(
        self, crawler: Crawler, state: CrawlState, address_rule: AddressRule, on_fetch: OnFetch
    ) -> None:
        settings = crawler.settings
        self._crawler, self._frontier, self.address_rule = crawler, state.frontier, address_rule
        self._resolver = Resolver(
            settings.getint("DNSCACHE_SIZE") if settings.getbool("DNSCACHE_ENABLED") else 0,
            settings.getfloat("DNS_TIMEOUT"),
            settings.getlist("DNS_SERVERS"),
        )
        self.robots, self.outages = Robots(crawler, state, on_fetch), Outages(crawler)
        self._obey_robots = settings.getbool("ROBOTSTXT_OBEY")
        #: The lookup, robots.txt or probe that each host waits for.
        self.tasks: dict[Host, asyncio.Task[None]] = {}
        #: Private hosts that a seed still to come may name. None once all seeds are in.
        self._awaiting_seeds: set[Host] | None = set()

    def check_entry(self, host: Host, entry: Entry, request: Request | None, now: float) -> Answer:
        answer = self._check(host, entry.url, request.meta if request else _NO_META, now)
        if answer is None:
            return self._check_health(host, entry, request)
        if answer is Outcome.ROBOTS_TXT:
            self._crawler.stats.inc_value("robotstxt/forbidden")
        if answer is Outcome.PRIVATE_ADDRESS and self._awaiting_seeds is not None:
            self._awaiting_seeds.add(host)
            host.waiting = True
            return WAIT
        return answer

    async def wait_for(self, host: Host, url: str, request: Request) -> None:
        """For a request that did not come through the scheduler. Raises OutcomeError."""
        while (answer := self._check(host, url, request.meta, clock.now())) is WAIT:
            await asyncio.wait([self.tasks[host]])
            if not self._crawler.engine.running and self._crawler.engine.start_time:
                raise OutcomeError(Outcome.STOPPING)
        if answer:
            raise OutcomeError(answer)

    def _check(self, host: Host, url: str, meta: dict[str, Any], now: float) -> Answer:
        if not url.startswith("http"):
            return None
        if host.address is None:
            if (known := self._resolver.cached(host.name)) is None:
                return self._run(host, self._look_up(host))
            self._note_addresses(host, known)
        if host.address and not host.seeded and not self.address_rule.permits(host.address):
            return Outcome.PRIVATE_ADDRESS
        if not self._obey_robots or meta.get("dont_obey_robotstxt"):
            return None
        origin = origin_of(url)
        if file := self.robots.get(host, origin, now):
            return file.refusal(url)
        route: dict[str, Any] = {key: meta[key] for key in ("proxy", "bindaddress") if key in meta}
        return self._run(host, self.robots.fetch(host, origin, route))

    def _check_health(self, host: Host, entry: Entry, request: Request | None) -> Answer:
        """WAIT while a probe finds out whether the entry would get a fair try."""
        health, failed_at = host.health, entry.failed_at if entry.failures else None
        while url := health.probe_before(entry.url, failed_at):
            file = self.robots.get(host, origin_of(url), clock.now())
            if not (self._obey_robots and file and file.refusal(url)):
                return self._run(host, self.outages.probe(host, url, entry, request))
            health.forget(url)
        return None

    async def addresses(self, host: Host, *, proxied: bool) -> tuple[str, ...]:
        """Those that may be dialled. Raises FetchError or OutcomeError if there are none."""
        resolve = self._resolver.try_resolve if proxied else self._resolver.resolve
        found = self._resolver.cached(host.name) or await resolve(host.name, worked=host.pages > 0)
        if not found:  # the proxy may know names that this machine does not
            return ()
        if not host.seeded and not (found := tuple(filter(self.address_rule.permits, found))):
            raise OutcomeError(Outcome.PRIVATE_ADDRESS)
        host.address = found[0]
        return found

    def seeds_changed(self, *, finished: bool) -> None:
        waiting = self._awaiting_seeds or set()
        for host in [host for host in waiting if finished or host.seeded]:
            waiting.remove(host)
            self._release(host)
        self._awaiting_seeds = None if finished else waiting

    async def _look_up(self, host: Host) -> None:
        # Whether a proxy will do without the address is known only at the download.
        if found := await self._resolver.try_resolve(host.name, worked=host.pages > 0):
            self._note_addresses(host, found)
        else:
            host.address = ""  # the download meets the same error, and reports it

    def _note_addresses(self, host: Host, found: tuple[str, ...]) -> None:
        host.address = next(filter(self.address_rule.permits, found), found[0])

    def _run(self, host: Host, work: Coroutine[Any, Any, None]) -> _Wait:
        host.waiting = True
        if host in self.tasks:
            work.close()
        else:
            task = self.tasks[host] = asyncio.create_task(work)
            task.add_done_callback(partial(self._after, host))
        return WAIT

    def _after(self, host: Host, task: asyncio.Task[None]) -> None:
        del self.tasks[host]
        if not task.cancelled() and task.exception() and self._crawler.engine.running:
            logger.error("Cannot prepare %s", host.name, exc_info=task.exception())
            host.politeness.failed(host.clock, clock.now(), 2, "internal error")
        self._frontier.hosts.changed(host)
        self._release(host)

    def _release(self, host: Host) -> None:
        host.waiting = False
        # It goes first, or a million seeds' robots.txt would all be fetched before any page.
        self._frontier.reconsider(host, first=True)
        internals.wake(self._crawler.engine)

    async def close(self) -> None:
        self.outages.close()
        for task in self.tasks.values():
            task.cancel()
        await self._resolver.close()
