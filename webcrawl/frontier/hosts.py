"""What is known about each host: in memory while it has work, and in the store always."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct, msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.queue import HostQueue
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store
from webcrawl.policies.politeness import HostClock, Politeness

_IDLE_HOSTS_KEPT = 20_000


class HostRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    name: str
    clock: HostClock
    serial: int
    #: The size and the best priority of each lane.
    lanes: list[tuple[int, int]]
    pages: int = 0
    seeded: bool = False
    prefixes: tuple[str, ...] = ()
    delay_origin: str = ""


decode_host = msgpack.Decoder(HostRecord).decode


class Host(Struct, gc=False, eq=False):
    name: str
    id: bytes
    politeness: Politeness
    clock: HostClock
    queues: tuple[HostQueue, ...] = ()
    #: Numbers the entries in order of arrival.
    serial: int = 0
    pages: int = 0
    #: Named by a seed, and so allowed to be at a private address.
    seeded: bool = False
    #: What `scope=prefix` allows here.
    prefixes: tuple[str, ...] = ()
    #: The origin whose robots.txt set the Crawl-delay, and so the one that can lift it.
    delay_origin: str = ""

    # The rest lasts for one run.
    #: None until looked up, and empty if the lookup failed.
    address: str | None = None
    #: Requests waiting for their turn, requests on the wire, and pages not yet counted.
    booked: int = 0
    active: int = 0
    open_pages: int = 0
    #: Out of the running until something it needs, such as its robots.txt, is there.
    held: bool = False
    #: Has work that the crawl must wait for.
    live: bool = False
    #: Matches its one valid place in the frontier's heaps; 0 if it has none.
    ticket: int = 0
    last_lane: int = 0

    def queue(self, lane: int) -> HostQueue:
        while len(self.queues) <= lane:
            self.queues += (HostQueue(keys.QUEUES + self.id + bytes((len(self.queues),))),)
        return self.queues[lane]

    @property
    def queued(self) -> int:
        return sum(queue.size + queue.leased for queue in self.queues)

    @property
    def idle(self) -> bool:
        return not (self.queued or self.booked or self.active or self.held)


class Hosts:
    def __init__(self, store: Store, politeness_for: Callable[[str], Politeness]) -> None:
        self._store = store
        self._politeness_for = politeness_for
        self.loaded: dict[str, Host] = {}
        #: Hosts whose record has to be written at the next commit.
        self.changed: set[Host] = set()
        self._idle: dict[str, None] = {}

    def __getitem__(self, name: str) -> Host:
        if (host := self.loaded.get(name)) is not None:
            return host
        host_id = keys.host_id(name)
        self._idle[name] = None
        if saved := self._store.get(keys.HOSTS + host_id):
            return self._restore(host_id, decode_host(saved))
        host = self.loaded[name] = Host(name, host_id, self._politeness_for(name), HostClock())
        return host

    def with_work(self, shard: int) -> Iterator[Host]:
        for key, value in self._store.scan(keys.shard_prefix(keys.HOSTS, shard)):
            record = decode_host(value)
            if any(size for size, _ in record.lanes):
                yield self._restore(key[1:], record)

    def _restore(self, host_id: bytes, record: HostRecord) -> Host:
        name = record.name
        host = self.loaded[name] = Host(name, host_id, self._politeness_for(name), record.clock)
        host.serial, host.pages = record.serial, record.pages
        host.seeded, host.prefixes = record.seeded, record.prefixes
        host.delay_origin = record.delay_origin
        for lane, (size, priority) in enumerate(record.lanes):
            queue = host.queue(lane)
            queue.size, queue.priority = size, priority
        return host

    def save(self) -> None:
        """Put the changed hosts in the store, and forget those that have long been idle."""
        for host in self.changed:
            lanes = [(queue.size + queue.leased, queue.priority) for queue in host.queues]
            record = HostRecord(
                host.name,
                host.clock,
                host.serial,
                lanes,
                host.pages,
                host.seeded,
                host.prefixes,
                host.delay_origin,
            )
            self._store.put(keys.HOSTS + host.id, encode(record))
            self._idle.pop(host.name, None)
            if not host.live:
                self._idle[host.name] = None
        self.changed.clear()
        for name in list(islice(self._idle, max(len(self._idle) - _IDLE_HOSTS_KEPT, 0))):
            del self._idle[name]
            if name in self.loaded and self.loaded[name].idle:
                del self.loaded[name]
