"""Asynchronous name lookups behind a bounded cache."""

from __future__ import annotations

import asyncio
import math
import os
import socket
from collections.abc import Sequence
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from webcrawl.errors import UserError
from webcrawl.lru import LruDict
from webcrawl.net.errors import FetchError

if TYPE_CHECKING:
    from webcrawl.net.name_servers import NameServers

#: Seconds. An answer must outlive the request that waited for it, even with a TTL of 0.
MIN_TTL = 1.0
MAX_TTL = 6 * 3600.0
NO_SUCH_NAME_TTL = 300.0
NO_ANSWER_TTL = 1.0
#: How long it is believed that the name servers are silent, or that they are not.
PROBE_TTL = 10.0
_NO_ANSWER = "the name server did not answer"


class _Answer(NamedTuple):
    expires: float
    addresses: tuple[str, ...] | None
    problem: str = ""
    lasting: bool = False
    #: The name has resolved before.
    worked: bool = False


class Resolver:
    """Looks names up in the hosts file, then at `servers` or else the system's name servers."""

    def __init__(self, size: int, timeout: float, servers: Sequence[str] = ()) -> None:
        self._timeout = timeout
        self._servers = [checked_server(server) for server in servers]
        self._answers: LruDict[str, _Answer] = LruDict(max(size, 1))
        self._lookups: dict[str, asyncio.Task[_Answer]] = {}
        self._probe: asyncio.Task[None] | None = None
        self._silent, self._probe_expires = False, -math.inf

    @cached_property
    def _name_servers(self) -> NameServers:
        from webcrawl.net.name_servers import NameServers

        return NameServers(self._servers)

    def cached(self, host: str) -> tuple[str, ...] | None:
        """The addresses of `host`, if they are known without a lookup."""
        answer = self._known(host)
        return answer.addresses if answer else None

    async def resolve(self, host: str, *, worked: bool = False) -> tuple[str, ...]:
        """The addresses of `host`, IPv4 first. If it has `worked`, no failure is `lasting`."""
        # One caller's cancellation must not fail the others.
        answer = self._known(host) or await asyncio.shield(self._start(host, worked))
        if answer.addresses is None:
            raise FetchError("dns", f"cannot look up {host}: {answer.problem}", answer.lasting)
        return answer.addresses

    async def try_resolve(self, host: str, *, worked: bool = False) -> tuple[str, ...]:
        """For a request through a proxy, which looks the name up itself. It may be empty.

        It does not wait for silent servers, nor again for a name that they have left unanswered.
        The lookup goes on, and a later call gets its answer.
        """
        from webcrawl.net.name_servers import SLOW

        if answer := self._known(host):
            return answer.addresses or ()
        earlier = self._answers.recall(host)
        lookup = self._start(host, worked)
        if earlier and earlier.problem == _NO_ANSWER:
            return ()
        await asyncio.wait([lookup], timeout=SLOW)
        if not lookup.done():
            probe = self._start_probe()
            if not self._silent:
                await asyncio.wait([lookup, probe], return_when=asyncio.FIRST_COMPLETED)
        if self._silent and not lookup.done():
            self._answers.keep(host, _Answer(-math.inf, None, _NO_ANSWER))
            return ()
        return (await asyncio.shield(lookup)).addresses or ()

    async def close(self) -> None:
        tasks = [*self._lookups.values(), *filter(None, [self._probe])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if "_name_servers" in vars(self):
            await self._name_servers.close()

    def _known(self, host: str) -> _Answer | None:
        answer = self._answers.recall(host)
        if answer is not None and answer.expires > monotonic():
            return answer
        addresses = _fixed_addresses(host)
        return self._answers.keep(host, _Answer(math.inf, addresses)) if addresses else None

    def _start(self, host: str, worked: bool) -> asyncio.Task[_Answer]:
        if (lookup := self._lookups.get(host)) is None:
            earlier = self._answers.recall(host)
            worked = worked or bool(earlier and earlier.worked)
            lookup = self._lookups[host] = asyncio.create_task(self._look_up(host, worked))
            lookup.add_done_callback(lambda _: self._lookups.pop(host))
        return lookup

    def _start_probe(self) -> asyncio.Task[None]:
        async def probe() -> None:
            self._note_silence(not await self._name_servers.are_answering())

        if self._probe is None or (self._probe.done() and self._probe_expires < monotonic()):
            self._probe = asyncio.create_task(probe())
        return self._probe

    def _note_silence(self, silent: bool) -> None:
        self._silent, self._probe_expires = silent, monotonic() + PROBE_TTL

    async def _look_up(self, host: str, worked: bool) -> _Answer:
        from aiodns.error import DNSError

        from webcrawl.net.name_servers import ABSENT, SLOW

        slow_at = monotonic() + SLOW
        try:
            async with asyncio.timeout(SLOW + self._timeout):
                found = await self._name_servers.ask(host)
        except TimeoutError:
            answer = _failure(_NO_ANSWER, lasting=False)
        except ValueError:
            answer = _failure("not a valid host name", lasting=True)
        except DNSError as problem:
            if problem.args[0] in ABSENT:
                answer = _failure("no such name", lasting=not worked)
                if worked:  # c-ares would repeat that for up to an hour
                    self._name_servers.forget_answers()
            else:  # a late failure is that of a server which got no answer itself
                cause = _NO_ANSWER if monotonic() > slow_at else problem.args[1]
                answer = _failure(cause, lasting=False)
        else:
            if monotonic() > slow_at:  # a quick answer may be from the hosts file
                self._note_silence(False)
            # Many machines have an IPv6 address but no route, so IPv4 goes first.
            nodes = [node for part in found for node in part.nodes]
            nodes.sort(key=lambda node: node.family != socket.AF_INET)
            addresses = tuple(dict.fromkeys(os.fsdecode(node.addr[0]) for node in nodes))
            aliases = (alias.ttl for part in found for alias in part.cnames)
            ttl = min([MAX_TTL, *(node.ttl for node in nodes), *aliases])
            answer = _Answer(monotonic() + max(ttl, MIN_TTL), addresses or None, "no address")
        return self._answers.keep(host, answer._replace(worked=worked or bool(answer.addresses)))


def checked_server(server: str) -> str:
    server = str(server).strip()
    address, _, port = server.rpartition(":")
    if ip_literal(server) or (ip_literal(address) and port.isdecimal() and int(port) < 65_536):
        return server
    raise UserError(f"DNS_SERVERS: {server!r} is not an IP address with an optional port")


def _failure(problem: str, lasting: bool) -> _Answer:
    ttl = NO_SUCH_NAME_TTL if lasting else NO_ANSWER_TTL
    return _Answer(monotonic() + ttl, None, problem, lasting)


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
