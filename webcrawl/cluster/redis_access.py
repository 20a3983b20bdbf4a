"""Connects to Redis with scrapy-redis's settings, and checks that it is fit to hold a crawl."""

from __future__ import annotations

import logging
import os
import secrets
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis import exceptions
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from webcrawl.cluster.board import Board, decode_board
from webcrawl.cluster.hub import HubUnavailableError
from webcrawl.cluster.redis_hub import RedisHub, board_key, check_primary, redis_errors, shard_key
from webcrawl.errors import UserError
from webcrawl.frontier.records import encode
from webcrawl.shards import SHARDS
from webcrawl.storage.folder import FORMAT

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
#: How long a server that is just starting is waited for.
_WAIT_SECONDS = 5.0
#: The same for a server that is loading its data, or is in a failover.
_BUSY_WAIT_SECONDS = 60.0
_BUSY = (
    exceptions.BusyLoadingError,
    exceptions.ClusterDownError,
    exceptions.MasterDownError,
    exceptions.ReadOnlyError,
    exceptions.TryAgainError,
)
_TIMEOUTS = {"socket_timeout": 20, "socket_connect_timeout": 5}
_IN_THE_URL = {"url", "host", "port", "db", "ssl"}
_IGNORED_PARAMS = {*_IN_THE_URL, "redis_cls", "decode_responses", "retry_on_timeout", "encoding"}
_BAD_URL = "REDIS_URL must look like redis://:password@host:6379/0, with any password URL-encoded"


class RedisAccess:
    """A blocking client, for commands and for a crawl's start. `hub` gives the asyncio one."""

    def __init__(self, url: str, parameters: Mapping[str, Any]) -> None:
        self._url = url
        #: Whether it keeps an append-only file. Known after `join`.
        self.durable = True
        given = {k: v for k, v in parameters.items() if k not in _IGNORED_PARAMS}
        # redis-cli's variable keeps a password out of the command line.
        password = os.environ.get("REDISCLI_AUTH")
        self._options = {**_TIMEOUTS, "password": password, **given, "protocol": 2}
        self.client: Any = None
        self._with_retries(lambda: None)

    def _with_retries(self, call: Callable[[], _T]) -> _T:
        """Each try is on a new connection, which may reach a new primary."""
        began, has_warned = time.monotonic(), False
        while True:
            try:
                with redis_errors():
                    if self.client is None:
                        self._connect()
                    return call()
            except HubUnavailableError as error:
                cause = error.__cause__
                longest = _BUSY_WAIT_SECONDS if isinstance(cause, _BUSY) else _WAIT_SECONDS
                waited = time.monotonic() - began
                if isinstance(cause, redis.AuthenticationError) or waited > longest:
                    raise UserError(f"Cannot use {error}") from None
                if waited > _WAIT_SECONDS and not has_warned:
                    logger.warning("Waiting to use %s", error)
                    has_warned = True
            if self.client is not None:
                self.client.close()
                self.client = None
            time.sleep(0.2)

    def _connect(self) -> None:
        try:
            parts = urlsplit(self._url)
            # Part of a password would be taken for the host, and be shown in the error.
            if "@" in self._url and "@" not in parts.netloc and parts.scheme != "unix":
                raise UserError(_BAD_URL)
            once = Retry(NoBackoff(), 0)
            self.client = redis.Redis.from_url(self._url, retry=once, **self._options)
            self._is_cluster = bool(self.client.info("cluster").get("cluster_enabled"))
        except ValueError:
            raise UserError(_BAD_URL) from None
        except TypeError:
            raise UserError("REDIS_URL or REDIS_PARAMS has an unknown option") from None
        self._servers = [self.client]
        if self._is_cluster:
            self.client.close()
            self.client = redis.RedisCluster.from_url(self._url, **self._options)
            self._servers = [node.redis_connection for node in self.client.get_primaries()]

    def _check_servers(self) -> None:
        for server in self._servers:
            check_primary(info := server.info())
            if tuple(map(int, str(info["redis_version"]).split(".")[:2])) < (6, 2):
                raise UserError(f"Redis 6.2 or later is needed, not {info['redis_version']}")
            self.durable &= bool(info.get("aof_enabled"))
            # The volatile policies evict only keys that expire, and a crawl has none.
            if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
                raise UserError(
                    f"This Redis may evict keys (maxmemory-policy {policy}), which would lose "
                    "pages: set maxmemory-policy to noeviction"
                )

    def join(self, name: str) -> Board:
        """The board of the crawl with this name, which is made if there is none."""
        key, new = board_key(name), Board(secrets.token_hex(8), FORMAT)

        def join() -> Board:
            self._check_servers()
            if (board := self.board(name)) is None:
                self.client.hsetnx(key, "version", 0)
                self.client.hsetnx(key, "value", encode(new))
            return board or self.board(name) or new

        return self._with_retries(join)

    def board(self, name: str) -> Board | None:
        if (value := self.client.hget(board_key(name), "value")) is None:
            return None
        if (board := decode_board(value)).format != FORMAT:
            raise UserError(
                f"The crawl {name} in Redis is in format {board.format}, "
                f"and this webcrawl reads format {FORMAT}"
            )
        return board

    def crawl_names(self) -> list[str]:
        found = self.client.scan_iter(board_key("*"), count=10_000)
        return sorted(key.decode().partition("{")[2].rpartition("}")[0] for key in found)

    def batches_in_transit(self, name: str, crawl_id: str) -> int:
        pipeline = self.client.pipeline(transaction=False)
        for shard in range(SHARDS):
            pipeline.xlen(shard_key(name, crawl_id, shard, "mail"))
        return sum(pipeline.execute())

    def memory_used(self) -> int:
        return sum(server.info("memory")["used_memory"] for server in self._servers)

    def hub(self, name: str, crawl_id: str) -> RedisHub:
        kind: Any = redis.asyncio.RedisCluster if self._is_cluster else redis.asyncio.Redis
        # Further retries are the worker's, which logs them.
        retry = AsyncRetry(NoBackoff(), 1)
        connect = partial(kind.from_url, self._url, retry=retry, **self._options)
        return RedisHub(connect, name, crawl_id)
