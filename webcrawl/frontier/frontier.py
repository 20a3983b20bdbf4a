"""The frontier, after Mercator (Heydon and Najork, 1999): a queue for each host, a heap of hosts.

- A host with work is in `_snoozed`, by the time of its next turn, until that time comes. It is
  then in `_ready`, by its best priority. A host that is busy or waiting is in neither.
- The heaps hold only ids, so a host that merely waits needs no object in memory.
- A leased entry stays in the store until it is acknowledged, so a crash only returns it.
- Nothing here reads a clock or waits.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush
from itertools import count, islice

from webcrawl.frontier import keys
from webcrawl.frontier.hooks import FrontierHooks, Place
from webcrawl.frontier.hosts import Host, Hosts
from webcrawl.frontier.keys import ID_SHARD, SHARD
from webcrawl.frontier.queue import HostQueue
from webcrawl.frontier.records import (
    BEHIND,
    PAGES,
    Entry,
    State,
    UrlRecord,
    decode_entry,
    decode_url,
    encode,
)
from webcrawl.frontier.seen import SeenSet
from webcrawl.frontier.store import Store
from webcrawl.frontier.visit import Lease
from webcrawl.politeness.delays import Politeness

_WARM_QUEUES = 2048
_NO_PLACE = 0


class Frontier:
    def __init__(
        self,
        store: Store,
        politeness_for: Callable[[str], Politeness],
        max_pages_per_host: int | None = None,
        hooks: FrontierHooks | None = None,
    ) -> None:
        self.store, self.hooks = store, hooks or FrontierHooks()
        self.seen = SeenSet(store)
        self.hosts = Hosts(store, politeness_for)
        self._gates = self.hooks.host_gates
        #: The shards whose hosts are served.
        self.shards: set[int] = set()
        #: By shard: the entries that are not yet acknowledged.
        self.queued_in = [0] * 256
        self._pages_per_host = max_pages_per_host
        self.pages_open = True
        #: None while media is served, and else the hosts whose media has been passed over.
        self._media_paused: set[bytes] | None = None
        #: For each host with work, the number on its one valid place in the heaps.
        self._tickets: dict[bytes, int] = {}
        self._next_ticket = count(1).__next__
        self._snoozed: list[tuple[float, int, bytes, int]] = []
        self._ready: list[Place] = []
        #: For each parked host: the cause, its URLs, and whether it `is_awaited`.
        self._parked: dict[bytes, tuple[str, int, bool]] = {}
        #: By shard: the URLs that are set aside through no fault of their own.
        self.set_aside_untried: Counter[int] = Counter()
        self._leased: set[bytes] = set()
        self._warm: dict[HostQueue, None] = {}

    @property
    def queued(self) -> int:
        return sum(self.queued_in)

    @property
    def live_hosts(self) -> int:
        """Hosts with work that the crawl must wait for."""
        return len(self._tickets) - len(self._parked)

    def parked(self) -> Counter[str]:
        """The URLs of the parked hosts, by cause."""
        counts: Counter[str] = Counter()
        for cause, queued, _ in self._parked.values():
            counts[cause] += queued
        return counts

    def left(self) -> Counter[int]:
        """By shard: the URLs that make the crawl incomplete, should it end now."""
        if not self.pages_open:  # it has reached its budget
            return Counter()
        left = self.set_aside_untried.copy()
        for host_id, (_, queued, is_awaited) in self._parked.items():
            left[host_id[ID_SHARD]] += queued * is_awaited
        return left

    def open(self, shards: Iterable[int], now: float) -> None:
        self.store.forget_cached(shards := set(shards))
        self.shards |= shards
        self.seen.open(shards)
        for shard in shards:
            for host in self.hosts.open(shard, now):
                self.queued_in[shard] += sum(queue.size for queue in host.queues)
                self._place(host)

    def pause(self, shards: set[int]) -> None:
        """Hand out nothing more from these shards. `drop` follows when their visits are over."""
        self.shards -= shards
        for gate in self._gates:
            gate.pause(shards)
        self._tickets = {id: t for id, t in self._tickets.items() if id[ID_SHARD] not in shards}
        self._parked = {id: p for id, p in self._parked.items() if id[ID_SHARD] not in shards}

    def drop(self, shards: set[int]) -> None:
        self.store.forget_cached(shards)
        self.seen.drop(shards)
        self._leased = {key for key in self._leased if key[SHARD] not in shards}
        for shard in shards:
            self.queued_in[shard] = self.set_aside_untried[shard] = 0

    def push(self, host: Host, entry: Entry, key: bytes, *, known: bool) -> bytes:
        """Queue `entry`, mark its URL `key` as seen, and return its key in the queue."""
        queue = host.queue(entry.lane)
        host.serial += 1
        priority = entry.priority
        if entry.failures:
            priority -= BEHIND * min(entry.failures, 1000)
        queue_key = queue.prefix + keys.position(priority, host.serial)
        improves = not queue.size or priority > queue.priority
        queue.push(self.store, queue_key, encode(entry), priority)
        state = State.IN_MEMORY if entry.request == b"" else State.QUEUED
        record = encode(UrlRecord(state, entry.depth, queue_key[keys.AFTER_HOST]))
        if known:
            self.store.put(key, record)
        else:
            self.seen.add(key, record)
        self.queued_in[key[SHARD]] += 1
        self.hosts.changed(host)
        if improves or host.clock.parked:
            self._place(host)
        return queue_key

    def record(self, key: bytes) -> UrlRecord | None:
        return decode_url(saved) if (saved := self.seen.get(key)) else None

    def waiting_entry(self, host: Host, record: UrlRecord) -> Entry | None:
        """The entry of a queued URL, unless it has been handed out."""
        queue_key = keys.QUEUES + host.id + record.place
        if not record.place or queue_key in self._leased:
            return None
        return decode_entry(value) if (value := self.store.get(queue_key)) else None

    def promote(self, host: Host, key: bytes, record: UrlRecord, entry: Entry) -> None:
        """Replace a `waiting_entry` with one whose priority is no worse."""
        host.queues[entry.lane].remove(self.store, keys.QUEUES + host.id + record.place)
        self.queued_in[key[SHARD]] -= 1
        self.push(host, entry, key, known=True)

    def reconsider(self, host: Host, *, first: bool = False) -> None:
        """Put `host` where it now belongs. Call after any change to its clock or its load.

        Hosts of equal priority take turns, but one that is `first` goes ahead of them.
        """
        if self.hosts.loaded.get(host.id) is host:
            self._place(host, first=first)

    def _place(self, host: Host, *, first: bool = False) -> None:
        host_id, clock = host.id, host.clock
        self._parked.pop(host_id, None)
        has_work = host.shard in self.shards and self._next_queue(host) is not None
        for gate in self._gates:
            gate.placed(host, live=has_work and not clock.parked)
        if not has_work:
            self._tickets.pop(host_id, None)
            return
        if clock.parked:
            queued = sum(queue.size for queue in host.queues)
            self._parked[host_id] = clock.parked, queued, host.is_awaited
        if host.booked or host.waiting or host.active >= host.politeness.concurrency:
            self._tickets[host_id] = _NO_PLACE
            return
        ticket = self._tickets[host_id] = -self._next_ticket() if first else self._next_ticket()
        heappush(self._snoozed, (clock.next_at, ticket, host_id, -host.best_priority))

    def next_host(self, now: float) -> Host | None:
        """The ready host with the best priority. Lease from it, or `reconsider` it later."""
        snoozed, ready, tickets = self._snoozed, self._ready, self._tickets
        while snoozed and snoozed[0][0] <= now:
            _, ticket, host_id, rank = heappop(snoozed)
            if ticket == tickets.get(host_id):
                heappush(ready, (rank, ticket, host_id))
        for gate in self._gates:
            gate.release(ready, now, self.live_hosts)
        while ready:
            _, ticket, host_id = place = heappop(ready)
            if ticket == tickets.get(host_id):
                host = self.hosts.get(host_id)
                assert host is not None
                if (queue := self._next_queue(host)) is None:
                    self._place(host)
                    continue
                for gate in self._gates if queue is host.queues[PAGES] else ():
                    if gate.delays(host, place, ready):
                        break
                else:
                    tickets[host_id] = _NO_PLACE
                    return host
        return None

    def next_time(self) -> float | None:
        """When the first snoozed host wakes."""
        snoozed = self._snoozed
        while snoozed and snoozed[0][1] != self._tickets.get(snoozed[0][2]):
            heappop(snoozed)
        times = [at for gate in self._gates if (at := gate.next_time())]
        return min([*times, snoozed[0][0]] if snoozed else times, default=None)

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
        for gate in self._gates if lane == PAGES else ():
            gate.leased(host, seed=not lease.entry.depth)

    def acknowledge(self, lease: Lease) -> None:
        """Remove a leased entry for good."""
        self.store.put(lease.queue_key, None)
        self._leased.remove(lease.queue_key)
        lease.host.queues[lease.entry.lane].leased -= 1
        self.queued_in[lease.queue_key[SHARD]] -= 1
        self.hosts.changed(lease.host)

    def budget_changed(self, host: Host) -> None:
        if self._pages_per_host is not None:
            self.reconsider(host)

    def close_pages(self) -> None:
        """Serve only media from now on: the page budget is spent."""
        if self.pages_open:
            self.pages_open = False
            for host_id in list(self._tickets):
                self._place(self.hosts.peek(host_id))

    def pause_media(self) -> None:
        """Serve only pages until `resume_media`. The caller keeps the crawl from ending."""
        if self._media_paused is None:
            self._media_paused = set()

    def resume_media(self) -> None:
        passed_over, self._media_paused = self._media_paused, None
        for host_id in passed_over or ():
            if host_id[ID_SHARD] in self.shards:
                self._place(self.hosts.peek(host_id))

    def _next_queue(self, host: Host) -> HostQueue | None:
        queues, limit = host.queues, self._pages_per_host
        pages_open = self.pages_open and (limit is None or host.pages + host.open_pages < limit)
        for step in range(1, len(queues) + 1):
            lane = (host.last_lane + step) % len(queues)
            if queues[lane].size and (pages_open or lane != PAGES):
                if lane == PAGES or self._media_paused is None:
                    return queues[lane]
                self._media_paused.add(host.id)
        return None

    def compact(self) -> None:
        """Give back the memory of idle queues, and of places that are no longer valid."""
        for queue in list(islice(self._warm, max(len(self._warm) - _WARM_QUEUES, 0))):
            queue.cool()
            del self._warm[queue]
        tickets = self._tickets
        for gate in self._gates:
            gate.compact(lambda place: place[1] == tickets.get(place[2]))
        if len(self._snoozed) + len(self._ready) > 1.5 * len(tickets) + 1000:
            self._snoozed = [p for p in self._snoozed if p[1] == tickets.get(p[2])]
            self._ready = [p for p in self._ready if p[1] == tickets.get(p[2])]
            heapify(self._snoozed)
            heapify(self._ready)
