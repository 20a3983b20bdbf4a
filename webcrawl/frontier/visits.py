"""Follows each leased entry until everything that came of it is written, then acknowledges it.

A response goes to the archive as it arrives, but its items wait here until the whole visit
is done. A commit in between records the visit's `Progress`, and after a crash the response is
read back from the archive. So neither the archive nor the item log holds anything twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from webcrawl.exchange import Exchange
from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier, Lease
from webcrawl.frontier.kept_out import KeptOut
from webcrawl.frontier.records import (
    PAGES,
    REVISITS,
    Archived,
    Original,
    Progress,
    Signature,
    State,
    UrlRecord,
    decode_progress,
    encode,
)
from webcrawl.frontier.set_aside import set_aside
from webcrawl.storage.itemlog import ItemLog

PAGE = "fetched/pages"


@dataclass(slots=True, eq=False)
class Visit:
    lease: Lease
    #: Identifies its URL in the seen set.
    key: bytes
    #: Where it is counted: "fetched/", "failed/", "skipped/" or "parked/", and a kind or cause.
    outcome: str = ""
    #: Its failure may pass, so it is worth trying again later.
    transient: bool = False
    exchange: Exchange | None = None
    archived: Archived | None = None
    #: An earlier run wrote its items, and then stopped before its children had run.
    output_written: bool = False
    #: Another entry for the same URL, such as a retry, takes over.
    superseded: bool = False
    #: Its page says nothing that its host has not said before.
    barren: bool = False
    #: A stop cut its work short. It stays in the frontier, and none of its output is written.
    abandoned: bool = False
    items: list[bytes] = field(default_factory=list)
    #: Steps that must happen in the same commit as its items, and so only once.
    deferred: list[Callable[[], object]] = field(default_factory=list)
    #: For a request that cannot be stored: the visit that has to give it again after a crash.
    parent: Visit | None = None
    unfinished_children: int = 0
    #: Numbers the unfiltered requests that it gives for other workers.
    forwarded: int = 0
    finished: bool = False
    #: What the store knows of it.
    saved: Progress | None = None
    #: Its lease as the frontier gave it, if that is not `lease`.
    queued: Lease | None = None
    signature: Signature | None = None
    #: A check of a document that has been counted, so its outcome is not counted again.
    revisit: bool = False
    #: What its item says: "new", "changed" or "gone". A revisit with no item has other words.
    change: str = "new"
    #: For a revisit: finds the archived response that a new one only repeats.
    repeats: Callable[[Exchange], Original | None] | None = None

    @property
    def storable(self) -> bool:
        return self.lease.entry.request != b""

    @property
    def progress_key(self) -> bytes:
        """A plain URL's place in the queue can change, and one URL can have several requests."""
        return keys.PROGRESS + (self.lease.queue_key if self.lease.entry.request else self.key)[1:]


class Visits:
    def __init__(
        self, frontier: Frontier, tally: Counter[str], items: ItemLog, kept_out: KeptOut
    ) -> None:
        self._frontier, self._tally, self._items = frontier, tally, items
        self._kept_out = kept_out
        self._unacknowledged: set[Visit] = set()
        self._interrupted: dict[bytes, Progress] = {}
        #: Visits that may yet turn out to be pages, and so spend the page budget.
        self.open_pages = 0
        #: Sees each finished visit in its last commit, and gives the record to keep for it.
        self.settle: Callable[[Visit, UrlRecord, float], UrlRecord] | None = None

    def open(self, shards: Iterable[int]) -> None:
        for shard in shards:
            for key, value in self._frontier.store.scan(keys.shard_prefix(keys.PROGRESS, shard)):
                self._interrupted[key] = decode_progress(value)

    def drop(self, shards: set[int]) -> None:
        """Forget the visits of shards that have left, and with them any children in memory."""
        self._unacknowledged = {v for v in self._unacknowledged if v.key[1] not in shards}
        self._interrupted = {k: p for k, p in self._interrupted.items() if k[1] not in shards}

    def has_unfinished(self, shard: int) -> bool:
        return any(visit.key[1] == shard and not visit.finished for visit in self._unacknowledged)

    def begin(self, lease: Lease) -> Visit:
        self._frontier.take(lease)
        visit = Visit(lease, lease.url_key, revisit=lease.entry.revisit)
        if lease.entry.lane == REVISITS:
            visit.queued = lease
            visit.lease = lease._replace(entry=replace(lease.entry, lane=PAGES))
        if self._interrupted and (progress := self._interrupted.pop(visit.progress_key, None)):
            visit.archived, visit.output_written = progress.archived, progress.output_written
            visit.saved = progress
        self._unacknowledged.add(visit)
        self._count_open(visit, 1)
        return visit

    def finish(self, visit: Visit, now: float) -> None:
        """Write the visit's output, and acknowledge it unless children still depend on it."""
        lease = visit.lease
        self._count_open(visit, -1)
        if not visit.output_written:
            visit.output_written = True
            # If an errback gave items for the failure, they would be given again.
            visit.transient = visit.transient and visit.storable and not visit.items
            if visit.outcome.startswith("skipped/") and not visit.items:
                self._kept_out.add(visit.key, lease.entry, visit.outcome.partition("/")[2])
            self.add_items(visit.items)
            for step in visit.deferred:
                step()
            if visit.revisit:
                visit.transient = False  # its schedule brings it back
            elif visit.outcome:
                self._tally[visit.outcome] += 1
                lease.host.pages += visit.outcome == PAGE
            self._frontier.hosts.changed.add(lease.host)
        visit.items, visit.deferred, visit.finished = [], [], True
        self._frontier.budget_changed(lease.host)
        done: Visit | None = visit
        while done is not None and done.finished and not done.unfinished_children:
            self._acknowledge(done, now)
            if done := done.parent:
                done.unfinished_children -= 1

    def add_items(self, lines: list[bytes]) -> None:
        for line in lines:
            self._items.append(line)
        self._tally["items"] += len(lines)

    def discard(self, lease: Lease) -> None:
        """Drop the trace of an earlier run's request that could not be stored."""
        self._frontier.take(lease)
        self._frontier.acknowledge(lease)

    def _count_open(self, visit: Visit, change: int) -> None:
        lease = visit.queued or visit.lease
        if lease.entry.lane == PAGES:
            self.open_pages += change
            lease.host.open_pages += change

    def _acknowledge(self, visit: Visit, now: float) -> None:
        if visit not in self._unacknowledged:
            return
        self._unacknowledged.remove(visit)
        if visit.saved:
            self._frontier.store.put(visit.progress_key, None)
        if visit.transient:
            set_aside(self._frontier, visit.lease, visit.outcome, now)
        if not visit.superseded:
            record = self._record(visit)
            record = self.settle(visit, record, now) if self.settle else record
            self._frontier.store.put(visit.key, encode(record))
        self._frontier.acknowledge(visit.queued or visit.lease)

    @staticmethod
    def _record(visit: Visit) -> UrlRecord:
        group, _, cause = visit.outcome.partition("/")
        if visit.transient:
            state = State.SET_ASIDE
        else:
            state = {"fetched": State.FETCHED, "skipped": State.SKIPPED}.get(group, State.FAILED)
        record = UrlRecord.of(visit.lease.entry, state, cause)
        if exchange := visit.exchange:
            record.fetched_at, record.status = exchange.fetched_at, exchange.status
        if archived := visit.archived:
            record.archived, record.checksum = archived.position, archived.checksum
        if visit.signature and state is State.FETCHED:
            record.signature, record.lane = visit.signature, visit.lease.entry.lane
        return record

    def save(self) -> None:
        """Put in the store how far each open visit has come, ahead of a commit."""
        for visit in self._unacknowledged:
            if visit.archived or visit.output_written:
                progress = Progress(visit.archived, visit.output_written)
                if progress != visit.saved:
                    visit.saved = progress
                    self._frontier.store.put(visit.progress_key, encode(progress))
