"""Run libcurl's transfers on an asyncio loop.

libcurl's sockets live in a selector of their own, and the loop watches only that. Timers are
moved only when they must fire sooner. Both cost less than `pycurl.AsyncCurlMulti`'s way.
"""

from __future__ import annotations

import asyncio
import math
import selectors
from time import monotonic

import pycurl

from webcrawl.net.download import Download

#: libcurl's error code, 0 for success, and its message.
Outcome = tuple[int, str]

_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}
_ACTIONS = {events: action for action, events in _EVENTS.items()}


class Multi:
    """A libcurl multi handle: a pool of connections, and the transfers that run on them."""

    def __init__(self, connections: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._selector = selectors.DefaultSelector()
        self._watched: set[int] = set()
        self._transfers: dict[pycurl.Curl, asyncio.Future[Outcome]] = {}
        self._deadlines: dict[pycurl.Curl, asyncio.TimerHandle] = {}
        self._timer: asyncio.Handle | None = None
        self._timer_due = math.inf
        self._curl_due = math.inf
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, connections)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)
        self._loop.add_reader(self._selector.fileno(), self._on_sockets)

    def start(self, curl: pycurl.Curl) -> asyncio.Future[Outcome]:
        """Begin a transfer. However it ends, `release` must follow."""
        self._multi.add_handle(curl)
        outcome = self._transfers[curl] = self._loop.create_future()
        return outcome

    def time_out(self, curl: pycurl.Curl, download: Download) -> None:
        """End a transfer at its download's deadline, which may move meanwhile."""
        if (wait := download.deadline - monotonic()) > 0:
            self._deadlines[curl] = self._loop.call_later(
                wait + 0.001, self.time_out, curl, download
            )
        else:
            message = f"timed out after {download.call.timeout:g} s"
            self._finish(curl, (pycurl.E_OPERATION_TIMEDOUT, message))

    def release(self, curl: pycurl.Curl) -> None:
        if timer := self._deadlines.pop(curl, None):
            timer.cancel()
        if self._transfers.pop(curl, None) is not None:
            self._multi.remove_handle(curl)

    def close(self) -> None:
        for curl, outcome in list(self._transfers.items()):
            outcome.cancel()
            self.release(curl)
        self._multi.close()
        if self._timer is not None:
            self._timer.cancel()
        self._loop.remove_reader(self._selector.fileno())
        self._selector.close()

    def _watch(self, action: int, socket: int, _multi: object, _data: object) -> None:
        events = _EVENTS.get(action)
        if socket not in self._watched:
            if events:
                self._selector.register(socket, events)
                self._watched.add(socket)
        elif events:
            self._selector.modify(socket, events)
        else:
            self._watched.remove(socket)
            self._selector.unregister(socket)

    def _set_timer(self, milliseconds: int) -> None:
        self._curl_due = monotonic() + milliseconds / 1000 if milliseconds >= 0 else math.inf
        if self._curl_due < self._timer_due:
            self._arm()

    def _arm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due = self._curl_due
        wait = self._curl_due - monotonic()
        if wait > 0:
            self._timer = self._loop.call_later(wait + 0.001, self._on_timer)
        else:
            self._timer = self._loop.call_soon(self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, math.inf
        self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        self._collect()
        if self._timer is None:
            # libcurl does not repeat a deadline that it has already announced.
            self._set_timer(self._multi.timeout())

    def _on_sockets(self) -> None:
        for key, events in self._selector.select(0):
            self._multi.socket_action(key.fd, _ACTIONS[events])
        self._collect()

    def _collect(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            self._finish(curl, (0, ""))
        for curl, code, message in failed:
            self._finish(curl, (code, message))

    def _finish(self, curl: pycurl.Curl, outcome: Outcome) -> None:
        future = self._transfers[curl]
        if not future.done():
            future.set_result(outcome)
