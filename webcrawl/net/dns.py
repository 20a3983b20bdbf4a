"""Asynchronous name lookups behind a bounded cache."""

from __future__ import annotations

import asyncio
import math
import socket
from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from webcrawl.errors import UserError
from webcrawl.lru import LruDict
from webcrawl.net.errors import FetchError

if TYPE_CHECKING:
    import aiodns
    import pycares

#: Seconds. An answer must outlive the request that waited for it, even with a TTL of 0.
MIN_TTL = 1.0
MAX_TTL = 6 * 3600.0
NO_SUCH_NAME_TTL = 300.0
NO_ANSWER_TTL = 1.0
#: c-ares keeps every answer in a cache of its own with no size limit, so channels are replaced.
_LOOKUPS_PER_CHANNEL = 10_000
_TRIES = 3


class _Answer(NamedTuple):
    expires: float
    addresses: tuple[str, ...] | None
    problem: str = ""
    lasting: bool = False


class Resolver:
    """Looks names up in the hosts file, then at `servers` or else the system's name servers."""

    def __init__(self, size: int, timeout: float, servers: Sequence[str] = ()) -> None:
        self._timeout = timeout
        self._servers = [_checked_server(server.strip()) for server in servers]
        self._answers: LruDict[str, _Answer] = LruDict(max(size, 1))
        self._lookups: dict[str, asyncio.Task[_Answer]] = {}
        self._channel: aiodns.DNSResolver | None = None
        self._channel_uses = 0

    def cached(self, host: str) -> tuple[str, ...] | None:
        """The addresses of `host`, if they are known without a lookup."""
        answer = self._known(host)
        return answer.addresses if answer else None

    async def resolve(self, host: str) -> tuple[str, ...]:
        """The addresses of `host`, IPv4 first."""
        answer = self._known(host)
        if answer is None:
            lookup = self._lookups.get(host)
            if lookup is None:
                lookup = self._lookups[host] = asyncio.create_task(self._look_up(host))
                lookup.add_done_callback(lambda _: self._lookups.pop(host))
            # One caller's cancellation must not fail the others.
            answer = await asyncio.shield(lookup)
        if answer.addresses is None:
            raise FetchError("dns", f"cannot look up {host}: {answer.problem}", answer.lasting)
        return answer.addresses

    async def close(self) -> None:
        lookups = list(self._lookups.values())
        for lookup in lookups:
            lookup.cancel()
        await asyncio.gather(*lookups, return_exceptions=True)
        if self._channel is not None:
            await self._channel.close()
            self._channel = None

    def _known(self, host: str) -> _Answer | None:
        answer = self._answers.recall(host)
        if answer is not None and answer.expires > monotonic():
            return answer
        addresses = _fixed_addresses(host)
        return self._answers.keep(host, _Answer(math.inf, addresses)) if addresses else None

    async def _look_up(self, host: str) -> _Answer:
        from aiodns import error

        channel = self._open_channel()
        try:
            async with asyncio.timeout(self._timeout):
                found = await _ask(channel, host)
        except TimeoutError:
            answer = _failure("the name server did not answer", lasting=False)
        except ValueError:
            answer = _failure("not a valid host name", lasting=True)
        except error.DNSError as problem:
            absent = (error.ARES_ENOTFOUND, error.ARES_ENODATA, error.ARES_EBADNAME)
            lasting = problem.args[0] in absent
            answer = _failure("no such name" if lasting else problem.args[1], lasting)
        else:
            # Many machines have an IPv6 address but no route, so IPv4 goes first.
            nodes = sorted(found.nodes, key=lambda node: node.family != socket.AF_INET)
            addresses = tuple(dict.fromkeys(_text(node.addr[0]) for node in nodes))
            ttl = min([MAX_TTL, *(n.ttl for n in nodes), *(alias.ttl for alias in found.cnames)])
            answer = _Answer(monotonic() + max(ttl, MIN_TTL), addresses or None, "no address")
        return self._answers.keep(host, answer)

    def _open_channel(self) -> aiodns.DNSResolver:
        import aiodns
        import pycares

        if self._channel is None or self._channel_uses >= _LOOKUPS_PER_CHANNEL:
            # The old channel closes itself when its last lookup lets go of it.
            self._channel = aiodns.DNSResolver(
                self._servers,
                # Each try waits twice as long as the one before.
                timeout=min(self._timeout / 2**_TRIES, 2.0),
                tries=_TRIES,
                # The system's search domains belong to the system's servers.
                flags=pycares.ARES_FLAG_EDNS | (pycares.ARES_FLAG_NOSEARCH if self._servers else 0),
            )
            self._channel_uses = 0
        self._channel_uses += 1
        return self._channel


async def _ask(channel: aiodns.DNSResolver, host: str) -> pycares.AddrInfoResult:
    from aiodns import error

    try:
        return await channel.getaddrinfo(host, type=socket.SOCK_STREAM)
    except error.DNSError as problem:
        if problem.args[0] != error.ARES_ENODATA:
            raise
    # c-ares reports only its last reply, so "no IPv6 address" can hide a failed IPv4 query.
    return await channel.getaddrinfo(host, socket.AF_INET, type=socket.SOCK_STREAM)


def _checked_server(server: str) -> str:
    address, _, port = server.rpartition(":")
    if ip_literal(server) or (ip_literal(address) and port.isdecimal() and int(port) < 65_536):
        return server
    raise UserError(f"the name server {server!r} is not an IP address with an optional port")


def _failure(problem: str, lasting: bool) -> _Answer:
    ttl = NO_SUCH_NAME_TTL if lasting else NO_ANSWER_TTL
    return _Answer(monotonic() + ttl, None, problem, lasting)


def _text(address: str | bytes) -> str:
    return address if isinstance(address, str) else address.decode()


def ip_literal(host: str) -> str | None:
    """`host` in its usual spelling if it is an IP address, with or without brackets."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.inet_ntop(family, socket.inet_pton(family, host.strip("[]")))
    except (OSError, ValueError):
        return None


def _fixed_addresses(host: str) -> tuple[str, ...]:
    if literal := ip_literal(host):
        return (literal,)
    if host.lower().removesuffix(".").rpartition(".")[2] == "localhost":  # RFC 6761
        return ("127.0.0.1", "::1")
    return ()
