"""Keeps each domain's `Share`, and delays the hosts of domains that have outrun theirs.

A share follows the number of other domains that link to it. The idea is IRLbot's (Lee, Leonard,
Wang and Loguinov, 2008): pages and subdomains cost a spammer nothing, but domains cost money.

A delayed host keeps its place and loses no URL. It comes back at its domain's next turn, or when no
other host has work. Turns are counted in fetches, so they follow the crawl's own rate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from math import log2

from msgspec import Struct

from webcrawl.features.ordering.importance import count_domains
from webcrawl.frontier import keys
from webcrawl.frontier.hooks import Place
from webcrawl.frontier.hosts import Host, Hosts
from webcrawl.frontier.records import DOUBLING
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
from webcrawl.lru import MB, memoized
from webcrawl.shards import shard_of
from webcrawl.urls import registered_domain

_DOMAINS_IN_MEMORY = 50_000
#: How long the links of a page in flight are waited for, and news from the other workers.
_QUIET_HERE, _QUIET_ELSEWHERE = 1.0, 3.0


#: For each unit of `support`: the fetches and the hosts that a domain has before it is slowed.
_FREE_FETCHES, _FREE_HOSTS = 50, 2
#: A slowed domain with one unit of support gets one fetch for so many that go to others.
_GAP = 200
_SEED_SUPPORT = 100
#: Doublings of importance that it takes to make up for a doubling of the excess fetches.
_STEEPNESS = 4


class Share(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one domain has used, and the `support` that it has from linking domains and seeds."""

    fetches: int = 0
    hosts: int = 0
    #: A sketch of the linking domains, which `count_domains` reads.
    domain_bits: int = 0
    seeded: bool = False

    @property
    def support(self) -> float:
        return 1 + count_domains(self.domain_bits) + _SEED_SUPPORT * self.seeded

    def penalty(self) -> int:
        """What its hosts lose in priority when they compete with others for a free slot."""
        if self.fetches <= _FREE_FETCHES:
            return 0
        excess = self.fetches / _FREE_FETCHES / self.support
        return DOUBLING * max(int(_STEEPNESS * log2(excess)), 0)

    def gap(self) -> float:
        """How many fetches go to others between two of its own, even if slots are free.

        Politeness already bounds a domain of few hosts, so to pace it would only idle the crawl.
        """
        if self.seeded or self.hosts <= _FREE_HOSTS:
            return 0.0
        support = self.support
        is_over = self.hosts > _FREE_HOSTS * support and self.fetches > _FREE_FETCHES * support
        return _GAP / support if is_over else 0.0


@memoized(8 * MB)
def _key(host_name: str) -> bytes:
    return keys.domain_id(shard_of(host_name), registered_domain(host_name))


@dataclass(slots=True)
class _Line:
    """The ready hosts of a paced domain."""

    shard: int
    gap: float
    turn: float = 0.0
    places: list[Place] = field(default_factory=list)


class Shares:
    """A `HostGate`. A domain is paced if it has more hosts and fetches than its share allows."""

    def __init__(self, store: Store, hosts: Hosts) -> None:
        self._hosts = hosts
        self._table = Table[Share](store, Share, keys.SHARES, limit=_DOMAINS_IN_MEMORY, weigh=None)
        self._lines: dict[str, _Line] = {}
        #: A heap of the domains that have hosts in line, by their next turn.
        self._turns: list[tuple[float, str]] = []
        #: The hosts with work that belong to paced domains.
        self._paced: set[bytes] = set()
        #: The clock of the turns: fetches that went to domains that are not paced.
        self._others = 0
        self._now = self._busy_until = 0.0
        self._unopposed = False

    def _change(self, host: Host) -> Share:
        key = _key(host.name)
        return self._table.put(key, self._table.get(key) or Share())

    def add_linking_domains(self, host: Host, domain_bits: int) -> None:
        self._change(host).domain_bits |= domain_bits

    def placed(self, host: Host, *, live: bool) -> None:
        if self._lines or self._paced:
            paced = live and registered_domain(host.name) in self._lines
            (self._paced.add if paced else self._paced.discard)(host.id)

    def note_fetches_elsewhere(self, fetches: int, now: float) -> None:
        if fetches > 0:
            self._others += fetches
            self._busy_until = now + _QUIET_ELSEWHERE

    def delays(self, host: Host, place: Place, ready: list[Place]) -> bool:
        """Whether the first of the heap `ready` must go further back in it, or wait in line."""
        share, domain = self._table.get(_key(host.name)) or Share(), registered_domain(host.name)
        if host.prefixes and not share.seeded:
            share = self._change(host)
            share.seeded = True
        if ready and (penalty := share.penalty()):
            rank = penalty - host.best_priority
            if rank > ready[0][0]:
                heappush(ready, (rank, *place[1:]))
                return True
        line = self._lines.get(domain)
        if gap := share.gap():
            line = line or self._lines.setdefault(domain, _Line(host.shard, gap))
            line.gap = gap
            self._paced.add(host.id)
            if line.turn > self._others and not self._unopposed:
                if not line.places:
                    heappush(self._turns, (line.turn, domain))
                heappush(line.places, place)
                return True
        elif line:
            line.gap = 0.0
            self._paced.discard(host.id)
            if not line.places:
                del self._lines[domain]
        if not host.counted:  # its look-up and robots.txt, which for a farm are half of the cost
            host.counted = True
            self._hosts.changed(host)
            self._change(host).hosts += 1
            self.leased(host)
        return False

    def leased(self, host: Host, *, seed: bool = False) -> None:
        share = self._change(host)
        share.fetches += 1
        share.seeded |= seed
        line = self._lines.get(registered_domain(host.name)) if self._lines else None
        if line and line.gap:
            line.turn = self._others + line.gap
        else:
            self._others += 1
            self._busy_until = max(self._busy_until, self._now + _QUIET_HERE)

    def release(self, ready: list[Place], now: float, live_hosts: int) -> None:
        """Move the hosts whose turn has come to the heap `ready`."""
        self._now, turns = now, self._turns
        self._unopposed = live_hosts <= len(self._paced) and now >= self._busy_until
        while turns and (self._unopposed or turns[0][0] <= self._others):
            domain = heappop(turns)[1]
            if (line := self._lines.get(domain)) is None:
                continue
            # Two, as the first may have nothing to send. Whichever is too early comes back.
            for _ in range(2 if line.gap and not self._unopposed else len(line.places)):
                if line.places:
                    heappush(ready, heappop(line.places))
            if line.places:
                heappush(turns, (self._others + line.gap, domain))

    def next_time(self) -> float | None:
        """When to look again whether the hosts in line have anyone left to wait for."""
        return self._busy_until if self._turns and self._busy_until > self._now else None

    def pause(self, shards: set[int]) -> None:
        self._lines = {d: line for d, line in self._lines.items() if line.shard not in shards}
        self._paced = {host_id for host_id in self._paced if host_id[keys.ID_SHARD] not in shards}

    def compact(self, is_valid: Callable[[Place], bool]) -> None:
        if sum(len(line.places) for line in self._lines.values()) > 1.5 * len(self._paced) + 100:
            for line in self._lines.values():
                line.places = list(filter(is_valid, line.places))
                heapify(line.places)
            self._turns = sorted((ln.turn, d) for d, ln in self._lines.items() if ln.places)
