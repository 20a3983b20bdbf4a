"""A dict of bounded size, for caches."""

from collections import OrderedDict
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class LruDict(OrderedDict[_K, _V]):
    """Forgets what has gone longest without `keep` or `recall`. Plain access changes no order."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def recall(self, key: _K) -> _V | None:
        if key not in self:
            return None
        self.move_to_end(key)
        return self[key]

    def keep(self, key: _K, value: _V) -> _V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)
        return value
