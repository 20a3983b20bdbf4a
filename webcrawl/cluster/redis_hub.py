"""The hub of a crawl on many machines. Redis stores every shard, its inbox, and the board.

    webcrawl:{NAME}:board         the board, with the crawl's ID, and a count of its rewrites
    webcrawl:{NAME:7}:ID:state    a hash: shard 7's keys, as they are in a worker's store
    webcrawl:{NAME:7}:ID:mail     shard 7's inbox: a stream of batches of entries
    webcrawl:{NAME:7}:ID:fence    a token that only the shard's owner knows

Each commit checks the token and replaces it. So neither a former owner, nor an owner whose
last commit Redis has forgotten in a restart, can write on top of a state it has not seen.
"""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import sha1
from typing import Any

from msgspec import msgpack
from redis import exceptions
from redis.asyncio import RedisCluster

from webcrawl.cluster.board import Board, decode_board
from webcrawl.cluster.hub import BATCHES_PER_READ, Batches, HubUnavailableError
from webcrawl.display import printable
from webcrawl.errors import UserError
from webcrawl.frontier.keys import SHARD, SHARDED_TABLES
from webcrawl.frontier.records import encode
from webcrawl.shards import SHARDS
from webcrawl.storage.database import Changes

_KEYS_PER_SCAN = 1000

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


def shard_key(name: str, crawl_id: str, shard: int, part: str) -> str:
    return f"webcrawl:{{{name}:{shard}}}:{crawl_id}:{part}"


@contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
        # A pipeline's error quotes the command, which holds crawled data.
        cause = str(error).rpartition("of pipeline caused error: ")[2] or type(error).__name__
        raise HubUnavailableError(f"Redis: {printable(cause)}") from error


def check_primary(info: Mapping[str, Any]) -> None:
    if info.get("role") == "slave":
        raise exceptions.ReadOnlyError("the server is a replica, which cannot be written to")


def _next_id(batch_id: bytes) -> bytes:
    time, _, serial = batch_id.partition(b"-")
    return b"%b-%d" % (time, int(serial) + 1)


class RedisHub:
    """Only a shard's current owner can commit to it, and each such commit is atomic."""

    holds_shards = True

    def __init__(self, connect: Callable[[], Any], name: str, crawl_id: str) -> None:
        """`connect` gives an asyncio client of redis-py, for one server or for a cluster."""
        self._connect, self._client = connect, connect()
        self._name, self._crawl_id = name, crawl_id
        self._fences: dict[int, tuple[str, int]] = {}
        self._is_cluster = isinstance(self._client, RedisCluster)
        self._run_ids: set[str] = set()
        self._must_test_fences = False
        self._keys = {
            part: [shard_key(name, crawl_id, shard, part).encode() for shard in range(SHARDS)]
            for part in ("fence", "state", "mail")
        }

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        """After an error, no connection is used again.

        A failover can leave them open to a server that is now a replica, while new ones reach the
        new primary. A cluster's client follows a failover by itself.
        """
        client = self._client
        try:
            with redis_errors():
                yield client
        except HubUnavailableError as error:
            is_harmless = isinstance(error.__cause__, exceptions.NoScriptError)
            if client is self._client and not (is_harmless or self._is_cluster):
                self._client = self._connect()
            raise
        finally:
            if client is not self._client:
                with suppress(HubUnavailableError), redis_errors():
                    await client.connection_pool.disconnect(inuse_connections=False)

    async def update(self, change: Callable[[Board], None]) -> Board:
        key = board_key(self._name)
        async with self._connection() as client:
            while True:
                version, value = await client.hmget(key, "version", "value")
                if value is None or (board := decode_board(value)).id != self._crawl_id:
                    if not self._is_cluster:  # a replica is empty until it has caught up
                        check_primary(await client.info("replication"))
                    raise UserError(
                        f"Redis no longer holds the crawl {self._name}: it was emptied, "
                        "or restarted without persistence"
                    )
                change(board)
                if await client.eval(_SWAP_BOARD, 1, key, version, encode(board)):
                    return board
                await asyncio.sleep(secrets.randbelow(20) / 1000)

    async def send(self, batches: Mapping[int, list[bytes]]) -> None:
        await self.run(
            ("XADD", self._keys["mail"][shard], b"*", b"", body)
            for shard, bodies in batches.items()
            for body in bodies
        )

    async def run(self, commands: Iterable[Iterable[Any]]) -> list[Any]:
        async with self._connection() as client:
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies: list[Any] = await pipeline.execute()
            return replies

    async def receive(self, after: Mapping[int, bytes]) -> Batches:
        shards = {self._keys["mail"][shard]: shard for shard in after}
        # In a cluster, one command cannot name the keys of several shards.
        groups = [[key] for key in shards] if self._is_cluster else [list(shards)]
        read = "XREAD", "COUNT", BATCHES_PER_READ, "STREAMS"
        replies = await self.run(
            (*read, *keys, *(after[shards[key]] or b"0" for key in keys)) for keys in groups
        )
        return {
            shards[key]: [(batch_id, fields[b""]) for batch_id, fields in batches]
            for reply in replies
            for key, batches in reply or ()
        }

    async def may_have_forgotten(self) -> bool:
        async with self._connection() as client:
            if self._is_cluster:
                await client.initialize()
                nodes = client.get_primaries()
                servers = [await client.info("server", target_nodes=node) for node in nodes]
            else:
                servers = [await client.info("server")]
        before, self._run_ids = self._run_ids, {server["run_id"] for server in servers}
        restarted = bool(before) and before != self._run_ids
        self._must_test_fences |= restarted
        return restarted

    async def load(self, shards: Collection[int]) -> AsyncIterator[Changes]:
        self._fences |= {shard: (secrets.token_hex(8), 0) for shard in shards}
        server, _ = await self._run_on_one_server(
            ("SET", self._keys["fence"][shard], self._fence(shard)) for shard in shards
        )
        cursors = dict.fromkeys(shards, 0)
        while cursors:
            scanned, replies = await self._run_on_one_server(
                ("HSCAN", self._keys["state"][shard], cursor, "COUNT", _KEYS_PER_SCAN)
                for shard, cursor in cursors.items()
            )
            if scanned != server:  # one server's cursors would skip keys on another
                raise HubUnavailableError("Redis: another server has taken over")
            cursors = {s: at for s, (at, _) in zip(cursors, replies, strict=True) if at}
            yield {key: value for _, found in replies for key, value in found.items()}

    async def _run_on_one_server(self, commands: Iterable[Iterable[Any]]) -> tuple[str, list[Any]]:
        """The run id of the server that answered ("" in a cluster), and the replies."""
        if self._is_cluster:
            return "", await self.run(commands)
        *replies, server = await self.run([*commands, ("INFO", "server")])
        return server["run_id"], replies

    def _fence(self, shard: int, ahead: int = 0) -> str:
        owner, commits = self._fences[shard]
        return f"{owner}:{commits + ahead}"

    def pack(self, changes: Changes, shards: Collection[int], read: Mapping[int, bytes]) -> bytes:
        deleted: defaultdict[int, list[bytes]] = defaultdict(list)
        written: defaultdict[int, list[bytes]] = defaultdict(list)
        for key, value in changes.items():
            # The other tables, which sort first, are the worker's own.
            if key >= SHARDED_TABLES[0] and (shard := key[SHARD]) in shards:
                if value is None:
                    deleted[shard].append(key)
                else:
                    written[shard] += key, value
        touched = {*deleted, *written, *(shard for shard in read if shard in shards)}
        commits = {
            shard: (
                self._fence(shard),
                self._fence(shard, 1),
                _next_id(read[shard]) if shard in read else b"",
                len(deleted[shard]),
                *deleted[shard],
                *written[shard],
            )
            for shard in (shards if self._must_test_fences else touched)
        }
        self._must_test_fences = False
        for shard in commits:
            owner, count = self._fences[shard]
            self._fences[shard] = owner, count + 1
        return encode(commits)

    async def commit(self, transaction: bytes) -> set[int]:
        commits: dict[int, list[Any]] = msgpack.decode(transaction)

        async def send(*script: str) -> set[int]:
            accepted = await self.run(
                (*script, 3, *(keys[shard] for keys in self._keys.values()), *arguments)
                for shard, arguments in commits.items()
            )
            return {shard for shard, ok in zip(commits, accepted, strict=True) if not ok}

        try:
            return await send("EVALSHA", _COMMIT_SHA)
        except HubUnavailableError as error:
            if not isinstance(error.__cause__, exceptions.NoScriptError):
                raise
        return await send("EVAL", _COMMIT)

    async def close(self) -> None:
        with suppress(HubUnavailableError), redis_errors():
            await asyncio.wait_for(self._client.aclose(), 1)
