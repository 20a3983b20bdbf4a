"""Decoder processes, started on first need. A bad file costs at most one of them."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import subprocess
import sys
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from webcrawl.features.media.decoders.jobs import PREFIX_BYTES, Description, Job, framed

# The parent's path is passed on, as the code may be in an egg that only the parent knows of.
_START = (
    "import sys; parent, seconds, memory, *sys.path[:] = sys.argv[1:]\n"
    "from webcrawl.features.media.decoders.worker import serve\n"
    "serve(int(parent), float(seconds), int(memory))"
)
#: The limit is on CPU time. A decoder is stuck after this many times as much wall-clock time.
_WALL_CLOCK_FACTOR = 5


class Limits(NamedTuple):
    """For each file. 0 is no limit."""

    seconds: float
    memory: int


class _Worker:
    def __init__(self, limits: Limits) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, (os.getpid(), *limits, *sys.path))],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the crawler, which lets jobs end
            )

    async def run(self, job: Job) -> Description:
        await asyncio.get_running_loop().sock_sendall(self._socket, framed(job))
        size = int.from_bytes(await self._read(PREFIX_BYTES))
        return msgpack.decode(await self._read(size), type=Description)

    async def _read(self, size: int) -> bytearray:
        loop, data = asyncio.get_running_loop(), bytearray()
        while len(data) < size:
            if not (piece := await loop.sock_recv(self._socket, min(size - len(data), 1 << 18))):
                raise EOFError
            data += piece
        return data

    def end(self) -> int:
        """Gives the exit status."""
        self.process.kill()
        self._socket.close()
        return self.process.wait()


class DecoderPool:
    def __init__(self, size: int, limits: Limits) -> None:
        self.size, self._limits = size, limits
        self._slots = asyncio.Semaphore(size)
        self._idle: list[_Worker] = []

    async def describe(self, job: Job) -> Description:
        """Waits for a free decoder. If that hangs or dies, the description's `error` says so."""
        async with self._slots:
            worker, seconds = self._take(), self._limits.seconds
            try:
                async with asyncio.timeout(seconds * _WALL_CLOCK_FACTOR or None):
                    description = await worker.run(job)
            except (OSError, EOFError, DecodeError) as error:
                status = worker.end()
                if isinstance(error, TimeoutError) or status == -signal.SIGPROF:
                    return Description(error=f"the decoder took more than {seconds:g} s")
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                return Description(error=f"the decoder crashed ({cause})")
            except BaseException:
                worker.end()
                raise
            self._idle.append(worker)
            return description

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _take(self) -> _Worker:
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            worker.end()
        return _Worker(self._limits)
