"""The hub of a crawl on many machines. Redis holds every shard, its mail, and the board.

    webcrawl:{NAME}:board         the board, and a count of its rewrites
    webcrawl:{NAME:7}:state       a hash: shard 7's keys, as they are in a worker's store
    webcrawl:{NAME:7}:mail        a stream of links on their way to shard 7
    webcrawl:{NAME:7}:fence       a token that only the shard's owner knows

Each commit checks the token and replaces it. So neither a former owner, nor an owner whose
last commit Redis has forgotten in a restart, can write on top of a state it has not seen.
"""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha1
from typing import Any

from redis import exceptions

from webcrawl.cluster.board import Board, decode_board
from webcrawl.cluster.hub import HubUnavailableError, Letters
from webcrawl.errors import UserError
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Changes

_LETTERS_PER_SHARD = 16
_KEYS_PER_SCAN = 5000

_SWAP_BOARD = """
if redis.call('HGET', KEYS[1], 'version') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'version', ARGV[1] + 1, 'value', ARGV[2])
return 1
"""
# The first write is one that a full Redis refuses, so a commit is refused whole.
_COMMIT = """
local fence = redis.call('GET', KEYS[1])
if fence == ARGV[2] then return 1 end
if fence ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
local function each(command, first, last)
    for i = first, last, 2000 do
        redis.call(command, KEYS[2], unpack(ARGV, i, math.min(i + 1999, last)))
    end
end
each('HDEL', 5, 4 + ARGV[4])
each('HSET', 5 + ARGV[4], #ARGV)
if ARGV[3] ~= '' then redis.call('XTRIM', KEYS[3], 'MINID', ARGV[3]) end
return 1
"""
_COMMIT_SHA = sha1(_COMMIT.encode(), usedforsecurity=False).hexdigest()


def board_key(name: str) -> str:
    return f"webcrawl:{{{name}}}:board"


def shard_key(name: str, shard: int, part: str) -> str:
    return f"webcrawl:{{{name}:{shard}}}:{part}"


@contextmanager
def patiently() -> Iterator[None]:
    try:
        yield
    except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
        raise HubUnavailableError(f"Redis: {error or type(error).__name__}") from error


def _following(letter_id: bytes) -> bytes:
    time, _, serial = letter_id.partition(b"-")
    return b"%b-%d" % (time, int(serial) + 1)


class RedisHub:
    holds_shards = True

    def __init__(self, client: Any, name: str, crawl_id: str) -> None:
        """`client` is an asyncio client of redis-py, for one server or for a cluster."""
        self.client, self._name, self._crawl_id = client, name, crawl_id
        self._fences: dict[int, tuple[str, int]] = {}

    def _key(self, shard: int, part: str) -> str:
        return shard_key(self._name, shard, part)

    async def update(self, change: Callable[[Board], None]) -> Board:
        key = board_key(self._name)
        with patiently():
            while True:
                version, value = await self.client.hmget(key, "version", "value")
                if value is None or (board := decode_board(value)).id != self._crawl_id:
                    raise UserError(
                        f"Redis no longer holds the crawl {self._name}: it was emptied, "
                        "or restarted without persistence"
                    )
                change(board)
                if await self.client.eval(_SWAP_BOARD, 1, key, version, encode(board)):
                    return board
                await asyncio.sleep(secrets.randbelow(20) / 1000)

    async def send(self, letters: Mapping[int, list[bytes]]) -> None:
        pipeline = self.client.pipeline(transaction=False)
        for shard, bodies in letters.items():
            for body in bodies:
                pipeline.execute_command("XADD", self._key(shard, "mail"), "*", "", body)
        with patiently():
            await pipeline.execute()

    async def receive(self, after: Mapping[int, bytes]) -> Letters:
        pipeline = self.client.pipeline(transaction=False)
        for shard, last in after.items():
            start = _following(last) if last else b"-"
            pipeline.xrange(self._key(shard, "mail"), start, count=_LETTERS_PER_SHARD)
        with patiently():
            replies = await pipeline.execute()
        return {
            shard: [(letter_id, fields[b""]) for letter_id, fields in letters]
            for shard, letters in zip(after, replies, strict=True)
            if letters
        }

    async def load(self, shard: int) -> AsyncIterator[Changes]:
        self._fences[shard] = secrets.token_hex(8), 0
        cursor = 0
        with patiently():
            await self.client.set(self._key(shard, "fence"), self._fence(shard))
            while True:
                state = self._key(shard, "state")
                cursor, found = await self.client.hscan(state, cursor, count=_KEYS_PER_SCAN)
                yield found
                if not cursor:
                    return

    def _fence(self, shard: int, ahead: int = 0) -> str:
        owner, commits = self._fences[shard]
        return f"{owner}:{commits + ahead}"

    async def commit(
        self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]
    ) -> set[int]:
        deleted: defaultdict[int, list[bytes]] = defaultdict(list)
        written: defaultdict[int, list[bytes]] = defaultdict(list)
        for key, value in changes.items():
            if key[0] >= ord("a") and key[1] in shards:  # upper-case tables are the worker's own
                if value is None:
                    deleted[key[1]].append(key)
                else:
                    written[key[1]] += key, value
        commands = {
            shard: (
                *(self._key(shard, part) for part in ("fence", "state", "mail")),
                self._fence(shard),
                self._fence(shard, 1),
                _following(read[shard]) if shard in read else b"",
                len(deleted[shard]),
                *deleted[shard],
                *written[shard],
            )
            for shard in {*deleted, *written, *(shard for shard in read if shard in shards)}
        }
        accepted = await self._run_commits(list(commands.values()))
        for shard in commands:
            self._fences[shard] = self._fences[shard][0], self._fences[shard][1] + 1
        return {shard for shard, ok in zip(commands, accepted, strict=True) if not ok}

    async def _run_commits(self, commands: list[tuple[Any, ...]]) -> list[int]:
        async def run(*script: str) -> list[int]:
            pipeline = self.client.pipeline(transaction=False)
            for arguments in commands:
                pipeline.execute_command(*script, 3, *arguments)
            results: list[int] = await pipeline.execute()
            return results

        with patiently():
            with suppress(exceptions.NoScriptError):
                return await run("EVALSHA", _COMMIT_SHA)
            return await run("EVAL", _COMMIT)

    async def close(self) -> None:
        with suppress(HubUnavailableError), patiently():
            await self.client.aclose()
