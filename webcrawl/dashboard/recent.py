"""Results that take too long to work out for each request."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")

#: How long a request waits for a newer result before it makes do with what there is.
_WAIT_SECONDS = 0.3
#: For a page that refreshes itself, work is repeated only after so many times its CPU time.
_COOLDOWN_FACTOR = 100


class Recent(Generic[_T]):
    """The latest result of `work`, which is run again, in a thread, once `version` has changed."""

    def __init__(self, work: Callable[[], _T], version: Callable[[], object]) -> None:
        self._work, self._version = work, version
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._idle.set()
        self._result: _T | None = None
        self._error: Exception | None = None
        self._version_seen: object = None
        self._next_run_at = self._wait_until = 0.0

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def get(self, *, eager: bool) -> _T | None:
        self.start(eager=eager)
        return self.result()

    def start(self, *, eager: bool) -> None:
        """Begin the work, if it is due. An `eager` caller is a person, and not a timer."""
        self._wait_until = time.monotonic() + _WAIT_SECONDS
        with self._lock:
            if not self.busy and (eager or time.monotonic() >= self._next_run_at):
                version = self._version()
                if version != self._version_seen or self._error:
                    self._version_seen, self._error = version, None
                    self._idle.clear()
                    threading.Thread(target=self._run, daemon=True).start()

    def result(self) -> _T | None:
        """None until there is one."""
        self._idle.wait(self._wait_until - time.monotonic())
        if error := self._error:
            raise error
        return self._result

    def _run(self) -> None:
        try:
            self._result = self._work()
        except Exception as error:
            self._error = error
        finally:
            self._next_run_at = time.monotonic() + _COOLDOWN_FACTOR * time.thread_time()
            self._idle.set()
