"""The table of hosts, and the traps found on them, as read from the workers' stores."""

from __future__ import annotations

import heapq
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from webcrawl.frontier.history import History
from webcrawl.frontier.hosts import HostRecord
from webcrawl.reading.sources import Source

COLUMNS = ("name", "pages", "queued", "failures", "latency", "delay")
_NOT_ASKED = "not asked yet"


class HostRow(Struct, gc=False):
    name: str
    pages: int
    queued: int
    requests: int
    failures: int
    latency: float
    delay: float
    reason: str
    #: What the host did last, or why it is parked.
    last: int | str
    #: When it may next be asked, if that is known.
    next_at: float

    @classmethod
    def of(cls, record: HostRecord) -> HostRow:
        traffic, clock, (delay, reason) = record.traffic, record.clock, record.delay
        queued = sum([size for size, _ in record.lanes])
        last, next_at = clock.parked or traffic.last, clock.next_at
        if traffic.unreachable and not queued:  # its URLs have been set aside
            delay, reason, last, next_at = 0.0, "parked", traffic.unreachable, 0.0
        elif not (traffic.requests or clock.last_start):
            delay, reason = 0.0, _NOT_ASKED
        elif not clock.last_start:  # its name did not resolve, so no request has started
            delay = 0.0
        counts = record.pages, queued, traffic.requests, traffic.failures
        return cls(record.name, *counts, traffic.latency, delay, reason, last, next_at)


@dataclass(frozen=True, slots=True)
class HostTable:
    rows: list[HostRow]
    #: How many hosts have each reason for their delay.
    reasons: Counter[str]
    #: The hosts that have retired patterns or ignored parameters, with their names.
    traps: list[tuple[str, list[str]]]
    read_at: float

    @classmethod
    def read(cls, sources: Iterable[Source]) -> HostTable:
        rows: dict[str, HostRow] = {}
        traps: dict[str, list[str]] = {}
        read_at = time.time()
        for source in sources:
            with History(source.folder) as history:
                for row in map(HostRow.of, history.hosts()):
                    # A node that has died keeps an old copy of the hosts that it owned.
                    if rows.setdefault(row.name, row).requests < row.requests:
                        rows[row.name] = row
                traps.update(history.decisions())
        reasons = Counter(row.reason for row in rows.values())
        return cls(list(rows.values()), reasons, sorted(traps.items()), read_at)

    def select(self, part: str, reason: str, column: str, most: int) -> tuple[list[HostRow], int]:
        """The first of the hosts whose name holds `part`, and how many there are in all."""
        rows = self.rows
        if part:
            rows = [row for row in rows if part in row.name]
        if reason:
            rows = [row for row in rows if row.reason == reason]
        first = heapq.nsmallest if column == "name" else heapq.nlargest
        return first(most, rows, key=attrgetter(column)), len(rows)
