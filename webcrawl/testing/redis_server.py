"""Throwaway Redis servers on loopback, run from the `redis-server` program."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from webcrawl.testing.web import free_port


def _wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(redis.ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError("Redis did not come up")


class RedisServer:
    """Use as a context manager. Keywords are Redis's own options, with _ for -."""

    def __init__(self, folder: Path, **options: object) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder = folder / f"redis-{self.port}"
        self.folder.mkdir()
        usual = {"bind": "127.0.0.1", "port": self.port, "save": "", "appendonly": "yes"}
        self._options = {**usual, **options}
        password = str(options.get("requirepass", "")) or None
        once = Retry(NoBackoff(), 0)
        self.client: Any = redis.Redis("127.0.0.1", self.port, password=password, retry=once)

    def start(self) -> None:
        words = ["redis-server"]
        for name, value in self._options.items():
            words += f"--{name.replace('_', '-')}", str(value)
        self.process = subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL)
        _wait_until(self.client.ping)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.kill()


def form_cluster(servers: list[RedisServer]) -> None:
    """Deal the slots among running servers that have `cluster_enabled`, and introduce them."""
    for number, server in enumerate(servers):
        first, end = (16384 * n // len(servers) for n in (number, number + 1))
        server.client.execute_command("CLUSTER ADDSLOTS", *range(first, end))
        bus = server.client.config_get("cluster-port")["cluster-port"]
        for other in servers[:number]:
            other.client.execute_command("CLUSTER MEET", "127.0.0.1", server.port, bus)
    _wait_until(lambda: all(s.client.cluster("info")["cluster_state"] == "ok" for s in servers))
