"""Asks name servers through c-ares, for as long as the caller will wait.

c-ares resends a query after a few times the server's usual latency, from a new port, and then no
longer hears the answer to the earlier one. That mends a lost packet quickly, but a name that is
much slower than the others would never resolve. So a lookup that takes long is also sent once
more, from a socket that stays open.
"""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aiodns
import pycares
from aiodns import error

#: A lookup is slow after so many seconds. c-ares never resends a query sooner.
SLOW = 0.25
ABSENT = (error.ARES_ENOTFOUND, error.ARES_ENODATA, error.ARES_EBADNAME)
#: c-ares keeps every answer in a cache of its own with no size limit, so channels are replaced.
_LOOKUPS_PER_CHANNEL = 10_000
_TRIES = 3
_PAUSE_BETWEEN_ROUNDS = 1.0
_PROBE_SECONDS = 2.0

Found = list[pycares.AddrInfoResult]


class NameServers:
    """`servers`, or else the system's. The hosts file is read first."""

    def __init__(self, servers: Sequence[str]) -> None:
        self._servers = list(servers)
        # The system's search domains belong to the system's servers.
        self._flags = pycares.ARES_FLAG_EDNS | (pycares.ARES_FLAG_NOSEARCH if servers else 0)
        self._channel: aiodns.DNSResolver | None = None
        self._channel_uses = 0

    async def ask(self, host: str) -> Found:
        """Raises DNSError, or ValueError for an impossible name. It has no time limit."""
        tasks = [resending := asyncio.create_task(self._keep_asking(host))]
        try:
            if not (await asyncio.wait(tasks, timeout=SLOW))[0]:
                tasks.append(single := asyncio.create_task(self._ask_without_resending(host)))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if not resending.done() and (found := single.result()):
                    return found
            return await resending
        finally:
            for task in tasks:
                task.cancel()

    async def are_answering(self) -> bool:
        """Tells a slow name from silent servers, by asking for what every server knows."""
        channel = self._new_channel(_PROBE_SECONDS / 2)
        try:
            await asyncio.wait_for(channel.query_dns(".", "NS"), _PROBE_SECONDS)
        except TimeoutError:
            return False
        except error.DNSError as problem:
            return bool(problem.args[0] != error.ARES_ETIMEOUT)
        finally:
            await channel.close()
        return True

    def forget_answers(self) -> None:
        self._channel_uses = _LOOKUPS_PER_CHANNEL

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close()
            self._channel = None

    def _new_channel(self, first_wait: float) -> aiodns.DNSResolver:
        return aiodns.DNSResolver(
            self._servers, timeout=first_wait, tries=_TRIES, flags=self._flags
        )

    async def _keep_asking(self, host: str) -> Found:
        if self._channel is None or self._channel_uses >= _LOOKUPS_PER_CHANNEL:
            # The old channel closes itself when its last lookup lets go of it.
            self._channel, self._channel_uses = self._new_channel(1.0), 0
        self._channel_uses += 1
        channel, family = self._channel, socket.AF_UNSPEC
        while True:
            try:
                return [await channel.getaddrinfo(host, family, type=socket.SOCK_STREAM)]
            except error.DNSError as problem:
                if problem.args[0] == error.ARES_ETIMEOUT:
                    await asyncio.sleep(_PAUSE_BETWEEN_ROUNDS)
                elif problem.args[0] == error.ARES_ENODATA and family == socket.AF_UNSPEC:
                    # Only the last reply is reported, so this can hide a failed IPv4 query.
                    family = socket.AF_INET
                else:
                    raise

    async def _ask_without_resending(self, host: str) -> Found:
        """Empty after a failure that resending may mend."""
        families = socket.AF_INET, socket.AF_INET6
        replies = await asyncio.gather(*(self._ask_once(host, family) for family in families))
        if all(code in ABSENT for _, code in replies):
            raise error.DNSError(error.ARES_ENOTFOUND, "no such name")
        return [found for found, _ in replies if found]

    async def _ask_once(self, host: str, family: socket.AddressFamily) -> tuple[Any, int | None]:
        """c-ares times a query out only when it is called, so it is called only for a reply."""
        loop, watched = asyncio.get_running_loop(), set[int]()
        reply: asyncio.Future[tuple[Any, int | None]] = loop.create_future()

        def watch(socket_fd: int, readable: bool, writable: bool) -> None:
            if socket_fd in watched:
                watched.remove(socket_fd)
                loop.remove_reader(socket_fd)
                loop.remove_writer(socket_fd)
            if readable or writable:
                watched.add(socket_fd)
                loop.add_reader(socket_fd, channel.process_read_fd, socket_fd)
            if writable:
                loop.add_writer(socket_fd, channel.process_write_fd, socket_fd)

        def finish(found: Any, code: int | None) -> None:
            with suppress(asyncio.InvalidStateError):  # it was cancelled
                reply.set_result((found, code))

        channel = pycares.Channel(
            servers=self._servers, flags=self._flags, tries=1, sock_state_cb=watch
        )
        try:
            channel.getaddrinfo(host, None, family=family, type=socket.SOCK_STREAM, callback=finish)
            return await reply
        finally:
            channel.cancel()
            for socket_fd in list(watched):  # another thread closes the channel
                watch(socket_fd, False, False)
            channel.close()
