"""The other processes of `CRAWL_WORKERS=N`. The first worker starts them, and outlives them."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from webcrawl import clock

logger = logging.getLogger(__name__)

_VARIABLE = "WEBCRAWL_WORKER"
#: A worker that dies this often, each time soon after its start, is not going to work.
_MOST_EARLY_DEATHS, _EARLY_SECONDS = 5, 30
#: The exit status of a worker that has reported why it cannot go on.
_GAVE_UP = 1
_INTERRUPTED = 3


class Assignment(NamedTuple):
    number: int
    folder: Path


def assignment() -> Assignment | None:
    """This worker's number and folder, or None if no other worker started this process."""
    number, _, folder = os.environ.get(_VARIABLE, "").partition(":")
    return Assignment(int(number), Path(folder)) if folder else None


def die_with_parent() -> None:
    """The parent holds the other end of standard input, and never writes to it."""

    def wait() -> None:
        while os.read(0, 1):
            pass
        os._exit(_GAVE_UP)

    threading.Thread(target=wait, daemon=True).start()


def ask_for_restart() -> None:
    """Exit with a status that tells the first worker that this one was interrupted, not done."""
    atexit.register(os._exit, _INTERRUPTED)


class Workers:
    """Runs the other workers, and restarts any that dies without having finished or given up."""

    def __init__(
        self, count: int, folder: Path, lock: int, on_exit: Callable[[int, bool], None]
    ) -> None:
        """`on_exit` is told of a worker that has ended for good, and whether it failed."""
        self._folder, self._lock, self._on_exit = folder.absolute(), lock, on_exit
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._stopping = False
        self._tasks = [asyncio.create_task(self._keep_running(n)) for n in range(1, count)]

    async def _keep_running(self, number: int) -> None:
        early_deaths = 0
        while not self._stopping:
            began = clock.now()
            status = await self._run(number)
            early_deaths = early_deaths + 1 if clock.now() - began < _EARLY_SECONDS else 0
            if status in (0, _GAVE_UP) or early_deaths >= _MOST_EARLY_DEATHS:
                self._on_exit(number, status != 0)
                return
            if not self._stopping:
                logger.warning("Worker %d died (status %d); starting it again", number, status)

    async def _run(self, number: int) -> int:
        with subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            stdin=subprocess.PIPE,
            env={**os.environ, _VARIABLE: f"{number}:{self._folder}"},
            pass_fds=[self._lock],  # the folder stays locked until every worker has gone
            start_new_session=True,  # Ctrl-C reaches it once, through us
        ) as process:
            self._running[number] = process
            while (status := process.poll()) is None:
                await asyncio.sleep(0.05)
            del self._running[number]
        return status

    def stop(self) -> None:
        """As with Ctrl-C, a second call makes them drop their downloads."""
        self._stopping = True
        for process in self._running.values():
            process.send_signal(signal.SIGTERM)

    @property
    def any_left(self) -> bool:
        return not all(task.done() for task in self._tasks)
