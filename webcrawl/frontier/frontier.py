"""The frontier, after Mercator (Heydon and Najork, 1999): a queue for each host, a heap of hosts.

- A host with work is in `_snoozed`, by the time of its next turn, until that time comes. It is
  then in `_ready`, by its best priority. A host that is busy or held is in neither.
- A leased entry stays in the store until it is acknowledged, so a crash only returns it.
- Nothing here reads a clock or waits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush
from itertools import count, islice
from typing import NamedTuple

from webcrawl.frontier import keys
from webcrawl.frontier.hosts import Host, Hosts
from webcrawl.frontier.queue import HostQueue
from webcrawl.frontier.records import PAGES, Entry, State, UrlRecord, decode_entry, encode
from webcrawl.frontier.seen import SeenSet
from webcrawl.frontier.store import Store
from webcrawl.policies.politeness import Politeness

_WARM_QUEUES = 2048
_PLACE_STARTS = 10  # after the table and the host's id


class Lease(NamedTuple):
    host: Host
    queue_key: bytes
    entry: Entry

    @property
    def url_key(self) -> bytes:
        return key_of(self.host, self.entry)


def key_of(host: Host, entry: Entry) -> bytes:
    return keys.url_key(host.id, entry.url, entry.fingerprint)


class Frontier:
    def __init__(
        self,
        store: Store,
        politeness_for: Callable[[str], Politeness],
        max_pages_per_host: int | None = None,
    ) -> None:
        self.store = store
        self.seen = SeenSet(store)
        self.hosts = Hosts(store, politeness_for)
        #: Entries not yet acknowledged, and hosts with work that the crawl must wait for.
        self.queued = self.live_hosts = 0
        self._pages_per_host = max_pages_per_host
        self._pages_open = True
        self._snoozed: list[tuple[float, int, Host]] = []
        self._ready: list[tuple[float, int, Host]] = []
        self._tickets = count(1)
        self._leased: set[bytes] = set()
        self._warm: dict[HostQueue, None] = {}

    def open(self, shards: Iterable[int], now: float) -> None:
        for shard in shards:
            self.seen.open([shard])
            for host in self.hosts.with_work(shard):
                host.politeness.resumed(host.clock, now)
                self.queued += host.queued
                self.reconsider(host)

    def push(self, host: Host, entry: Entry, key: bytes, *, known: bool) -> bytes:
        """Queue `entry`, mark its URL `key` as seen, and return its key in the queue."""
        queue = host.queue(entry.lane)
        host.serial += 1
        queue_key = queue.prefix + keys.position(entry.priority, host.serial)
        improves = not queue.size or entry.priority > queue.priority
        queue.push(self.store, queue_key, encode(entry), entry.priority)
        state = State.IN_MEMORY if entry.request == b"" else State.QUEUED
        record = encode(UrlRecord(state, entry.depth, queue_key[_PLACE_STARTS:]))
        if known:
            self.store.put(key, record)
        else:
            self.seen.add(key, record)
        self.queued += 1
        self.hosts.changed.add(host)
        if improves:
            self.reconsider(host)
        return queue_key

    def waiting_entry(self, host: Host, record: UrlRecord) -> Entry | None:
        """The entry of a queued URL, unless it has been handed out."""
        queue_key = keys.QUEUES + host.id + record.place
        if not record.place or queue_key in self._leased:
            return None
        return decode_entry(value) if (value := self.store.get(queue_key)) else None

    def promote(self, host: Host, key: bytes, record: UrlRecord, entry: Entry) -> None:
        """Replace a `waiting_entry` with one whose priority is no worse."""
        host.queues[entry.lane].remove(self.store, keys.QUEUES + host.id + record.place)
        self.queued -= 1
        self.push(host, entry, key, known=True)

    def reconsider(self, host: Host) -> None:
        """Put `host` where it now belongs. Call after any change to its clock or its load."""
        host.ticket = 0
        has_work = self._next_queue(host) is not None
        live = has_work and not host.clock.parked
        self.live_hosts += live - host.live
        host.live = live
        free = not host.booked and host.active < host.politeness.concurrency
        if has_work and free and not host.held:
            host.ticket = next(self._tickets)
            heappush(self._snoozed, (host.clock.next_at, host.ticket, host))

    def next_host(self, now: float) -> Host | None:
        """The ready host with the best priority. Lease from it, or `reconsider` it later."""
        snoozed, ready = self._snoozed, self._ready
        while snoozed and snoozed[0][0] <= now:
            _, ticket, host = heappop(snoozed)
            if ticket == host.ticket:
                best = max(queue.priority for queue in host.queues if queue.size)
                heappush(ready, (-best, ticket, host))
        while ready:
            _, ticket, host = heappop(ready)
            if ticket == host.ticket:
                host.ticket = 0
                return host
        return None

    def next_time(self) -> float | None:
        """When the first snoozed host wakes."""
        snoozed = self._snoozed
        while snoozed and snoozed[0][1] != snoozed[0][2].ticket:
            heappop(snoozed)
        return snoozed[0][0] if snoozed else None

    def peek(self, host: Host) -> Lease:
        """What a host that `next_host` gave would fetch next."""
        queue = self._next_queue(host)
        assert queue is not None
        self._warm.pop(queue, None)
        self._warm[queue] = None
        key, value = queue.peek(self.store, self._leased)
        return Lease(host, key, decode_entry(value))

    def take(self, lease: Lease) -> None:
        """Hand out the entry that `peek` just gave. The caller then reconsiders the host."""
        host, lane = lease.host, lease.entry.lane
        host.queues[lane].pop(self.store, self._leased)
        host.last_lane = lane

    def acknowledge(self, lease: Lease) -> None:
        """Remove a leased entry for good."""
        self.store.put(lease.queue_key, None)
        self._leased.remove(lease.queue_key)
        lease.host.queues[lease.entry.lane].leased -= 1
        self.queued -= 1
        self.hosts.changed.add(lease.host)

    def budget_changed(self, host: Host) -> None:
        if self._pages_per_host is not None:
            self.reconsider(host)

    def close_pages(self) -> None:
        """Serve only media from now on: the page budget is spent."""
        if self._pages_open:
            self._pages_open = False
            for host in self.hosts.loaded.values():
                self.reconsider(host)

    def _next_queue(self, host: Host) -> HostQueue | None:
        queues, limit = host.queues, self._pages_per_host
        pages_open = self._pages_open and (limit is None or host.pages + host.open_pages < limit)
        for step in range(1, len(queues) + 1):
            lane = (host.last_lane + step) % len(queues)
            if queues[lane].size and (pages_open or lane != PAGES):
                return queues[lane]
        return None

    def save(self) -> None:
        """Put in the store what is kept only in memory, ahead of a commit."""
        self.hosts.save()
        for queue in list(islice(self._warm, max(len(self._warm) - _WARM_QUEUES, 0))):
            queue.cool()
            del self._warm[queue]
        for heap in self._snoozed, self._ready:
            if len(heap) > 2 * len(self.hosts.loaded) + 1000:
                heap[:] = [place for place in heap if place[1] == place[2].ticket]
                heapify(heap)
