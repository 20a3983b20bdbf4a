"""What must be known before a URL is fetched: its host's address, robots.txt and health."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from webcrawl import clock
from webcrawl.components import internals
from webcrawl.components.outages import Outages
from webcrawl.components.robots import Robots
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.throttle import OutcomeError
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry
from webcrawl.net.addresses import AddressRule
from webcrawl.net.dns import Resolver
from webcrawl.urls import origin_of

logger = logging.getLogger(__name__)

PRIVATE_ADDRESS = "skipped/private address"
#: The answer while the host is held for a lookup or for its robots.txt.
NOT_YET = "not yet"


class Preflight:
    def __init__(self, crawler: Crawler, frontier: Frontier, address_rule: AddressRule) -> None:
        settings = crawler.settings
        self._crawler, self._frontier, self._address_rule = crawler, frontier, address_rule
        self._resolver = Resolver(
            settings.getint("DNSCACHE_SIZE") if settings.getbool("DNSCACHE_ENABLED") else 0,
            settings.getfloat("DNS_TIMEOUT"),
            settings.getlist("DNS_SERVERS"),
        )
        self.robots = Robots(crawler, frontier.store)
        self.outages = Outages(crawler, patient=isinstance(crawler.spider, Configurable))
        self._obey_robots = settings.getbool("ROBOTSTXT_OBEY")
        self.tasks: dict[Host, asyncio.Task[None]] = {}
        #: Private hosts that a seed still to come may name. None once all seeds are in.
        self._awaiting_seeds: set[Host] | None = set()

    def check(self, host: Host, url: str, meta: dict[str, Any], now: float) -> str | None:
        """None if `url` may be fetched, else NOT_YET or the outcome of turning it away."""
        if not url.startswith("http"):
            return None
        if host.address is None:
            if (known := self._resolver.cached(host.name)) is None:
                return self._run(host, self._look_up(host))
            self._note_addresses(host, known)
        if host.address and not host.seeded and not self._address_rule.permits(host.address):
            return PRIVATE_ADDRESS
        if not self._obey_robots or meta.get("dont_obey_robotstxt"):
            return None
        origin = origin_of(url)
        if verdict := self.robots.verdict(host, origin, now):
            return verdict.refusal(url)
        route: dict[str, Any] = {key: meta[key] for key in ("proxy", "bindaddress") if key in meta}
        return self._run(host, self.robots.fetch(host, origin, route))

    def check_health(self, host: Host, entry: Entry, request: Request | None) -> str | None:
        """NOT_YET while a probe finds out whether the entry would get a fair try."""
        health, failed_at = host.health, entry.failed_at if entry.failures else None
        while url := health.probe_before(entry.url, failed_at):
            verdict = self.robots.verdict(host, origin_of(url), clock.now())
            if not (self._obey_robots and verdict and verdict.refusal(url)):
                return self._run(host, self.outages.probe(host, url, entry, request))
            health.forget(url)
        return None

    async def wait_for(self, host: Host, url: str, meta: dict[str, Any]) -> None:
        """For a request that did not come through the scheduler. Raises OutcomeError."""
        while (refusal := self.check(host, url, meta, clock.now())) is NOT_YET:
            await asyncio.wait([self.tasks[host]])
            if not self._crawler.engine.running and self._crawler.engine.start_time:
                raise OutcomeError("skipped/the crawl is stopping")
        if refusal:
            raise OutcomeError(refusal)

    async def addresses(self, host: Host, *, proxied: bool) -> tuple[str, ...]:
        """Those that may be dialled. Raises FetchError or OutcomeError if there are none."""
        resolve = self._resolver.try_resolve if proxied else self._resolver.resolve
        found = self._resolver.cached(host.name) or await resolve(host.name, worked=host.pages > 0)
        if not found:  # the proxy may know names that this machine does not
            return ()
        if not host.seeded and not (found := tuple(filter(self._address_rule.permits, found))):
            raise OutcomeError(PRIVATE_ADDRESS)
        host.address = found[0]
        return found

    def hold_for_seeds(self, host: Host) -> bool:
        if self._awaiting_seeds is None:
            return False
        self._awaiting_seeds.add(host)
        host.held = True
        return True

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
        host.address = next(filter(self._address_rule.permits, found), found[0])

    def _run(self, host: Host, work: Coroutine[Any, Any, None]) -> str:
        host.held = True
        if host in self.tasks:
            work.close()
        else:
            task = self.tasks[host] = asyncio.create_task(work)
            task.add_done_callback(self._after(host))
        return NOT_YET

    def _after(self, host: Host) -> Callable[[asyncio.Task[None]], None]:
        def errand_done(task: asyncio.Task[None]) -> None:
            del self.tasks[host]
            if not task.cancelled() and task.exception() and self._crawler.engine.running:
                logger.error("Cannot prepare %s", host.name, exc_info=task.exception())
                host.politeness.failed(host.clock, clock.now(), 2, "internal error")
            self._frontier.hosts.changed.add(host)
            self._release(host)

        return errand_done

    def _release(self, host: Host) -> None:
        host.held = False
        # It has waited its turn. Or a million seeds' robots.txt would all come before any page.
        self._frontier.reconsider(host, first=True)
        internals.wake(self._crawler.engine)

    async def close(self) -> None:
        self.outages.close()
        for task in self.tasks.values():
            task.cancel()
        await self._resolver.close()
