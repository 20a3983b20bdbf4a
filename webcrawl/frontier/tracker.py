"""Follows each leased entry until everything that came of it is written, then acknowledges it.

A response goes to the archive as it arrives, but its items wait until the whole visit is done.
A commit in between records the visit's `Progress`, and after a crash the response is read back
from the archive. So neither the archive nor the item log holds anything twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.kept_out import KeptOut
from webcrawl.frontier.records import (
    PAGES,
    REVISITS,
    Progress,
    State,
    UrlRecord,
    decode_progress,
    encode,
)
from webcrawl.frontier.set_aside import set_aside
from webcrawl.frontier.visit import Lease, Visit
from webcrawl.outcome import Group, Outcome
from webcrawl.storage.itemlog import ItemLog

_STATES = {Group.FETCHED: State.FETCHED, Group.SKIPPED: State.SKIPPED}


@dataclass(slots=True)
class _Open:
    #: As the frontier gave it. A revisit's own lease names the lane of pages.
    lease: Lease
    #: For a request that cannot be stored: the visit that has to give it again after a crash.
    parent: Visit | None
    #: What the store knows of it.
    saved: Progress | None = None
    output_written: bool = False
    unfinished_children: int = 0
    finished: bool = False


class VisitTracker:
    def __init__(
        self, frontier: Frontier, tally: Counter[str], items: ItemLog, kept_out: KeptOut
    ) -> None:
        self._frontier, self._tally, self._items, self._kept_out = frontier, tally, items, kept_out
        self.open: dict[Visit, _Open] = {}
        self._interrupted: dict[bytes, Progress] = {}
        #: Visits that may yet turn out to be pages, and so spend the page budget.
        self.open_pages = 0

    def open_shards(self, shards: Iterable[int]) -> None:
        for shard in shards:
            for key, value in self._frontier.store.scan(keys.shard_prefix(keys.PROGRESS, shard)):
                self._interrupted[key] = decode_progress(value)

    def drop(self, shards: set[int]) -> None:
        """Forget the visits of shards that have left, and with them any children in memory."""
        self.open = {v: o for v, o in self.open.items() if v.key[keys.SHARD] not in shards}
        interrupted = self._interrupted.items()
        self._interrupted = {k: p for k, p in interrupted if k[keys.SHARD] not in shards}

    def has_unfinished(self, shard: int) -> bool:
        return any(o.lease.host.shard == shard and not o.finished for o in self.open.values())

    def begin(self, lease: Lease, parent: Visit | None = None) -> Visit:
        self._frontier.take(lease)
        entry = lease.entry
        visit = Visit(lease, lease.host.key_of(entry), entry.revisit)
        if entry.lane == REVISITS:
            visit.lease = lease._replace(entry=replace(entry, lane=PAGES))
        state = self.open[visit] = _Open(lease, parent)
        if self._interrupted and (progress := self._interrupted.pop(_progress_key(visit), None)):
            visit.archived, state.output_written = progress.archived, progress.output_written
            state.saved = progress
        self.count_page(visit, entry.lane == PAGES)
        return visit

    def count_page(self, visit: Visit, change: int) -> None:
        self.open_pages += change
        visit.lease.host.open_pages += change

    def add_child(self, parent: Visit) -> None:
        """The parent is not acknowledged until a visit that begins with it as `parent` is."""
        if state := self.open.get(parent):
            state.unfinished_children += 1

    def is_written(self, visit: Visit) -> bool:
        """Whether an earlier run wrote its output, and stopped before its children had run."""
        return self.open[visit].output_written

    def write(self, visit: Visit) -> None:
        """Write its items, run its deferred steps and count it. Call unless it `is_written`."""
        host, _, entry = visit.lease
        # If an errback gave items for the failure, they would be given again.
        visit.transient = visit.transient and entry.request != b"" and not visit.items
        if visit.outcome and visit.outcome.group is Group.SKIPPED and not visit.items:
            self._kept_out.add(visit.key, entry, visit.outcome)
        self.add_items(visit.items)
        for step in visit.deferred:
            step()
        for name in visit.counts:
            self._tally[name] += 1
        if visit.revisit:
            visit.transient = False  # its schedule brings it back
        elif visit.outcome:
            self._tally[visit.outcome] += 1
            host.pages += visit.outcome is Outcome.PAGE
        self._frontier.hosts.changed(host)

    def add_items(self, lines: list[bytes]) -> None:
        for line in lines:
            self._items.append(line)
        self._tally["items"] += len(lines)

    def acknowledge(self, visit: Visit, now: float) -> None:
        """Remove it from the frontier, at once or when its last child is acknowledged."""
        state = self.open[visit]
        state.output_written = state.finished = True
        visit.links, visit.items, visit.deferred = [], [], []
        self.count_page(visit, -(state.lease.entry.lane == PAGES))
        self._frontier.budget_changed(state.lease.host)
        while state.finished and not state.unfinished_children:
            self._remove(visit, self.open.pop(visit), now)
            if state.parent not in self.open:
                return
            visit, state = state.parent, self.open[state.parent]
            state.unfinished_children -= 1

    def _remove(self, visit: Visit, state: _Open, now: float) -> None:
        frontier, outcome = self._frontier, visit.outcome
        if state.saved:
            frontier.store.put(_progress_key(visit), None)
        ended = _STATES.get(outcome.group, State.FAILED) if outcome else State.FAILED
        if visit.transient and outcome:
            ended = State.SET_ASIDE
            set_aside(frontier, visit.lease, outcome, now)
        if not visit.superseded:
            record = UrlRecord.of(visit.lease.entry, ended, outcome.cause if outcome else "")
            if exchange := visit.exchange:
                record.fetched_at, record.status = exchange.fetched_at, exchange.status
            if archived := visit.archived:
                record.archived, record.checksum = archived.position, archived.checksum
            for settle in frontier.hooks.settle:
                record = settle(visit, record, now)
            frontier.store.put(visit.key, encode(record))
        frontier.acknowledge(state.lease)

    def save(self) -> None:
        """Put in the store how far each open visit has come, ahead of a commit."""
        for visit, state in self.open.items():
            progress = Progress(visit.archived, state.output_written)
            if (visit.archived or state.output_written) and progress != state.saved:
                state.saved = progress
                self._frontier.store.put(_progress_key(visit), encode(progress))


def _progress_key(visit: Visit) -> bytes:
    """A plain URL's place in the queue can change, and one URL can have several requests."""
    _, queue_key, entry = visit.lease
    return keys.in_table(keys.PROGRESS, queue_key if entry.request else visit.key)
