"""A page's life, from top to bottom: lease, check, fetch, archive, read, admit links, acknowledge.

Nothing that a visit gives is written until its last two steps, which do not wait for anything. So
a commit holds all of a page's links and items together with its acknowledgement, or none of them.
"""

from __future__ import annotations

import asyncio
import logging
from functools import cached_property, partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from webcrawl import clock
from webcrawl.cluster.team import Team
from webcrawl.components import internals
from webcrawl.components.bodies import BodyMemory
from webcrawl.components.codec import UnstorableError, decode_request
from webcrawl.components.dupefilter import frontier_url
from webcrawl.components.failures import OutcomeError, judge_error, judge_status
from webcrawl.components.file_sink import KEEP
from webcrawl.components.internals.engine import Alarm, EngineSteps
from webcrawl.components.internals.middlewares import DownloadChain
from webcrawl.components.item_capture import ItemCapture
from webcrawl.components.meter import Meter
from webcrawl.components.outages import IS_PROBE
from webcrawl.components.preflight import WAIT, Answer
from webcrawl.components.sender import Sender
from webcrawl.components.session import Session
from webcrawl.components.startup.options import socket_limits
from webcrawl.components.throttle import Booking, Throttle
from webcrawl.display import public
from webcrawl.exchange import Exchange
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.visit import Lease, Visit
from webcrawl.outcome import Group, Outcome
from webcrawl.shards import PRIVATE_SHARD
from webcrawl.urls import host_of

logger = logging.getLogger(__name__)

#: A long run of disallowed URLs must not stall the event loop.
_REFUSALS_PER_TURN = 500


class Lifecycle:
    """Scrapy's scheduler starts a life with `lease`, and its engine goes on with `run`."""

    def __init__(
        self,
        crawler: Crawler,
        state: CrawlState,
        throttle: Throttle,
        meter: Meter,
        team: Team | None,
    ) -> None:
        self._crawler, self._state, self._session = crawler, state, Session.of(crawler)
        self._throttle, self._meter, self._team = throttle, meter, team
        self._hooks, self._visits = self._session.hooks, self._session.by_request
        self._concurrency = socket_limits(crawler.settings)[0] or 2**31
        self._memory, self._items = BodyMemory(crawler.settings), ItemCapture(crawler)
        self.sender, self.alarm = Sender(crawler, throttle, meter, team), Alarm(crawler)
        #: By queue key: requests that wait in memory, each with any visit that depends on it.
        self.in_memory: dict[bytes, tuple[Request, Visit | None]] = {}
        #: By request id: the turn that it has booked, and the URL that it had then.
        self._bookings: dict[int, tuple[Booking, str]] = {}
        self._downloads: dict[int, asyncio.Task[object] | None] = {}
        self._stopped = False

    # 1. Lease the best URL of the best host that is ready.

    def lease(self, now: float) -> Request | None:
        frontier = self._state.frontier
        for _ in range(_REFUSALS_PER_TURN):
            if not self._may_start(now):
                return None
            if (host := frontier.next_host(now)) is None:
                self.alarm.set(frontier.next_time(), now)
                return None
            if not self._throttle.must_wait(host):
                if request := self._begin(frontier.peek(host), now):
                    return request
                frontier.reconsider(host)
        self.alarm.set(now, now)
        return None

    def _may_start(self, now: float) -> bool:
        state, node = self._state, self._team.node if self._team else None
        if len(self._bookings) + len(self._session.preflight.tasks) >= self._concurrency:
            return False
        if node and not node.may_fetch(now):
            return False
        for may_start in self._hooks.may_start:
            if not may_start(now):
                return False
        if (limit := state.bounds.max_pages) is None or not state.frontier.pages_open:
            return True
        if state.pages >= limit:
            state.frontier.close_pages()
            return True
        return state.pages_left(node.granted if node else limit) > 0

    def _begin(self, lease: Lease, now: float) -> Request | None:
        host, queue_key, entry = lease
        request, parent = self.in_memory.get(queue_key, (None, None))
        if request is None and entry.request == b"":  # its parent will give it again
            self._state.frontier.take(lease)
            self._state.frontier.acknowledge(lease)
            return None
        try:
            if request is None and entry.request:
                request = decode_request(entry.request, self._crawler.spider)
            refusal = self._check(lease, request, now)
        except UnstorableError as error:
            logger.warning("Cannot restore the request for %s: %s", entry.url, error)
            refusal = Outcome.SPIDER_CHANGED
        if refusal is WAIT:
            return None
        self.in_memory.pop(queue_key, None)
        visit = self._state.visits.begin(lease, parent)
        if refusal:
            visit.outcome, visit.transient = refusal, refusal.group is Group.PARKED
            if not (request and request.errback):
                self._finish(visit)
                return None
        if request is None:
            meta = {"depth": entry.depth, "verbatim_url": True}
            request = Request(entry.url, priority=entry.priority, meta=meta)
        elif (
            entry.failures
            and request.method == "GET"
            and host.health.excuses(entry.failures, entry.failed_at)
        ):
            request.meta["retry_times"] = 0
        for prepare in self._hooks.prepare:
            prepare(visit, request)
        self._visits[request.id] = visit
        url = "" if host.shard == PRIVATE_SHARD else request.url  # that host's name is made up
        self._bookings[request.id] = self._throttle.book(host), url
        return request

    # 2. Check the rules again, then the host's address, its robots.txt and its health.

    def _check(self, lease: Lease, request: Request | None, now: float) -> Answer:
        session, (host, _, entry) = self._session, lease
        if refusal := session.admission.refusal(host, entry):
            return refusal
        if session.opening.inspecting and entry.request is None:
            return Outcome.NOT_ASKED_FOR  # a link that one of our spiders has queued
        if session.opening.replaying:
            return None
        return session.preflight.check_entry(host, entry, request, now)

    async def run(self, request: Request, engine: EngineSteps) -> None:
        """The other steps, in the one task that the engine gives to a leased request."""
        result: Response | Request | Failure
        try:
            try:
                result = await self.fetch(request)  # 3 and 4
            except Exception:
                result = Failure()  # type: ignore[no-untyped-call]
            # 5. The spider reads it, and notes links on the visit. Its items pass the pipelines,
            # and are noted there too. A retry or a redirect goes back to the scheduler.
            await engine.hand_to_spider(result, request)
        finally:
            self._memory.release(request.id)
            if (visit := self._visits.pop(request.id, None)) and not visit.abandoned:
                if visit.outcome:  # a feature may give an outcome's value
                    visit.outcome = Outcome(visit.outcome)
                self._report_failure(visit)
                self._finish(visit)  # 6 and 7

    # 3. Fetch it, through the downloader middlewares and on its host's clock.

    async def fetch(self, request: Request) -> Response | Request:
        """Requests that bypass the scheduler, such as robots.txt's, come here with no visit."""
        visit, outages = self._visits.get(request.id), self._session.preflight.outages
        self._downloads[request.id] = asyncio.current_task()
        try:
            if self._stopped:
                self._visits.pop(request.id, None)
                raise asyncio.CancelledError
            if visit and visit.outcome:  # it is refused, and only its errback is to hear of that
                raise OutcomeError(Outcome(visit.outcome))
            self.sender.add_default_headers(request.headers)
            result = await self._middlewares.run(partial(self._download, visit), request)
        except Exception as error:
            self._crawler.stats.inc_value("downloader/exception_count")
            if visit:
                visit.outcome, visit.transient = judge_error(error)
            raise
        finally:
            self._crawler.engine.downloader.active.discard(request)
            self._downloads.pop(request.id, None)
            if booked := self._bookings.pop(request.id, None):
                self._throttle.close(booked[0])
        if visit and isinstance(result, Response):
            if visit.failure and (retry := outages.retry_if_blocked(visit, request)):
                return retry
            visit.outcome, visit.transient = judge_status(result.status)
        return result

    @cached_property
    def _middlewares(self) -> DownloadChain:
        return DownloadChain(self._crawler.engine.downloader.middleware)

    async def _download(self, visit: Visit | None, request: Request) -> Response:
        session, downloader = self._session, self._crawler.engine.downloader
        if visit and visit.archived:  # a run before this one fetched it, and was cut short
            visit.exchange = await session.archive.read_back(visit.archived, KEEP in request.meta)
            if visit.exchange:
                return self.sender.transport.response(request, visit.exchange)
        await internals.wait_out_delay(downloader, request)
        booking, booked_url = self._bookings.get(request.id, (None, ""))
        is_leased = visit and booking and booked_url == request.url
        url = visit.lease.entry.url if visit and is_leased else frontier_url(request)
        if not url.startswith("http"):
            return await downloader.handlers.download_request_async(request)
        if not (booking and is_leased):  # it has had no check, and has no turn
            host = session.frontier.hosts[host_of(url)]
            await session.preflight.wait_for(host, url, request)
            booking = self._throttle.book(host)
        queued = visit if is_leased else None
        try:
            exchange, response = await self.sender.send(request, url, booking, queued)
            response = await self._archive(request, exchange, response, visit)
            return self.sender.received(request, response, exchange, booking, queued)
        finally:
            if not is_leased:
                self._throttle.close(booking)

    def drop_downloads(self) -> int:
        """For a fast stop. Their entries stay in the frontier for the next run."""
        self._stopped = True
        for request_id, task in self._downloads.items():
            self._visits.pop(request_id, None)
            if task:
                task.cancel()
        return len(self._downloads)

    # 4. Archive it as it came, and then decode it.

    async def _archive(
        self, request: Request, exchange: Exchange, response: Response | None, visit: Visit | None
    ) -> Response:
        """`response` is there if a download handler of the user's has made one."""
        is_encoded, original = b"content-encoding" in exchange.headers, None
        # Any other request may be one that a page which holds the memory is waiting for.
        if visit and (is_encoded or exchange.spilled):
            await self._memory.wait_for_room()
        self.sender.complete(request, exchange)
        if visit and not exchange.body_file:
            for find_original in self._hooks.find_original:
                original = original or find_original(visit, exchange)
        if IS_PROBE not in request.meta:
            await self._session.archive.add(exchange, visit, original)
        if response is None or is_encoded:
            response = self.sender.transport.response(request, exchange)
        if visit:
            self._memory.take(request.id, len(getattr(response, "body", b"")))
        return response

    def _report_failure(self, visit: Visit) -> None:
        if (outcome := visit.outcome) and outcome.group is Group.FAILED:
            url = public(visit.lease.entry.url)
            logger.info("Failed: %s (%s)", url, outcome.cause)
            if not visit.superseded:
                self._meter.failed(visit.lease.host, url, outcome.cause)

    def _finish(self, visit: Visit) -> None:
        visits = self._state.visits
        try:
            if not visits.is_written(visit):
                visits.write(visit)
                # 6. Admit its links: as a feature orders them, or else breadth first.
                for links in visit.links:
                    if not any(admit(visit, links) for admit in self._hooks.admit_links):
                        depth = visit.lease.entry.depth + 1
                        self._state.admission.admit_links(links.urls, depth, visit.key)
            # 7. Acknowledge it. The next commit makes all of this last.
            visits.acknowledge(visit, clock.now())
        except OSError as error:
            self._session.fail(error)
