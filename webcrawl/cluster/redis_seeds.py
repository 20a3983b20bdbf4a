"""A Redis list, set or sorted set of seeds, which other programs fill while it is read."""

from __future__ import annotations

import logging

from webcrawl.cluster.redis_hub import RedisHub

logger = logging.getLogger(__name__)

_BATCH = 500
# By value, as a producer may push to either end in the meantime.
_REMOVE = {b"list": ("LREM", 1), b"set": ("SREM",), b"zset": ("ZREM",)}
_PEEK = {
    b"list": ("LRANGE", 0, _BATCH - 1),
    b"set": ("SRANDMEMBER", _BATCH),
    b"zset": ("ZREVRANGE", 0, _BATCH - 1),
}


class SeedKey:
    def __init__(self, hub: RedisHub, name: str) -> None:
        self._hub, self.name = hub, name
        self._kind = b"none"

    async def peek(self) -> list[bytes]:
        """The next seeds. They stay in Redis until `remove`, so that a crash loses none."""
        before, [self._kind] = self._kind, await self._hub.run([("TYPE", self.name)])
        if self._kind not in _PEEK:
            if self._kind not in (before, b"none"):
                logger.warning("%s is a %s: push seeds to a list", self.name, self._kind.decode())
            return []
        command, *arguments = _PEEK[self._kind]
        return list((await self._hub.run([(command, self.name, *arguments)]))[0])

    async def remove(self, seeds: list[bytes]) -> None:
        command, *arguments = _REMOVE[self._kind]
        await self._hub.run((command, self.name, *arguments, seed) for seed in seeds)
