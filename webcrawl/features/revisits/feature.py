"""Keeps a crawl fresh: asks again for what is due, and gives items only for what has changed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from scrapy import Request
from scrapy.http import Response

from webcrawl import clock
from webcrawl.arguments import REVISITING
from webcrawl.components.redirects import location_of
from webcrawl.components.seeded import SeededSpider
from webcrawl.exchange import Exchange
from webcrawl.extraction.native import ParserError
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature, Output, provenance
from webcrawl.features.revisits.comparison import (
    MOVED,
    Comparer,
    add_substance,
    signature_of,
    text_hash,
)
from webcrawl.features.revisits.pacing import Pacing
from webcrawl.features.revisits.plan import RevisitPlan
from webcrawl.features.revisits.terms import read_terms
from webcrawl.frontier.records import Entry, Original, State, UrlRecord, encode
from webcrawl.frontier.versions import CHANGED, FAILED, GONE, KINDS, NEW, UNCHANGED, Check, Tracked
from webcrawl.frontier.visits import PAGE, Visit
from webcrawl.items import DocumentItem, Image, Page, Pdf, Video
from webcrawl.terminal.summary import by_cause
from webcrawl.urls import host_of

_ITEMS: dict[str, type[DocumentItem]] = {
    "pages": Page,
    "images": Image,
    "videos": Video,
    "PDFs": Pdf,
}
#: Revisits are queued only as their part of the budget allows, so then they go first.
_URGENCY = 2**40
_OWN_STATUSES = "handle_httpstatus_list"
_CONDITIONS = b"If-None-Match", b"If-Modified-Since"


class Revisits(Feature):
    """It takes part even with `revisit=off`, to keep what a later run will compare with."""

    argument_names = REVISITING

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._terms = read_terms(spider.arguments)
        self._extractor: str = spider.settings["TEXT_EXTRACTOR"]
        self._pacing: Pacing | None = None
        self._body = b""

    def open(self) -> None:
        self._session = session = self.spider.session
        self._store = session.frontier.store
        self._schedule = schedule = RevisitPlan(self._store, self._terms, clock.now())
        max_size = self.spider.settings.getint("DOWNLOAD_MAXSIZE") or 2**62
        flush = session.checkpoint.outputs.flush
        self._comparer = Comparer(session.folder.path, flush, self._extractor, max_size)
        self._before = by_cause(session.total().tally, "revisits")
        session.visits.settle = self._settle
        session.savers.append(schedule.save)
        session.state.shard_listeners.append(self._shards_changed)
        self._shards_changed(set(session.frontier.shards))
        if self._terms.mode != "off":
            self._pacing = Pacing(self.spider.crawler, self._terms, schedule, self._queue)
            session.pacer, session.admission.on_hints = self._pacing, schedule.hear
            session.reporters.append(self._report)

    def _shards_changed(self, shards: set[int]) -> None:
        self._schedule.drop(shards)
        self._schedule.open(shards & self._session.frontier.shards, clock.now())

    def _queue(self, key: bytes, tracked: Tracked) -> None:
        frontier, record = self._session.frontier, tracked.record
        host, entry = frontier.hosts[host_of(record.url)], _entry_of(record)
        if refusal := self._session.admission.refusal(host, entry):  # the arguments changed
            self._note(key, tracked, Check(clock.now(), FAILED, cause=refusal.partition("/")[2]))
            return
        entry.priority += _URGENCY
        frontier.push(host, entry.as_revisit(), key, known=True)
        self._store.put(key, encode(record))  # to links, it is still a page that has been fetched

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        if entry.request is not None and request.meta.pop(_OWN_STATUSES, None):
            for name in _CONDITIONS:  # a redirect has copied them from another URL
                request.headers.pop(name, None)
        # A redirect can lead back to the document that is being revisited.
        if entry.unfiltered and (tracked := self._schedule.tracked(visit.key)):
            record, signature = tracked.record, tracked.record.signature
            visit.revisit, visit.change = True, ""
            visit.repeats = partial(self._original_of, visit)
            request.priority = entry.priority = record.priority
            request.meta[_OWN_STATUSES] = list(MOVED)
            validators = (signature.etag, signature.last_modified) if signature else ()
            for name, value in zip(_CONDITIONS, validators, strict=False):
                if value and value.decode("latin-1").isprintable():
                    request.headers[name] = value
        if self._pacing:
            self._pacing.spend(revisit=visit.revisit)

    def _judge(self, visit: Visit, exchange: Exchange) -> UrlRecord:
        tracked = self._schedule.tracked(visit.key)
        assert tracked is not None
        if not visit.change:
            checksum = visit.archived.checksum if visit.archived else b""
            visit.change, visit.signature, leads = self._comparer.compare(
                tracked, exchange, checksum
            )
            if leads:
                self.spider.follow(visit, leads)
        return tracked.record

    def _original_of(self, visit: Visit, exchange: Exchange) -> Original | None:
        """Called before the response is archived."""
        record = self._judge(visit, exchange)
        repeats = visit.change == UNCHANGED and record.state is State.FETCHED
        return self._comparer.original_for(record, exchange) if repeats else None

    def claim(self, visit: Visit, response: Response) -> Output | None:
        if (exchange := visit.exchange) is None:
            return None
        self._body = response.body  # for `read_page`, which follows at once
        if not visit.revisit:
            if visit.outcome == PAGE and not visit.lease.entry.fingerprint:  # only a plain GET
                visit.signature = signature_of(exchange, response.body)
            return None
        record = self._judge(visit, exchange)
        if visit.change in (NEW, CHANGED):
            return None
        if exchange.body_file:
            self._session.partials.discard(exchange.body_file)
        if response.status in MOVED and (target := location_of(response)):
            moved = _entry_of(record)
            moved.url, moved.via, moved.unfiltered, moved.revisit = target, visit.key, False, False
            self._session.admission.admit(moved)
        if visit.change != FAILED:
            visit.outcome = f"fetched/{record.cause}"
        if visit.change == GONE and (kind := _ITEMS.get(record.cause)):
            return (kind(content_type="", **provenance(visit, response)),)
        return ()

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if visit.revisit or (signature := visit.signature) is None or visit.exchange is None:
            return
        signature.text = text_hash(document, self._extractor)
        # There may be no archive at hand when it is revisited.
        if self._pacing and (visit.archived is None or self._session.opening.shared):
            with suppress(ParserError):
                add_substance(signature, visit.exchange, self._body)

    def _settle(self, visit: Visit, fetched: UrlRecord, now: float) -> UrlRecord:
        visit.repeats = None
        tracked = self._schedule.tracked(visit.key) if visit.lease.entry.unfiltered else None
        if tracked is None:
            if self._pacing and fetched.signature and fetched.cause in KINDS:
                self._schedule.plan(visit.key, Tracked.of(fetched), now)
            return fetched
        record = tracked.record
        outcome = visit.change if fetched.signature and visit.change else FAILED
        check = Check(fetched.fetched_at or now, outcome, fetched.status, fetched.archived)
        if outcome == FAILED:
            check.at = now  # the next try is timed from it
            check.cause = f"HTTP {fetched.status}" if fetched.status >= 300 else fetched.cause
        else:
            record.signature = fetched.signature
            if fetched.priority > record.priority:
                record.priority, record.inlinks = fetched.priority, fetched.inlinks
        if outcome in (NEW, CHANGED, GONE):
            record.fetched_at, record.status = fetched.fetched_at, fetched.status
            record.archived, record.checksum = fetched.archived, fetched.checksum
            record.state = State.FAILED if outcome == GONE else State.FETCHED
            record.cause = GONE if outcome == GONE else fetched.cause
            tracked.kind = fetched.cause if fetched.cause in KINDS else tracked.kind
        self._note(visit.key, tracked, check)
        return record

    def _note(self, key: bytes, tracked: Tracked, check: Check) -> None:
        tracked.note(check)
        self._schedule.plan(key, tracked, clock.now())
        name = "returned" if check.outcome == NEW else check.outcome
        self._session.tally[f"revisits/{name}"] += 1

    def _report(self) -> Iterator[tuple[str, str]]:
        session = self._session
        totals = by_cause(session.total().tally, "revisits")
        counts = {name: total - self._before.get(name, 0) for name, total in totals.items()}
        found = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()) if count)
        advice = "nothing was due (-a revisit=all checks everything)"
        yield "Revisits", f"{found} (in this run)" if found else advice
        if self._terms.continuous:
            return
        if self._pacing and not self._pacing.allows(clock.now()):
            yield "", "the budget is spent; the rest waits for the next run"
        elif not session.team and (
            due := self._schedule.due_queue.earliest(session.frontier.shards)
        ):
            when = datetime.fromtimestamp(max(due, clock.now())).astimezone()
            yield "", f"the next is due at {when:%Y-%m-%d %H:%M %Z}"


def _entry_of(record: UrlRecord) -> Entry:
    entry = Entry(record.url, record.depth, record.priority, record.via, record.found_at)
    entry.lane, entry.hints, entry.inlinks = record.lane, record.hints, record.inlinks
    entry.unfiltered = entry.revisit = True
    return entry
