"""Dicts of bounded size, for caches."""

from collections.abc import Callable
from itertools import islice
from sys import getsizeof
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")

MB = 2**20
#: About what Python spends on an entry, besides the text in it.
_ENTRY_BYTES = 160


class LruDict(dict[_K, _V]):
    """Forgets what has gone longest without `keep` or `recall`. Plain access changes no order.

    `limit` is in bytes if there is a `weigh` to give an entry's bytes, and else in entries. A
    value that has grown is counted anew when it is kept again. The newest entry always stays.
    """

    def __init__(self, limit: int, weigh: Callable[[_K, _V], int] | None = None) -> None:
        super().__init__()
        self._limit, self._weigh = limit, weigh
        #: Includes what has been replaced or deleted since the last trim.
        self._used = 0

    def recall(self, key: _K) -> _V | None:
        if key not in self:
            return None
        value = self[key] = self.pop(key)
        return value

    def keep(self, key: _K, value: _V) -> _V:
        self.add(key, value)
        if self._used > self._limit:
            self.trim()
        return value

    def add(self, key: _K, value: _V) -> _V:
        """Keep it and forget nothing yet, for an owner that has to save before it can `trim`."""
        self.pop(key, None)
        self[key] = value
        self._used += self._size_of(key, value)
        return value

    def trim(self, is_in_use: Callable[[_V], bool] | None = None) -> bool:
        """If it is full, clear a quarter of it, so that this is rare. True if any entry went."""
        if self._used <= self._limit:
            return False
        kept = self._used = 0
        for key, value in reversed(self.items()):
            used = self._used + self._size_of(key, value)
            if kept and used > self._limit - self._limit // 4:
                break
            kept, self._used = kept + 1, used
        forgotten = list(islice(self, len(self) - kept))
        for key in forgotten:
            if not (is_in_use and is_in_use(self[key])):
                del self[key]
        return bool(forgotten)

    def discard_if(self, is_unwanted: Callable[[_K], bool]) -> None:
        for key in list(filter(is_unwanted, self)):
            del self[key]

    def clear(self) -> None:
        super().clear()
        self._used = 0

    def _size_of(self, key: _K, value: _V) -> int:
        return self._weigh(key, value) + _ENTRY_BYTES if self._weigh else 1


def key_length(key: str, value: object) -> int:
    """Weighs an entry whose only text is a URL, which is ASCII, as its key."""
    return len(key)


def size_of(*values: object) -> int:
    """The bytes of strings and other flat values, and of the built-in containers around them."""
    size = 0
    for value in values:
        size += getsizeof(value)
        if isinstance(value, dict):
            size += size_of(*value, *value.values())
        elif isinstance(value, (tuple, list, set, frozenset)):
            size += size_of(*value)
    return size


def memoized(max_bytes: int) -> Callable[[Callable[[_K], _V]], Callable[[_K], _V]]:
    """Like `functools.lru_cache`, for a function of one argument that a site can make large.

    A hit runs no Python code, and so the oldest results are forgotten, however often they are used.
    """

    def decorate(function: Callable[[_K], _V]) -> Callable[[_K], _V]:
        class Results(LruDict[_K, _V]):
            def __missing__(self, key: _K) -> _V:
                return self.keep(key, function(key))

        return Results(max_bytes, size_of).__getitem__

    return decorate
