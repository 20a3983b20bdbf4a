"""What is known about each host: in the store always, and in memory while it is in use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct, field, msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.queue import HostQueue
from webcrawl.frontier.records import BEHIND, encode
from webcrawl.frontier.store import Store
from webcrawl.politeness.delays import HostClock, Politeness
from webcrawl.politeness.health import Health

HOSTS_IN_MEMORY = 50_000


class Traffic(Struct, array_like=True, gc=False):
    """How a host has been answering. It is kept to be shown."""

    requests: int = 0
    #: Visits that ended in failure.
    failures: int = 0
    #: A moving average.
    latency: float = 0.0
    #: The status of the last response, or why there was none.
    last: int | str = 0
    #: Why its robots.txt could not be had, the last time that one was asked for.
    unreachable: str = ""


class HostRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    name: str
    saved_at: float
    clock: HostClock
    serial: int
    #: The size and the best priority of each lane.
    lanes: list[tuple[int, int]]
    pages: int = 0
    seeded: bool = False
    prefixes: tuple[str, ...] = ()
    delay_origin: str = ""
    counted: bool = False
    traffic: Traffic = field(default_factory=Traffic)
    #: As `Politeness.explain` gave it, since readers of the folder do not know the settings.
    delay: tuple[float, str] = (0.0, "")
    health: Health = field(default_factory=Health)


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
    #: Whether its domain's `Share` has counted it among its hosts.
    counted: bool = False
    traffic: Traffic = field(default_factory=Traffic)
    health: Health = field(default_factory=Health)

    # The rest lasts only while it is in memory.
    #: None until looked up, and empty if the lookup failed.
    address: str | None = None
    #: Requests waiting for their turn, requests on the wire, and pages not yet counted.
    booked: int = 0
    active: int = 0
    open_pages: int = 0
    #: Out of the running until something it needs, such as its robots.txt, is there.
    held: bool = False
    last_lane: int = 0

    def queue(self, lane: int) -> HostQueue:
        while len(self.queues) <= lane:
            prefix = keys.QUEUES + self.id + bytes((len(self.queues),))
            self.queues += (HostQueue(prefix, prefix),)
        return self.queues[lane]

    @property
    def queued(self) -> int:
        return sum(queue.size + queue.leased for queue in self.queues)

    @property
    def best_priority(self) -> int:
        """A URL that has failed goes behind its own host's others, but not behind other hosts."""
        best = max([queue.priority for queue in self.queues if queue.size])
        return best if best > -BEHIND // 2 else (best + BEHIND // 2) % BEHIND - BEHIND // 2

    @property
    def is_awaited(self) -> bool:
        """Whether the crawl is incomplete without it: it has worked, or had no chance to."""
        return bool(self.pages or self.health.good or self.health.down_since)

    @property
    def in_use(self) -> bool:
        return bool(self.booked or self.active or self.held or any(q.leased for q in self.queues))


class Hosts:
    """A `Host` is good until the next commit, or for as long as it is `in_use`."""

    def __init__(self, store: Store, politeness_for: Callable[[str], Politeness]) -> None:
        self._store = store
        self._politeness_for = politeness_for
        self._by_name: dict[str, Host] = {}
        #: By id, the least recently changed first.
        self.loaded: dict[bytes, Host] = {}
        #: Hosts whose record has to be written at the next commit.
        self.changed: set[Host] = set()
        #: The shards that this worker owns, and since when.
        self.opened_at: dict[int, float] = {}

    def __getitem__(self, name: str) -> Host:
        if (host := self._by_name.get(name)) is not None:
            return host
        host_id = keys.host_id(name)
        if saved := self._store.get(keys.HOSTS + host_id):
            return self._keep(self._restore(host_id, saved))
        return self._keep(Host(name, host_id, self._politeness_for(name), HostClock()))

    def by_id(self, host_id: bytes) -> Host:
        return self.loaded.get(host_id) or self._keep(self.glance(host_id))

    def glance(self, host_id: bytes) -> Host:
        """A known host, without keeping it in memory."""
        if (host := self.loaded.get(host_id)) is not None:
            return host
        saved = self._store.get(keys.HOSTS + host_id)
        assert saved is not None
        return self._restore(host_id, saved)

    def open(self, shard: int, now: float) -> Iterator[Host]:
        """Take over a shard, and glance at each of its hosts."""
        self.opened_at[shard] = now
        for key, value in self._store.scan(keys.shard_prefix(keys.HOSTS, shard)):
            yield self._restore(key[1:], value)

    def forget(self, shards: set[int]) -> None:
        for host in [host for host in self.loaded.values() if host.id[0] in shards]:
            self._unload(host)
        for shard in shards:
            self.opened_at.pop(shard, None)

    def _keep(self, host: Host) -> Host:
        self._by_name[host.name] = self.loaded[host.id] = host
        return host

    def _unload(self, host: Host) -> None:
        del self._by_name[host.name], self.loaded[host.id]

    def _restore(self, host_id: bytes, saved: bytes) -> Host:
        record = decode_host(saved)
        host = Host(record.name, host_id, self._politeness_for(record.name), record.clock)
        host.serial, host.pages, host.seeded = record.serial, record.pages, record.seeded
        host.prefixes, host.delay_origin = record.prefixes, record.delay_origin
        host.counted, host.traffic, host.health = record.counted, record.traffic, record.health
        for lane, (size, priority) in enumerate(record.lanes):
            queue = host.queue(lane)
            queue.size, queue.priority = size, priority
        if record.saved_at != (opened_at := self.opened_at.get(host_id[0], 0.0)):
            host.politeness.resumed(host.clock, opened_at)
            host.health.resumed()
        return host

    def save(self) -> None:
        """Put the changed hosts in the store, and unload those that have been quiet longest."""
        loaded, put = self.loaded, self._store.put
        for host in self.changed:
            opened_at = self.opened_at.get(host.id[0])
            if opened_at is None or loaded.get(host.id) is not host:  # it is another worker's
                continue
            loaded[host.id] = loaded.pop(host.id)
            record = HostRecord(
                host.name,
                opened_at,
                host.clock,
                host.serial,
                [(queue.size + queue.leased, queue.priority) for queue in host.queues],
                host.pages,
                host.seeded,
                host.prefixes,
                host.delay_origin,
                host.counted,
                host.traffic,
                host.politeness.explain(host.clock),
                host.health,
            )
            put(keys.HOSTS + host.id, encode(record))
        self.changed.clear()
        for host in list(islice(loaded.values(), max(len(loaded) - HOSTS_IN_MEMORY, 0))):
            if not host.in_use:
                self._unload(host)
