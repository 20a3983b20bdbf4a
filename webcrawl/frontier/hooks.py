"""The points at which the frontier calls out. features/base.py describes each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, UrlRecord
from webcrawl.frontier.visit import Visit
from webcrawl.outcome import Outcome

#: A ready host's place in the heap: its rank, its ticket and its id.
Place = tuple[int, int, bytes]


class HostGate(Protocol):
    """Can take a ready host out of the heap for a while. It must put each one back."""

    def placed(self, host: Host, *, live: bool) -> None: ...
    def delays(self, host: Host, place: Place, ready: list[Place]) -> bool: ...
    def release(self, ready: list[Place], now: float, live_hosts: int) -> None: ...
    def next_time(self) -> float | None: ...
    def leased(self, host: Host, *, seed: bool) -> None: ...
    def pause(self, shards: set[int]) -> None: ...
    def compact(self, is_valid: Callable[[Place], bool]) -> None: ...


class FrontierHooks:
    def __init__(self) -> None:
        self.refuse: list[Callable[[Host, Entry], Outcome | None]] = []
        self.queued: list[Callable[[Host, Entry], None]] = []
        self.found_again: list[Callable[[Host, bytes, UrlRecord, Entry], None]] = []
        self.new_hints: list[Callable[[bytes, dict[str, Any]], None]] = []
        self.requested: list[Callable[[Entry], None]] = []
        self.forwarded: list[Callable[[Entry], None]] = []
        self.host_gates: list[HostGate] = []
        self.settle: list[Callable[[Visit, UrlRecord, float], UrlRecord]] = []
        self.save: list[Callable[[], None]] = []
        self.shards_changed: list[Callable[[set[int]], None]] = []
