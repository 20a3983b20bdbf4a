"""Scrapy's scheduler interface on the frontier."""

from __future__ import annotations

import logging
import secrets
from collections import Counter
from functools import partial
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.misc import build_from_crawler, load_object
from xxhash import xxh3_64_digest

from webcrawl import clock
from webcrawl.components.codec import UnstorableError, carries_mutable_state, encode_request
from webcrawl.components.dupefilter import BloomDupeFilter, OwnFilter, fingerprint, frontier_url
from webcrawl.components.internals.crawl_spider import take_shortcuts
from webcrawl.components.run import Run
from webcrawl.components.session import Component
from webcrawl.components.start import is_starting, running_for
from webcrawl.frontier import keys
from webcrawl.frontier.records import Entry
from webcrawl.frontier.visit import Visit
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.outcome import Outcome
from webcrawl.shards import PRIVATE_MARK
from webcrawl.urls import canonical, host_of, normalize

logger = logging.getLogger(__name__)

#: So many requests also stay in memory as they are, which saves decoding them.
_LIVE_REQUESTS = 5000
_KNOWN_URL_BYTES = 48 * MB


class Scheduler(Component, BaseScheduler):
    """Turns a spider's requests into entries for admission. `Lifecycle` hands them out again."""

    supports_skip_dupefilter_once = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._lifecycle, session = Run.of(crawler).lifecycle, self._session
        self._frontier, self._admission = session.frontier, session.admission
        self._start_repeats: Counter[bytes] = Counter()
        self._forwarded: WeakKeyDictionary[Visit, int] = WeakKeyDictionary()
        self._review_at = 0.0
        session.hooks.shards_changed.append(self._forget)
        dupefilter = load_object(crawler.settings["DUPEFILTER_CLASS"])
        self._dupefilter: OwnFilter | None = None
        if dupefilter is not BloomDupeFilter:
            self._dupefilter = OwnFilter(crawler, build_from_crawler(dupefilter, crawler))
        #: Recent URLs for which a plain GET is sure to be dropped as a duplicate.
        self._known_urls: LruDict[str, None] = LruDict(_KNOWN_URL_BYTES, key_length)

    def open(self, spider: Spider) -> Any:
        self._spider = spider
        take_shortcuts(self._crawler, self._known_urls)
        return self._dupefilter.open() if self._dupefilter else None

    def close(self, reason: str) -> Any:
        self._lifecycle.alarm.cancel()
        return self._dupefilter.close(reason) if self._dupefilter else None

    def _forget(self, shards: set[int]) -> None:
        kept = self._lifecycle.in_memory.items()
        self._lifecycle.in_memory = {k: v for k, v in kept if k[keys.SHARD] not in shards}
        self._known_urls.clear()

    def __len__(self) -> int:
        return self._frontier.queued

    def has_pending_requests(self) -> bool:
        hooks = self._session.hooks
        if self._frontier.live_hosts and all(may(clock.now()) for may in hooks.may_start):
            return True
        is_busy = self._session.preflight.tasks or self._is_reviewing()
        return bool(is_busy) or any(has_work() for has_work in hooks.has_work)

    def _is_reviewing(self) -> bool:
        return self._admission.kept_out.reviewing and not self._admission.loading_seeds

    def next_request(self) -> Request | None:
        running_for.set(None)
        now = clock.now()
        if self._frontier.store.needs_commit:
            self._session.commit_due.set()
        elif self._is_reviewing() and now >= self._review_at:
            self._admission.kept_out.step()
            self._review_at = 2 * clock.now() - now  # it gets at most half the time
        if self._is_reviewing():
            self._lifecycle.alarm.set(self._review_at, now)
        if request := self._lifecycle.lease(now):
            self._crawler.stats.inc_value("scheduler/dequeued")
            running_for.set(request.id)  # the task that the engine now makes inherits it
        return request

    def enqueue_request(self, request: Request) -> bool:
        visits = self._session.by_request
        parent = visits.get(request.parent_id or 0) or visits.get(running_for.get() or 0)
        entry = self._entry_for(request, parent)
        if self._dupefilter and self._dupefilter.drops(request, entry):
            return False
        is_remote = self._admission.is_remote(entry)
        if not (is_remote or entry.unfiltered) and self._admission.has_seen(entry):
            self._crawler.stats.inc_value("dupefilter/filtered")
            self._note_known(entry, request)
            return False
        entry.request = self._encode(request)
        if is_remote:
            self._make_forwardable(entry, parent)
        if parent is None or not entry.unfiltered:
            return self._admit(entry, request, parent)
        parent.superseded |= self._frontier.hosts[host_of(entry.url)].key_of(entry) == parent.key
        if entry.request:
            # The seen set would not catch it if a crash made the parent give it again.
            parent.deferred.append(partial(self._admit, entry, request, parent))
            return True
        entry.unfiltered = not self._session.visits.is_written(parent)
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
            if not parent.outcome and request.parent_id in self._session.by_request:
                self._continue(parent, entry, request)
        elif meta.pop("is_pushed_seed", False):
            entry.seed = True
        elif is_starting(self._crawler):
            entry.seed = True
            if entry.unfiltered:
                # `start` gives its requests again in each run. Repeats of one URL are numbered, so
                # that a resume drops just those that an earlier run has queued.
                identity = entry.fingerprint + canonical(url).encode()
                self._start_repeats[digest := xxh3_64_digest(identity)] += 1
                entry.fingerprint = xxh3_64_digest(digest, seed=self._start_repeats[digest])
                entry.unfiltered = False
        return entry

    @staticmethod
    def _continue(parent: Visit, entry: Entry, request: Request) -> None:
        """A retry or a redirect stands in for the entry that led to it."""
        host, _, before = parent.lease
        entry.lane, entry.hints, entry.inlinks = before.lane, before.hints, before.inlinks
        entry.times_set_aside = before.times_set_aside
        if entry.url == before.url:
            entry.via, entry.found_at = before.via, before.found_at
            entry.fingerprint = before.fingerprint
            if parent.failure:
                entry.failures, entry.failed_at = before.failures + 1, host.health.successes
            if parent.revisit:
                entry.revisit, entry.lane = True, entry.as_revisit().lane
        if parent.exchange and 300 <= parent.exchange.status < 400:
            parent.outcome = Outcome.REDIRECT
        # Sites set a cookie and send the visitor back; the limit on hops ends a true loop.
        chain = {canonical(normalize(url) or url) for url in request.meta.get("redirect_urls", ())}
        entry.unfiltered |= canonical(entry.url) in chain or entry.url == before.url

    def _make_forwardable(self, entry: Entry, parent: Visit | None) -> None:
        if not entry.request:  # it cannot be sent, so it waits here under a made-up host
            name = host_of(entry.url)
            self._frontier.hosts[name].seeded |= entry.seed
            entry.url = f"memory://{PRIVATE_MARK}{quote(name, '')}/{quote(entry.url, '')}"
        elif entry.unfiltered:
            # A batch can be delivered twice, so the seen test has to know this request from others.
            origin = secrets.token_bytes(8)
            if parent is not None:
                count = self._forwarded[parent] = self._forwarded.get(parent, 0) + 1
                origin = parent.lease.queue_key + count.to_bytes(8)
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
        if (queue_key := self._admission.admit(entry)) is None:
            return False
        self._crawler.stats.inc_value("scheduler/enqueued")
        self._note_known(entry, request)
        in_memory = self._lifecycle.in_memory
        if not entry.request:
            in_memory[queue_key] = request, parent
            if parent is not None:
                self._session.visits.add_child(parent)
        elif queue_key and (len(in_memory) < _LIVE_REQUESTS or carries_mutable_state(request)):
            in_memory[queue_key] = request, None
        return True
