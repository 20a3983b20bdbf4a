"""What is known about each host: in the store always, and in memory while it is in use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from msgspec import Struct, field, msgpack
from msgspec.structs import astuple

from webcrawl.frontier import keys
from webcrawl.frontier.queue import HostQueue
from webcrawl.frontier.records import BEHIND, Entry
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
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


class HostRecord(Struct, array_like=True, omit_defaults=True, gc=False, eq=False):
    name: str
    #: When its shard was opened in the run that saved it.
    saved_at: float
    clock: HostClock
    #: Numbers the entries in order of arrival.
    serial: int
    #: The size and the best priority of each lane.
    lanes: list[tuple[int, int]]
    pages: int = 0
    #: Named by a seed, and so allowed to be at a private address.
    seeded: bool = False
    #: What `scope=prefix` allows here.
    prefixes: tuple[str, ...] = ()
    #: The origin whose robots.txt set the Crawl-delay, and so the one that can lift it.
    delay_origin: str = ""
    #: Whether it is counted among its domain's hosts.
    counted: bool = False
    traffic: Traffic = field(default_factory=Traffic)
    #: As `Politeness.explain` gave it, since readers of the folder do not know the settings.
    delay: tuple[float, str] = (0.0, "")
    health: Health = field(default_factory=Health)


decode_host = msgpack.Decoder(HostRecord).decode


class Host(HostRecord, kw_only=True):
    """A host's record, with what lasts only while it is in memory."""

    id: bytes
    shard: int
    politeness: Politeness
    queues: tuple[HostQueue, ...] = ()
    #: None until looked up, and empty if the lookup failed.
    address: str | None = None
    #: Requests waiting for their turn, requests on the wire, and pages not yet counted.
    booked: int = 0
    active: int = 0
    open_pages: int = 0
    #: For a lookup, its robots.txt, a probe or a free address.
    waiting: bool = False
    last_lane: int = 0

    def key_of(self, entry: Entry) -> bytes:
        return keys.url_key(self.id, entry.url, entry.fingerprint)

    def queue(self, lane: int) -> HostQueue:
        while len(self.queues) <= lane:
            prefix = keys.QUEUES + self.id + bytes((len(self.queues),))
            self.queues += (HostQueue(prefix, prefix),)
        return self.queues[lane]

    @property
    def best_priority(self) -> int:
        """A URL that has failed goes behind its own host's others, but not behind other hosts."""
        best = max([queue.priority for queue in self.queues if queue.size])
        return best if best > -BEHIND // 2 else (best + BEHIND // 2) % BEHIND - BEHIND // 2

    @property
    def is_awaited(self) -> bool:
        """Whether the crawl is incomplete without it: it has worked, or had no chance to."""
        return bool(self.pages or self.health.good or self.health.down_since)


class Hosts(Table[Host]):
    """A `Host` is good until the next commit, or for as long as it has requests or is waiting."""

    def __init__(self, store: Store, politeness_for: Callable[[str], Politeness]) -> None:
        super().__init__(store, HostRecord, keys.HOSTS, limit=HOSTS_IN_MEMORY, weigh=None)
        self._politeness_for = politeness_for
        #: The shards that this worker owns, and since when.
        self._opened_at: dict[int, float] = {}

    def __getitem__(self, name: str) -> Host:
        host_id = keys.host_id(name)
        if (host := self.get(host_id)) is None:
            opened_at = self._opened_at.get(host_id[keys.ID_SHARD], 0.0)
            new = HostRecord(name, opened_at, HostClock(), 0, [])
            host = self.loaded.add(host_id, self._restore(host_id, new))
        return host

    def changed(self, host: Host) -> None:
        if self.loaded.get(host.id) is host:  # or its shard has moved since it was loaded
            self._changed.add(host.id)

    def peek(self, host_id: bytes) -> Host:
        """A known host, without keeping it in memory."""
        host = self.loaded.get(host_id) or self._read(host_id)
        assert host is not None
        return host

    def open(self, shard: int, now: float) -> Iterator[Host]:
        """Take over a shard, and peek at each of its hosts."""
        self._opened_at[shard] = now
        for key, value in self._store.scan(keys.shard_prefix(keys.HOSTS, shard)):
            yield self._restore(key[keys.HOST], decode_host(value))

    def forget(self, shards: Collection[int]) -> None:
        super().forget(shards)
        self._opened_at = {s: at for s, at in self._opened_at.items() if s not in shards}

    def _read(self, key: bytes) -> Host | None:
        record = super()._read(key)
        return record and self._restore(key, record)

    def _restore(self, host_id: bytes, record: HostRecord) -> Host:
        shard, politeness = host_id[keys.ID_SHARD], self._politeness_for(record.name)
        host = Host(*astuple(record), id=host_id, shard=shard, politeness=politeness)
        for lane, (size, priority) in enumerate(record.lanes):
            queue = host.queue(lane)
            queue.size, queue.priority = size, priority
        if record.saved_at != (opened_at := self._opened_at.get(shard, 0.0)):
            politeness.resumed(host.clock, opened_at)
            host.health.resumed()
        return host

    def _write(self, key: bytes, value: Host) -> None:
        if (opened_at := self._opened_at.get(value.shard)) is not None:  # or another worker has it
            value.saved_at, value.delay = opened_at, value.politeness.explain(value.clock)
            value.lanes = [(queue.size + queue.leased, queue.priority) for queue in value.queues]
            super()._write(key, HostRecord(*astuple(value)[: len(HostRecord.__struct_fields__)]))

    def _is_in_use(self, value: Host) -> bool:
        is_busy = value.booked or value.active or value.waiting
        return bool(is_busy) or any(queue.leased for queue in value.queues)
