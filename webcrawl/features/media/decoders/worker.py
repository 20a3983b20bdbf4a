"""A decoder process. It reads jobs from the socket on its standard input, and answers there."""

from __future__ import annotations

import os
import resource
import signal
import socket
import threading
import time
from contextlib import suppress
from importlib import import_module

from msgspec import msgpack

from webcrawl.features.media.decoders.jobs import PREFIX_BYTES, Description, Job, framed


def serve(parent: int, seconds: float, memory: int) -> None:
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    # A service manager signals every process, and the crawler still wants this one's answer.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(5)  # fetching comes first
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if memory:
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    channel = socket.socket(fileno=0)
    with channel.makefile("rb") as jobs:
        while size := int.from_bytes(jobs.read(PREFIX_BYTES)):
            job = msgpack.decode(jobs.read(size), type=Job)
            # Left unhandled, SIGPROF ends the process even inside a library's endless loop.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            channel.sendall(framed(describe(job)))


def describe(job: Job) -> Description:
    """A decoder fills in the description as it goes, so an error costs only what is left."""
    description = Description()
    try:
        import_module(f"webcrawl.features.media.decoders.{job.kind}").describe(job, description)
    except MemoryError:
        description.error = "the decoder ran out of memory"
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        description.error = f"cannot be decoded: {reason.replace(job.path, '')[:200]}"
    return description


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
