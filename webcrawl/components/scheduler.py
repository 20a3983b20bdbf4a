"""Scrapy's scheduler interface on the frontier."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections import Counter
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.misc import build_from_crawler, load_object
from xxhash import xxh3_64_digest

from webcrawl import clock
from webcrawl.components import internals
from webcrawl.components.codec import (
    UnstorableError,
    carries_mutable_state,
    decode_request,
    encode_request,
)
from webcrawl.components.dupefilter import BloomDupeFilter, OwnFilter, fingerprint, frontier_url
from webcrawl.components.internals.crawl_spider import take_shortcuts
from webcrawl.components.lifecycle import Trip
from webcrawl.components.outages import HAD_DEAD_PROXY
from webcrawl.components.preflight import NOT_YET, PRIVATE_ADDRESS
from webcrawl.components.robots import DISALLOWED
from webcrawl.components.session import Session
from webcrawl.components.start import asker, is_starting
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.startup.options import socket_limits
from webcrawl.frontier.frontier import Lease, key_of
from webcrawl.frontier.records import Entry
from webcrawl.frontier.visits import Visit
from webcrawl.lru import LruDict, key_length
from webcrawl.shards import PRIVATE_MARK, PRIVATE_SHARD
from webcrawl.urls import canonical, host_of, normalize

logger = logging.getLogger(__name__)

#: So many requests also stay in memory as they are, which saves decoding them.
_LIVE_REQUESTS = 5000
#: A long run of disallowed URLs must not stall the event loop.
_REFUSALS_PER_TURN = 500
_KNOWN_URL_BYTES = 48 * 2**20
_NO_META: dict[str, Any] = {}


class Scheduler(BaseScheduler):
    supports_skip_dupefilter_once = True

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._session = session = Session.of(crawler)
        self._frontier, self._trips, self._ledger = session.frontier, session.trips, session.visits
        self._kept_out = session.state.kept_out
        self._concurrency = socket_limits(crawler.settings)[0] or 2**31
        self._live: dict[bytes, tuple[Request, Visit | None]] = {}
        self._start_repeats: Counter[bytes] = Counter()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = self._review_at = 0.0
        session.state.shard_listeners.append(self._forget)
        dupefilter = load_object(crawler.settings["DUPEFILTER_CLASS"])
        self._dupefilter: OwnFilter | None = None
        if dupefilter is not BloomDupeFilter:
            self._dupefilter = OwnFilter(crawler, build_from_crawler(dupefilter, crawler))
        #: Recent URLs for which a plain GET is sure to be dropped as a duplicate.
        self._known_urls: LruDict[str, None] = LruDict(_KNOWN_URL_BYTES, key_length)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> Any:
        self._spider = spider
        self._prepare = spider.prepare if isinstance(spider, Configurable) else None
        internals.on_request_done(self._crawler.engine, self._trips.finish)
        take_shortcuts(self._crawler, self._known_urls)
        return self._dupefilter.open() if self._dupefilter else None

    def close(self, reason: str) -> Any:
        if self._alarm:
            self._alarm.cancel()
        return self._dupefilter.close(reason) if self._dupefilter else None

    def _forget(self, shards: set[int]) -> None:
        self._live = {key: live for key, live in self._live.items() if key[1] not in shards}
        self._known_urls.clear()

    def __len__(self) -> int:
        return self._frontier.queued

    def has_pending_requests(self) -> bool:
        queued, pacer = bool(self._frontier.live_hosts), self._session.pacer
        has_work = pacer.has_work(queued=queued) if pacer else queued
        return has_work or bool(self._session.preflight.tasks) or self._is_reviewing()

    def _is_reviewing(self) -> bool:
        return self._kept_out.reviewing and not self._session.state.seeding

    def enqueue_request(self, request: Request) -> bool:
        trip = self._trips.get(request.parent_id or 0) or self._trips.get(asker.get() or 0)
        parent = trip.visit if trip else None
        entry = self._entry_for(request, parent)
        if self._dupefilter and self._dupefilter.drops(request, entry):
            return False
        is_remote = self._session.admission.is_remote(entry)
        if not (is_remote or entry.unfiltered) and self._session.admission.has_seen(entry):
            self._crawler.stats.inc_value("dupefilter/filtered")
            self._note_known(entry, request)
            return False
        entry.request = self._encode(request)
        if is_remote:
            self._ready_for_travel(entry, parent)
        if parent is None or not entry.unfiltered:
            return self._admit(entry, request, parent)
        host = self._frontier.hosts[host_of(entry.url)]
        parent.superseded |= key_of(host, entry) == parent.key
        if entry.request:
            # The seen set would not catch it if a crash made the parent give it again.
            parent.deferred.append(partial(self._admit, entry, request, parent))
            return True
        entry.unfiltered = not parent.output_written
        return self._admit(entry, request, parent)

    def _note_known(self, entry: Entry, request: Request) -> None:
        if not (entry.fingerprint or self._dupefilter):
            self._known_urls.keep(request.url, None)

    def _entry_for(self, request: Request, parent: Visit | None) -> Entry:
        meta, url = request.meta, frontier_url(request)
        depth = meta.get("depth")
        depth = depth if isinstance(depth, int) else 0  # the key may be the spider's own
        entry = Entry(url, depth, request.priority, found_at=int(clock.now()))
        own = self._dupefilter.fingerprint(request) if self._dupefilter else b""
        entry.fingerprint = own or fingerprint(self._crawler, request, url)
        if request.dont_filter:  # as in Scrapy, a later link to its URL is still followed
            entry.fingerprint = xxh3_64_digest(entry.fingerprint + f"!{canonical(url)}".encode())
        entry.unfiltered = bool(meta.pop("skip_dupefilter_once", False)) or request.dont_filter
        if parent is not None:
            entry.via = parent.key
            # The downloader may have given this request in place of a response.
            if not parent.outcome and (trip := self._trips.get(request.parent_id or 0)):
                self._continue(trip, entry, request)
        elif meta.pop("is_pushed_seed", False):
            entry.seed = True
        elif is_starting(self._crawler):
            entry.seed = True
            if entry.unfiltered:
                # Start requests come again in each run. The nth with one URL is the same nth.
                identity = entry.fingerprint + canonical(url).encode()
                self._start_repeats[digest := xxh3_64_digest(identity)] += 1
                entry.fingerprint = xxh3_64_digest(digest, seed=self._start_repeats[digest])
                entry.unfiltered = False
        return entry

    @staticmethod
    def _continue(trip: Trip, entry: Entry, request: Request) -> None:
        """A retry or a redirect stands in for the entry that led to it."""
        parent = trip.visit
        host, _, before = parent.lease
        entry.lane, entry.hints, entry.times_set_aside = (
            before.lane,
            before.hints,
            before.times_set_aside,
        )
        entry.inlinks = before.inlinks
        if entry.url == before.url:
            entry.via, entry.found_at = before.via, before.found_at
            entry.fingerprint = before.fingerprint
            if trip.failure and not request.meta.pop(HAD_DEAD_PROXY, False):
                entry.failures, entry.failed_at = before.failures + 1, host.health.successes
            if parent.revisit:
                entry.revisit, entry.lane = True, entry.as_revisit().lane
        if parent.exchange and 300 <= parent.exchange.status < 400:
            parent.outcome = "fetched/redirects"
        # Sites set a cookie and send the visitor back; the limit on hops ends a true loop.
        chain = {canonical(normalize(url) or url) for url in request.meta.get("redirect_urls", ())}
        entry.unfiltered |= canonical(entry.url) in chain or entry.url == before.url

    def _ready_for_travel(self, entry: Entry, parent: Visit | None) -> None:
        if not entry.request:  # it cannot travel, so it waits here under a made-up host
            name = host_of(entry.url)
            self._frontier.hosts[name].seeded |= entry.seed
            entry.url = f"memory://{PRIVATE_MARK}{quote(name, '')}/{quote(entry.url, '')}"
        elif entry.unfiltered:
            # A letter can come twice, so the seen test has to know this request from others.
            origin = secrets.token_bytes(8)
            if parent is not None:
                parent.forwarded += 1
                origin = parent.lease.queue_key + parent.forwarded.to_bytes(8)
            entry.fingerprint, entry.unfiltered = xxh3_64_digest(origin), False

    def _encode(self, request: Request) -> bytes:
        try:
            return encode_request(request, self._spider)
        except UnstorableError as error:
            is_first = not self._crawler.stats.get_value("scheduler/unserializable")
            if is_first and not self._session.opening.inspecting:
                logger.info("Keeping %s, and others like it, in memory: %s", request, error)
            self._crawler.stats.inc_value("scheduler/unserializable")
            return b""

    def _admit(self, entry: Entry, request: Request, parent: Visit | None) -> bool:
        if (queue_key := self._session.admission.admit(entry)) is None:
            return False
        self._crawler.stats.inc_value("scheduler/enqueued")
        self._note_known(entry, request)
        if not entry.request:
            self._live[queue_key] = request, parent
            if parent is not None:
                parent.unfinished_children += 1
        elif queue_key and (len(self._live) < _LIVE_REQUESTS or carries_mutable_state(request)):
            self._live[queue_key] = request, None
        return True

    def next_request(self) -> Request | None:
        asker.set(None)
        frontier, session = self._frontier, self._session
        now = clock.now()
        if frontier.store.needs_commit:
            session.commit_due.set()
        elif self._is_reviewing() and now >= self._review_at:
            self._kept_out.step()
            self._review_at = 2 * clock.now() - now  # it gets at most half the time
        if self._is_reviewing():
            self._set_alarm(self._review_at, now)
        for _ in range(_REFUSALS_PER_TURN):
            busy = self._trips.downloading + len(session.preflight.tasks)
            if busy >= self._concurrency or not session.may_start_request(now):
                return None
            if (host := frontier.next_host(now)) is None:
                self._set_alarm(frontier.next_time(), now)
                return None
            if not session.throttle.hold_if_crowded(host):
                if request := self._dispatch(frontier.peek(host), now):
                    self._crawler.stats.inc_value("scheduler/dequeued")
                    asker.set(request.id)  # the task that the engine now makes inherits it
                    return request
                frontier.reconsider(host)
        self._set_alarm(now, now)
        return None

    def _dispatch(self, lease: Lease, now: float) -> Request | None:
        host, entry, session = lease.host, lease.entry, self._session
        request, parent = self._live.get(lease.queue_key, (None, None))
        refusal = None
        if request is None and entry.request is not None:
            if not entry.request:
                self._ledger.discard(lease)
                return None
            try:
                request = decode_request(entry.request, self._spider)
            except UnstorableError as error:
                logger.warning("Cannot restore the request for %s: %s", entry.url, error)
                refusal = "parked/the spider has changed"
        refusal = refusal or session.admission.refusal(host, entry)
        refusal = refusal or self._clear(lease, request, now)
        if refusal is NOT_YET:
            return None
        if refusal is PRIVATE_ADDRESS and session.preflight.hold_for_seeds(host):
            return None
        self._live.pop(lease.queue_key, None)
        visit = self._ledger.begin(lease)
        visit.parent = parent
        if refusal and not (request and request.errback):
            visit.outcome, visit.transient = refusal, refusal.startswith("parked/")
            self._ledger.finish(visit, now)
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
        if self._prepare:
            self._prepare(visit, request)
        request_url = "" if host.id[0] == PRIVATE_SHARD else request.url
        trip = self._trips[request.id] = Trip(visit, request_url, entry.url, refusal=refusal)
        trip.booking = session.throttle.book(host)
        self._trips.downloading += 1
        return request

    def _clear(self, lease: Lease, request: Request | None, now: float) -> str | None:
        opening = self._session.opening
        if opening.inspecting and lease.entry.request is None:
            return "skipped/not asked for"  # a link that one of our spiders has queued
        if opening.replaying:
            return None
        preflight, (host, _, entry) = self._session.preflight, lease
        refusal = preflight.check(host, entry.url, request.meta if request else _NO_META, now)
        if refusal is DISALLOWED:
            self._crawler.stats.inc_value("robotstxt/forbidden")
        return refusal or preflight.check_health(host, entry, request)

    def _set_alarm(self, at: float | None, now: float) -> None:
        if at is None or (self._alarm and self._alarm_at <= at):
            return
        if self._alarm:
            self._alarm.cancel()
        # The loop's timers are rounded to milliseconds, and one that rings early is wasted.
        delay = at - now + 0.0005
        self._alarm_at, self._alarm = at, asyncio.get_running_loop().call_later(delay, self._ring)

    def _ring(self) -> None:
        self._alarm = None
        internals.wake(self._crawler.engine)
