import asyncio
import socket
import struct

import pytest

from webcrawl.errors import UserError
from webcrawl.net import dns, name_servers
from webcrawl.net.dns import Resolver
from webcrawl.net.errors import FetchError

A, AAAA = 1, 28
SERVFAIL, NXDOMAIN = 2, 3


class NameServer(asyncio.DatagramProtocol):
    """Answers from `zone`: a list of addresses, an error code, or None for silence."""

    def __init__(self, zone, ttl):
        self.zone, self.ttl, self.asked = zone, ttl, []
        #: Seconds by name, and how many of the next packets are lost.
        self.delays, self.losses = {}, 0

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, sender):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += size + 1
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        if kind == A:
            self.asked.append(name)
        entry = self.zone.get(name, NXDOMAIN)
        if entry == "IPv4 fails":
            entry = SERVFAIL if kind == A else []
        self.losses -= 1
        if entry is None or self.losses >= 0:
            return
        code, addresses = (entry, []) if isinstance(entry, int) else (0, entry)
        family = socket.AF_INET if kind == A else socket.AF_INET6
        packed = [socket.inet_pton(family, a) for a in addresses if (":" in a) == (kind == AAAA)]
        records = [struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(p)) + p for p in packed]
        counts = len(records), 0
        if code == NXDOMAIN:  # the zone's SOA record lets c-ares remember that for an hour
            soa = b"\0\0" + struct.pack("!5I", 1, 3600, 3600, 3600, 3600)
            records, counts = [b"\0" + struct.pack("!HHIH", 6, 1, 3600, len(soa)) + soa], (0, 1)
        head = query[:2] + struct.pack("!5H", 0x8180 | code, 1, *counts, 0)
        reply = head + query[12 : at + 5] + b"".join(records)
        delay = 0.05 if entry == [] else self.delays.get(name, 0)
        asyncio.get_running_loop().call_later(delay, self.transport.sendto, reply, sender)


def run(story, zone, ttl=300, size=10, timeout=20):
    async def main():
        transport, server = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: NameServer(zone, ttl), local_addr=("127.0.0.1", 0)
        )
        resolver = Resolver(size, timeout, [f"127.0.0.1:{transport.get_extra_info('sockname')[1]}"])
        try:
            await story(resolver, server)
        finally:
            await resolver.close()
            transport.close()

    asyncio.run(main())


async def failure(resolver, host):
    with pytest.raises(FetchError) as caught:
        await resolver.resolve(host)
    assert caught.value.cause == "dns"
    assert resolver.cached(host) is None
    return caught.value


def test_lookups_of_one_name_share_a_query_and_survive_a_cancelled_caller():
    async def story(resolver, server):
        assert resolver.cached("a.test") is None
        first, *rest = [asyncio.create_task(resolver.resolve("a.test")) for _ in range(5)]
        await asyncio.sleep(0)
        first.cancel()
        assert set(await asyncio.gather(*rest)) == {("127.0.0.5", "::1")}
        assert resolver.cached("a.test") == ("127.0.0.5", "::1")
        assert server.asked == ["a.test"]
        assert await resolver.resolve("six.test") == ("::1",)

    run(story, {"a.test": ["::1", "127.0.0.5"], "six.test": ["::1"]})


def test_answers_and_failures_each_last_their_own_time(monkeypatch):
    now = [0]
    monkeypatch.setattr(dns, "monotonic", lambda: now[0])
    monkeypatch.setattr(name_servers, "_LOOKUPS_PER_CHANNEL", 1)  # c-ares caches on the real clock

    async def story(resolver, server):
        await resolver.resolve("a.test")
        assert (await failure(resolver, "gone.test")).lasting
        assert not (await failure(resolver, "sick.test")).lasting
        server.zone = {name: ["127.0.0.6"] for name in ("a.test", "gone.test", "sick.test")}
        await failure(resolver, "sick.test")
        now[0] = 59
        assert await resolver.resolve("sick.test") == ("127.0.0.6",)
        assert resolver.cached("a.test") == ("127.0.0.5",)
        now[0] = 61
        assert await resolver.resolve("a.test") == ("127.0.0.6",)
        await failure(resolver, "gone.test")
        now[0] = 301
        assert await resolver.resolve("gone.test") == ("127.0.0.6",)

    run(story, {"a.test": ["127.0.0.5"], "sick.test": SERVFAIL}, ttl=60)


def test_slow_names_resolve_however_quick_the_others_were_and_a_lost_packet_is_resent():
    async def story(resolver, server):
        for name in "abcde":
            await resolver.resolve(f"{name}.test")
        server.losses = 4  # both queries, and both again from the socket that stays open
        assert await asyncio.wait_for(resolver.resolve("f.test"), 4) == ("127.0.0.5", "::1")
        # Even a new channel waits only five seconds.
        server.delays = {"slow.test": 5.3, "gone.test": 2}
        slow, gone = await asyncio.gather(
            resolver.resolve("slow.test"), failure(resolver, "gone.test")
        )
        assert slow == ("127.0.0.5", "::1")
        assert gone.lasting

    names = [*"abcdef", "slow"]
    run(story, {f"{name}.test": ["127.0.0.5", "::1"] for name in names}, timeout=7)


def test_a_name_that_has_worked_is_soon_asked_for_again(monkeypatch):
    now = [0]
    monkeypatch.setattr(dns, "monotonic", lambda: now[0])

    async def story(resolver, server):
        await resolver.resolve("a.test")
        server.zone, now[0] = {}, 2
        assert not (await failure(resolver, "a.test")).lasting
        assert await resolver.try_resolve("earlier-run.test", worked=True) == ()
        now[0] = 4
        assert not (await failure(resolver, "a.test")).lasting
        server.zone, now[0] = dict.fromkeys(["a.test", "earlier-run.test"], ("127.0.0.6",)), 6
        for name in server.zone:
            assert await resolver.resolve(name) == ("127.0.0.6",)

    run(story, {"a.test": ["127.0.0.5"]}, ttl=0)


def test_a_caller_with_a_proxy_waits_for_a_slow_name_but_not_for_silent_servers(monkeypatch):
    monkeypatch.setattr(name_servers, "_PROBE_SECONDS", 0.5)

    async def slow_name(resolver, server):
        server.delays["inside.test"] = 1.2
        assert await resolver.try_resolve("inside.test") == ("127.0.0.5",)

    async def silence(resolver, server):
        server.losses = 10**6
        async with asyncio.timeout(15):  # each lookup may take 20 s
            for name in ["a.test", "b.test", "inside.test"] * 100:
                assert await resolver.try_resolve(name) == ()
        server.losses = 0
        await resolver.resolve("inside.test")
        assert await resolver.try_resolve("inside.test") == ("127.0.0.5",)

    for story in slow_name, silence:
        run(story, {"inside.test": ["127.0.0.5"]})


def test_a_silent_server_is_a_passing_failure():
    async def story(resolver, _):
        assert not (await failure(resolver, "a.test")).lasting

    run(story, {"a.test": None}, timeout=0.3)


def test_a_failed_query_is_not_hidden_by_a_later_empty_answer():
    async def story(resolver, _):
        assert not (await failure(resolver, "half.test")).lasting
        assert (await failure(resolver, "empty.test")).lasting

    run(story, {"half.test": "IPv4 fails", "empty.test": []})


def test_literals_localhost_and_impossible_names_ask_nobody():
    async def story(resolver, server):
        assert resolver.cached("127.0.0.9") == ("127.0.0.9",)
        assert resolver.cached("[0:0::1]") == await resolver.resolve("::1") == ("::1",)
        assert resolver.cached("app.localhost") == ("127.0.0.1", "::1")
        for name in ("a..test", "x" * 70 + ".test"):
            assert (await failure(resolver, name)).lasting
        assert server.asked == []

    run(story, {})


def test_the_least_recently_used_name_is_forgotten():
    async def story(resolver, _):
        for name in ("a.test", "b.test", "a.test", "c.test"):
            await resolver.resolve(name)
        assert [bool(resolver.cached(f"{name}.test")) for name in "abc"] == [True, False, True]

    run(story, {f"{name}.test": ["127.0.0.5"] for name in "abc"}, size=2)


def test_a_bad_server_is_refused_at_once():
    with pytest.raises(UserError, match="not a server"):
        Resolver(1, 1, ["not a server"])
