"""Asks again for documents with their validators, and judges each answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from webcrawl import clock
from webcrawl.components.responses import location_of
from webcrawl.components.seeded import SeededSpider, provenance
from webcrawl.errors import ParserError
from webcrawl.exchange import Exchange, Original
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature, Output
from webcrawl.features.revisits.comparison import (
    MOVED,
    Comparer,
    add_substance,
    signature_of,
    text_hash,
)
from webcrawl.features.revisits.components.pacing import Pacing
from webcrawl.features.revisits.plan import RevisitPlan
from webcrawl.features.revisits.records import Tracked
from webcrawl.features.revisits.terms import read_terms
from webcrawl.frontier.records import Entry, Signature, State, UrlRecord, encode
from webcrawl.frontier.versions import CHANGED, FAILED, GONE, KINDS, NEW, UNCHANGED, Check
from webcrawl.frontier.visit import Visit
from webcrawl.items import DOCUMENT_TYPES, Page
from webcrawl.outcome import COUNTED, Group, Outcome, by_cause
from webcrawl.urls import host_of

_ITEMS = {COUNTED[name].cause: kind for name, kind in DOCUMENT_TYPES.items()}
#: Revisits are queued only as their part of the budget allows, so then they go first.
_URGENCY = 2**40
_OWN_STATUSES = "handle_httpstatus_list"
_CONDITIONS = b"If-None-Match", b"If-Modified-Since"


class Revisits(Feature):
    """It takes part even with `revisit=off`, to keep what a later run will compare with."""

    argument_names = run_arguments = ("revisit", "budget", "min_interval", "max_interval")

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._terms = read_terms(self.arguments)
        self._extractor = spider.text_extractor if spider.keeps_documents else None
        self._pacing: Pacing | None = None
        self._signatures: WeakKeyDictionary[Visit, Signature | None] = WeakKeyDictionary()

    @classmethod
    def reopens(cls, arguments: Mapping[str, Any]) -> bool:
        return bool(arguments.get("revisit", "off") != "off")

    def open(self) -> None:
        session, crawler = self.session, self.spider.crawler
        self._plan = RevisitPlan(session.frontier.store, self._terms, clock.now())
        max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE") or 2**62
        self._comparer = Comparer(session.archive, self._extractor, max_size)
        self._before = by_cause(session.total().tally, "revisits")
        if self._terms.mode != "off":
            self._pacing = Pacing(self.spider, self._terms, self._plan, self._queue)
            self._pacing.attach(session)

    def shards_changed(self, shards: set[int]) -> None:
        self._plan.drop(shards)
        self._plan.open(shards & self.session.frontier.shards, clock.now())

    def new_hints(self, key: bytes, hints: dict[str, Any]) -> None:
        if self._pacing:
            self._plan.take_hints(key, hints)

    def _queue(self, key: bytes, tracked: Tracked) -> None:
        frontier, record = self.session.frontier, tracked.record
        host, entry = frontier.hosts[host_of(record.url)], _entry_of(record)
        if refusal := self.session.admission.refusal(host, entry):  # the arguments changed
            self._note(key, tracked, Check(clock.now(), FAILED, cause=refusal.cause))
            return
        entry.priority += _URGENCY
        frontier.push(host, entry.as_revisit(), key, known=True)
        frontier.store.put(key, encode(record))  # to links, it is still a fetched page

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        if entry.request is not None and request.meta.get(_OWN_STATUSES) == list(MOVED):
            del request.meta[_OWN_STATUSES]
            for name in _CONDITIONS:  # a redirect has copied them from another URL
                request.headers.pop(name, None)
        # A redirect can lead back to the document that is being revisited.
        if entry.unfiltered and (tracked := self._plan.tracked(visit.key)):
            record, signature = tracked.record, tracked.record.signature
            visit.revisit, visit.change = True, ""
            request.priority = entry.priority = record.priority
            request.meta[_OWN_STATUSES] = list(MOVED)
            validators = (signature.etag, signature.last_modified) if signature else ()
            for name, value in zip(_CONDITIONS, validators, strict=False):
                if value and value.decode("latin-1").isprintable():
                    request.headers[name] = value
        if self._pacing:
            self._pacing.spend(revisit=visit.revisit)

    def _judge(self, visit: Visit, exchange: Exchange) -> UrlRecord:
        tracked = self._plan.tracked(visit.key)
        assert tracked is not None
        if not visit.change:
            checksum = visit.archived.checksum if visit.archived else b""
            finding = self._comparer.compare(tracked, exchange, checksum)
            visit.change, self._signatures[visit], leads = finding
            if leads:
                self.spider.follow(visit, leads)
        return tracked.record

    def find_original(self, visit: Visit, exchange: Exchange) -> Original | None:
        if not visit.revisit:
            return None
        record = self._judge(visit, exchange)
        repeats = visit.change == UNCHANGED and record.state is State.FETCHED
        return self._comparer.original_for(record, exchange) if repeats else None

    def claim(self, visit: Visit, response: Response) -> Output | None:
        if (exchange := visit.exchange) is None:
            return None
        if not visit.revisit:
            if visit.outcome == Outcome.PAGE and not visit.lease.entry.fingerprint:  # a plain GET
                self._signatures[visit] = signature_of(exchange, response.body)
            return None
        record = self._judge(visit, exchange)
        if visit.change in (CHANGED, UNCHANGED) and not self._signatures.get(visit):
            self._signatures[visit] = signature_of(exchange, response.body)  # another has judged it
        if visit.change in (NEW, CHANGED):
            return None
        if exchange.body_file:
            self.session.archive.partials.discard(exchange.body_file)
        if response.status in MOVED and (target := location_of(response)):
            moved = _entry_of(record)
            moved.url, moved.via, moved.unfiltered, moved.revisit = target, visit.key, False, False
            self.session.admission.admit(moved)
        if visit.change != FAILED:
            visit.outcome = Group.FETCHED.because(record.cause)
        kind = _ITEMS.get(record.cause)
        if visit.change == GONE and kind and self.spider.keeps_documents:
            return (kind(content_type="", **provenance(visit, response)),)
        return ()

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        signature = self._signatures.get(visit)
        if visit.revisit or not (signature and visit.exchange and self._extractor):
            return
        signature.text = text_hash(document, self._extractor)
        # There may be no archive at hand when it is revisited.
        if self._pacing and (visit.archived is None or self.session.opening.shared):
            with suppress(ParserError):
                add_substance(signature, visit.exchange, document.body)

    def settle(self, visit: Visit, record: UrlRecord, now: float) -> UrlRecord:
        fetched = record
        if fetched.state is State.FETCHED and (signature := self._signatures.pop(visit, None)):
            fetched.signature, fetched.lane = signature, visit.lease.entry.lane
        tracked = self._plan.tracked(visit.key) if visit.lease.entry.unfiltered else None
        if tracked is None:
            if self._pacing and fetched.signature and fetched.cause in KINDS:
                self._plan.plan(visit.key, Tracked.of(fetched), now)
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
        self._plan.plan(key, tracked, clock.now())
        name = "returned" if check.outcome == NEW else check.outcome
        self.session.tally[f"revisits/{name}"] += 1

    def report(self) -> Iterator[tuple[str, str]]:
        if self._pacing is None:
            return
        session = self.session
        totals = by_cause(session.total().tally, "revisits")
        counts = {name: total - self._before.get(name, 0) for name, total in totals.items()}
        found = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()) if count)
        advice = "nothing was due (-a revisit=all checks everything)"
        yield "Revisits", f"{found} (in this run)" if found else advice
        if self._terms.continuous:
            return
        if not self._pacing.may_start(clock.now()):
            yield "", "the budget is spent; the rest waits for the next run"
        elif session.opening.is_alone and (
            due := self._plan.due_queue.earliest(session.frontier.shards)
        ):
            when = datetime.fromtimestamp(max(due, clock.now())).astimezone()
            yield "", f"the next is due at {when:%Y-%m-%d %H:%M %Z}"


def _entry_of(record: UrlRecord) -> Entry:
    entry = Entry(record.url, record.depth, record.priority, record.via, record.found_at)
    entry.lane, entry.hints, entry.inlinks = record.lane, record.hints, record.inlinks
    entry.unfiltered = entry.revisit = True
    return entry
