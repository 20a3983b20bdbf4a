"""Turns on the hosts' clocks. Every request takes one, whether it was scheduled or not."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from webcrawl import clock
from webcrawl.components.failures import OutcomeError
from webcrawl.exchange import Exchange
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.outcome import Group, Outcome
from webcrawl.politeness.delays import retry_after


@dataclass(slots=True)
class Booking:
    """A request's claim on its host and its address, from being chosen to being answered."""

    host: Host
    address: str
    waiting: bool = True


class Throttle:
    """No request leaves before its host's time, or beyond the limits of its host and address."""

    def __init__(self, frontier: Frontier, per_address: int) -> None:
        self._frontier, self._per_address = frontier, per_address
        self._booked: Counter[str] = Counter()
        self._on_wire: Counter[str] = Counter()
        #: Hosts that are ready, but share an address that is at its limit.
        self._waiting: defaultdict[str, deque[Host]] = defaultdict(deque)
        self._locks: dict[Host, asyncio.Lock] = {}
        self._sleepers: defaultdict[Host | str, list[asyncio.Future[None]]] = defaultdict(list)

    def must_wait(self, host: Host) -> bool:
        """If its address is at its limit, the host waits here, where it uses no download slot."""
        if host.address and 0 < self._per_address <= self._booked.get(host.address, 0):
            host.waiting = True
            self._waiting[host.address].append(host)
        return host.waiting

    def release_waiting(self) -> None:
        """Catch the addresses whose released hosts turned out to have nothing to send."""
        for address in list(self._waiting):
            self._release(address)

    def _release(self, address: str) -> None:
        hosts = self._waiting[address]
        for _ in range(min(len(hosts), self._per_address - self._booked[address])):
            host = hosts.popleft()
            host.waiting = False
            self._frontier.reconsider(host)
        if not hosts:
            del self._waiting[address]

    def book(self, host: Host) -> Booking:
        booking = Booking(host, host.address or "")
        host.booked += 1
        self._booked[booking.address] += 1
        self._frontier.reconsider(host)
        return booking

    def close(self, booking: Booking) -> None:
        host, address = booking.host, booking.address
        host.booked -= booking.waiting
        _decrement(self._booked, address)
        self._frontier.reconsider(host)
        if address in self._waiting:
            self._release(address)

    async def take_turn(self, booking: Booking, address: str) -> None:
        """Wait until the request may leave. `end_turn` must follow."""
        host = booking.host
        if not booking.waiting:  # a second attempt
            booking.waiting = True
            host.booked += 1
        if host in self._locks or self._obstacle(host, address) or host.clock.next_at > clock.now():
            await self._wait(host, address)
        booking.waiting = False
        host.booked -= 1
        host.active += 1
        self._on_wire[address] += 1
        host.politeness.started(host.clock, clock.now())
        if host.active < host.politeness.concurrency:
            self._frontier.reconsider(host)

    @asynccontextmanager
    async def turn_for_another(self, host: Host) -> AsyncIterator[Outcome | None]:
        """Keep a turn open while another worker sends a request, or give the reason for none."""
        booking = self.book(host)
        try:
            await self.take_turn(booking, "")
        except OutcomeError as refusal:
            yield refusal.outcome
        else:
            try:
                yield None
            finally:
                host.politeness.started(host.clock, clock.now())  # it may have left only just now
                self.end_turn(host, "")
        finally:
            self.close(booking)

    def _obstacle(self, host: Host, address: str) -> Host | str | None:
        if host.active >= host.politeness.concurrency:
            return host
        if address and 0 < self._per_address <= self._on_wire.get(address, 0):
            return address
        return None

    async def _wait(self, host: Host, address: str) -> None:
        try:
            async with self._locks.setdefault(host, asyncio.Lock()):
                while True:
                    if obstacle := self._obstacle(host, address):
                        freed = asyncio.get_running_loop().create_future()
                        self._sleepers[obstacle].append(freed)
                        await freed
                    elif (pause := host.clock.next_at - clock.now()) <= 0:
                        return
                    elif host.clock.parked:
                        raise OutcomeError(Group.PARKED.because(host.clock.parked))
                    else:
                        await asyncio.sleep(pause)
        finally:
            if host.booked == 1:
                self._locks.pop(host, None)

    def end_turn(self, host: Host, address: str) -> None:
        host.active -= 1
        _decrement(self._on_wire, address)
        self._frontier.hosts.changed(host)
        if self._sleepers:
            for freed in (*self._sleepers.pop(host, ()), *self._sleepers.pop(address, ())):
                if not freed.done():
                    freed.set_result(None)


def _decrement(counts: Counter[str], key: str) -> None:
    if counts[key] == 1:
        counts.pop(key)
    else:
        counts[key] -= 1


def note_answer(host: Host, exchange: Exchange) -> None:
    politeness, status = host.politeness, exchange.status
    politeness.answered(
        host.clock, clock.from_monotonic(exchange.sent_at), exchange.latency, status
    )
    if status >= 300:
        now = clock.now()
        if wait := retry_after(exchange.header(b"retry-after"), exchange.header(b"date"), now):
            politeness.asked_to_wait(host.clock, now, wait)
    elif exchange.truncated == "time":
        politeness.back_off(host.clock, clock.now(), 1)
