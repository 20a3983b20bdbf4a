"""One lane of one host: a priority queue in the store, with its first entries in memory."""

from __future__ import annotations

from bisect import insort
from collections.abc import Container

from msgspec import Struct

from webcrawl.frontier import keys
from webcrawl.frontier.store import Store

_FIRST_READ = 4
_LONGEST_HEAD = 256


class HostQueue(Struct, gc=False, eq=False):
    """`head` always holds the best `len(head)` entries that are not leased, in order."""

    prefix: bytes
    #: No waiting entry sorts before this key, so reads skip the deleted ones.
    floor: bytes
    #: Entries that wait, and entries that are handed out but not acknowledged.
    size: int = 0
    leased: int = 0
    #: The best priority that waits.
    priority: int = 0
    head: list[tuple[bytes, bytes]] = []
    read_size: int = _FIRST_READ

    def push(self, store: Store, key: bytes, value: bytes, priority: int) -> None:
        store.put_listed(self.prefix, key, value)
        if not self.size or priority > self.priority:
            self.priority = priority
        if key < self.floor:
            self.floor = key
        if (head := self.head) and (key < head[-1][0] or len(head) == self.size):
            insort(head, (key, value))
            del head[_LONGEST_HEAD:]
        self.size += 1

    def peek(self, store: Store, leased: Container[bytes]) -> tuple[bytes, bytes]:
        if not self.head:
            found = store.first(self.prefix, self.read_size + self.leased, self.floor)
            self.head = [pair for pair in found if pair[0] not in leased]
            self.read_size = min(4 * self.read_size, _LONGEST_HEAD)
        return self.head[0]

    def pop(self, store: Store, leased: set[bytes]) -> None:
        """Lease the entry that `peek` gave."""
        self.floor = self.head.pop(0)[0]
        leased.add(self.floor)
        self.size -= 1
        self.leased += 1
        if self.size:
            self.priority = keys.priority_at(self.peek(store, leased)[0])

    def remove(self, store: Store, key: bytes) -> None:
        """Take out a waiting entry, which is about to be pushed again with a better priority."""
        store.put(key, None)
        self.size -= 1
        if self.head and key <= self.head[-1][0]:
            self.head = [pair for pair in self.head if pair[0] != key]

    def cool(self) -> None:
        """Give back the memory of a host that has not been served lately."""
        self.head = []
        self.read_size = _FIRST_READ
