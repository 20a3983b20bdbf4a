"""A name leads to whichever server is the primary, but open connections stay where they were."""

import random
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from webcrawl.cluster import redis_access
from webcrawl.cluster.redis_access import RedisAccess
from webcrawl.errors import UserError


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target.port)) as onward:
            threading.Thread(target=copy, args=(onward, self.request), daemon=True).start()
            copy(self.request, onward)


@pytest.fixture
def endpoint():
    """Passes each new connection to its `target`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        server.url = f"redis://127.0.0.1:{server.server_address[1]}/0"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("stale_reads", ["yes", "no"], ids=["READONLY", "MASTERDOWN"])
def test_a_crawl_follows_a_failover(nodes, crawls, web, start_redis, endpoint, stale_reads):
    old = start_redis(repl_diskless_sync_delay=0, replica_serve_stale_data=stale_reads)
    new, endpoint.target = start_redis(), old
    new.client.replicaof("127.0.0.1", old.port)
    crawls.wait_for(lambda: new.client.info("replication")["master_link_status"] == "up")
    seeds, urls = nodes.sites(hosts=4, pages=15)
    process = nodes.start("a", seeds=seeds, REDIS_URL=endpoint.url)
    nodes.wait_for_pages("a")

    # The new primary misses the old one's last writes, and the old one never catches up.
    new.client.replicaof("NO", "ONE")
    nodes.wait_for_hits(10)
    new.client.rpush("broad:start_urls", pushed := web.site().page("/pushed"))
    old.client.config_set("masterauth", "wrong")
    old.client.replicaof("127.0.0.1", new.port)
    endpoint.target = new
    output = nodes.finish(process)

    assert "Waiting to" in output
    assert set(nodes.urls()) == {*urls, pushed}
    assert not new.client.exists("broad:start_urls")


def test_a_starting_node_waits_for_the_new_primary(start_redis, endpoint, monkeypatch):
    old, new = start_redis(), start_redis()
    old.client.replicaof("127.0.0.1", new.port)
    endpoint.target = old
    access = RedisAccess(endpoint.url, {})
    with monkeypatch.context() as patch, pytest.raises(UserError, match="is a replica"):
        patch.setattr(redis_access, "_BUSY_WAIT_SECONDS", 0.3)
        access.join("news")

    threading.Timer(0.3, setattr, [endpoint, "target", new]).start()

    assert access.join("news").id == RedisAccess(new.url, {}).board("news").id


def test_a_starting_node_waits_while_redis_loads_its_data(start_redis, monkeypatch):
    slowly = {"key_load_delay": 10_000, "loading_process_events_interval_bytes": 1024}
    redis = start_redis(appendonly="no", **slowly)
    board = RedisAccess(redis.url, {}).join("news")
    redis.client.mset({str(n): random.Random(n).randbytes(2000) for n in range(100)})
    redis.client.save()
    redis.kill()
    monkeypatch.setattr(redis_access, "_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(redis.client, "ping", redis.client.info)  # INFO is answered meanwhile
    redis.start()
    assert redis.client.info()["loading"]

    assert RedisAccess(redis.url, {}).join("news").id == board.id
