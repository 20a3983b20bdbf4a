import asyncio
import gzip
import itertools
import socket
import time
from pathlib import Path

import pytest

from webcrawl.errors import UserError
from webcrawl.net.call import Call
from webcrawl.net.client import HttpClient
from webcrawl.net.errors import FetchError
from webcrawl.testing import Reply, Web

both_readers = pytest.mark.parametrize("lenient", [False, True])
HEAD = b"HTTP/1.1 200 OK\r\n"


def failure(fetch, url, **options):
    with pytest.raises(FetchError) as caught:
        fetch(url, **options)
    return caught.value


@both_readers
def test_a_response_comes_back_as_it_crossed_the_wire(fetch, site, lenient):
    packed = gzip.compress(b"hello")
    headers = [("Content-Encoding", "gzip"), ("Set-Cookie", "a=1"), ("set-cookie", "b=2")]
    url = site.add("/", Reply(packed, 301, [*headers, ("Location", "/next")]))
    got = fetch(url, lenient=lenient)
    assert (got.status, got.body, got.truncated, got.address) == (301, packed, None, site.host)
    assert got.headers[b"set-cookie"] == [b"a=1", b"b=2"]
    assert got.head.startswith(b"HTTP/1.1 301 Moved Permanently\r\nContent-Encoding: gzip\r\n")
    assert got.head.endswith(b"\r\n\r\n")
    assert site.requested() == ["/"]


@both_readers
def test_the_recorded_request_is_the_one_the_server_read(fetch, site, lenient):
    given = [b"Connection: keep-alive", b"Accept: */*", b"Empty:", b"Cookie: a", b"Host: b.test"]
    given += [b"Content-Type: a/b", b"User-Agent: x", b"Content-Length: 99", b"TE: trailers"]
    calls = [("POST", b"a\0b"), ("GET", b""), ("PUT", b"x" * 2_000_000), ("HEAD", b"")]
    calls += [("DELETE", b""), ("POST", b""), ("GET", b"query"), ("GET", b"")]
    for (method, body), headers in itertools.product(calls, (given, [])):
        got = fetch(site.url(), method=method, body=body, headers=headers, lenient=lenient)
        hit = site.hits[-1]
        assert (hit.head, hit.method, hit.body) == (got.request_head, method, body)
        assert bool(got.body) == (method != "HEAD")
    assert set(hit.headers) - {"connection"} == {"host"}


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a/../b/./c//d", "/a/../b/./c//d"),
        ("/[1-3]{a,b}?x=%zz&y=%2f|", "/[1-3]{a,b}?x=%zz&y=%2f|"),
        ("/a?", "/a?"),
        ("?q#part", "/?q"),
        ("/é b\r\nX: 1", "/%C3%A9%20b%0D%0AX:%201"),
    ],
)
def test_the_target_is_sent_as_written(fetch, site, written, sent):
    fetch(site.url(written))
    assert site.requested() == [sent]


@both_readers
def test_a_header_cannot_become_two(fetch, site, lenient):
    headers = [b"A: 1\r\nX: 2", b"B: 1\nX: 2\0", b"C\r\nX: 2", b"Proxy-Authorization: secret"]
    fetch(site.url().replace("//", "//user:secret@"), headers=headers, lenient=lenient)
    assert set(site.hits[0].headers) - {"connection"} == {"host", "a", "b"}


@pytest.mark.parametrize("url", ["file:///nothing", "ftp://a.test/", "http://a b/", "http:///"])
def test_only_http_urls_are_fetched(fetch, url):
    assert failure(fetch, url, addresses=[]).lasting


def test_only_the_given_addresses_are_dialled(fetch, site):
    by_name = f"http://localhost:{site.port}/"
    assert fetch(by_name, addresses=[site.host]).status == 404
    assert failure(fetch, by_name, addresses=[]).cause == "dns"
    assert failure(fetch, by_name, addresses=["localhost"]).cause == "dns"
    with socket.socket() as elsewhere:
        elsewhere.bind(("127.0.0.1", site.port))
        # The open connection to the same name is not reused, as it goes to another address.
        assert failure(fetch, by_name, addresses=["127.0.0.1"]).cause == "refused"
        assert fetch(by_name, addresses=["127.0.0.1", site.host]).address == site.host
    assert [hit.headers["host"] for hit in site.hits] == [f"localhost:{site.port}"] * 2


def test_an_address_that_hangs_is_passed_over_and_then_tried_last(secure_web, fetch):
    fetch.client, site = HttpClient(connections=1), secure_web.site()
    url, addresses = f"https://localhost:{site.port}/", ["127.0.0.1", site.host]
    with socket.create_server(("127.0.0.1", site.port)) as silent:
        assert fetch(url, addresses=addresses, timeout=3).address == site.host
        silent.accept()[0].close()
        assert fetch(url, addresses=addresses).address == site.host
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_connection_is_reused_and_can_be_bound(fetch, site):
    for bind_address in (None, None, site.host):
        fetch(site.url(), bind_address=bind_address)
    first, second, bound = (hit.connection for hit in site.hits)
    assert first == second != bound


def test_proxy_variables_are_not_read(fetch, site, monkeypatch, closed_port):
    for name in ("http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "*")
    assert fetch(site.url()).status == 404
    assert failure(fetch, site.url(), proxy=f"127.0.0.1:{closed_port}").cause == "proxy"


@both_readers
def test_failures_name_their_cause(fetch, site, closed_port, lenient):
    causes = {
        f"http://127.0.0.1:{closed_port}/": "refused",
        site.add("/empty", Reply(raw=b"")): "disconnect",
        site.add("/half", Reply(raw=HEAD + b"Server: x\r\n")): "disconnect",
        site.add("/other", Reply(raw=b"SSH-2.0-server\r\n")): "malformed",
        site.url().replace("http", "https"): "timeout",
    }
    for url, cause in causes.items():
        timeout = 0.2 if cause == "timeout" else 20
        assert failure(fetch, url, lenient=lenient, timeout=timeout).cause == cause
    slow = site.add("/slow", Reply(delay=60))
    assert failure(fetch, slow, lenient=lenient, timeout=0.2).cause == "timeout"


@both_readers
def test_a_body_that_stops_early_is_kept_and_marked(fetch, site, lenient):
    endless = site.add("/endless", lambda _: Reply(itertools.repeat(b"x" * 9000, 10_000)))
    got = fetch(endless, max_bytes=100_000, lenient=lenient)
    assert (len(got.body), got.truncated) == (100_000, "length")

    exact = site.add("/exact", Reply(b"12345"))
    assert fetch(exact, max_bytes=5, lenient=lenient).truncated is None
    assert fetch(exact, max_bytes=4, lenient=lenient).body == b"1234"

    stalled = site.add("/stalled", Reply(raw=[HEAD + b"\r\nstart", b"end"], pace=60))
    got = fetch(stalled, timeout=1, lenient=lenient)
    assert (got.body, got.truncated) == (b"start", "time")

    for framing in (b"Content-Length: 9\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n9\r\n"):
        got = fetch(site.add("/cut", Reply(raw=HEAD + framing + b"start")), lenient=lenient)
        assert (got.body, got.truncated) == (b"start", "disconnect")


@both_readers
def test_interim_heads_and_trailers_are_left_out(fetch, site, lenient):
    head = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
    raw = b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + head + b"2\r\nhi\r\n0\r\nSum: 1\r\n\r\n"
    seen = []
    got = fetch(site.add("/", Reply(raw=raw)), lenient=lenient, on_head=lambda s, _: seen.append(s))
    assert (got.head, got.body, list(got.headers)) == (head, b"hi", [b"transfer-encoding"])
    assert seen == [200]


@both_readers
def test_callbacks_stop_a_download_or_raise(fetch, site, lenient):
    url = site.add("/", Reply(raw=[HEAD + b"Kind: film\r\n\r\nstart", b"end"], pace=60))
    got = fetch(url, lenient=lenient, on_head=lambda _, headers: headers[b"kind"] == [b"film"])
    assert (got.body, got.truncated) == (b"", "length")
    got = fetch(url, lenient=lenient, on_data=lambda chunk: chunk == b"start")
    assert (got.body, got.truncated) == (b"start", "length")
    for name in ("on_head", "on_data"):
        with pytest.raises(ZeroDivisionError):
            fetch(url, lenient=lenient, **{name: lambda *_: 1 / 0})
    assert fetch(site.page("/after")).truncated is None


@both_readers
def test_times_agree_with_the_server(secure_web, fetch, lenient):
    fetch.client = HttpClient(connections=1)
    site = secure_web.site()
    before = time.monotonic()
    got = fetch(site.add("/", Reply([b"a"], delay=0.2, pace=0.4)), lenient=lenient)
    after = time.monotonic()
    assert before < got.sent_at <= site.hits[0].start
    assert 0.19 < got.latency < after - got.sent_at - 0.4
    assert abs(time.time() - got.fetched_at - (after - got.sent_at)) < 0.5


@both_readers
def test_certificates_are_checked(secure_web, fetch, monkeypatch, lenient):
    site = secure_web.site()
    url = site.page("/")
    fetch.client = HttpClient(connections=1)
    assert fetch(url, lenient=lenient).status == 200
    wrong_name = f"https://other.test:{site.port}/"
    errors = [failure(fetch, wrong_name, addresses=[site.host], lenient=lenient)]
    fetch.run(fetch.client.close())

    monkeypatch.delenv("SSL_CERT_FILE")
    fetch.client = HttpClient(connections=1)
    errors.append(failure(fetch, url, lenient=lenient))
    assert [(error.cause, error.lasting) for error in errors] == [("tls", True)] * 2
    fetch.run(fetch.client.close())

    fetch.client = HttpClient(connections=1, verify=False)
    assert fetch(url, lenient=lenient).status == 200


def test_a_missing_certificate_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(UserError, match=r"gone\.pem"):
        HttpClient(connections=1)


@both_readers
def test_cancelling_hangs_up(fetch, lenient):
    async def story():
        asked, hung_up = asyncio.Event(), asyncio.Event()

        async def serve(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            asked.set()
            await reader.read()
            hung_up.set()
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            call = Call(url, addresses=["127.0.0.1"], lenient=lenient)
            for stop in ("cancel", "close"):
                asked.clear()
                hung_up.clear()
                task = asyncio.create_task(fetch.client.fetch(call))
                await asked.wait()
                if stop == "cancel":
                    task.cancel()
                else:
                    await fetch.client.close()
                await asyncio.wait_for(hung_up.wait(), 20)
                await asyncio.wait([task], timeout=20)
                assert task.cancelled()

    fetch.run(story())


def test_the_pool_stays_bounded_over_many_hosts():
    def descriptors():
        return len(list(Path("/dev/fd").iterdir()))

    async def visit(site):
        client, before = HttpClient(connections=5), descriptors()
        for batch in range(10):
            names = [f"http://h{batch}-{n}.test:{site.port}/" for n in range(20)]
            await asyncio.gather(*(client.fetch(Call(u, addresses=[site.host])) for u in names))
        async with asyncio.timeout(20):  # the server's ends close a little later
            while descriptors() - before > 20:
                await asyncio.sleep(0.02)
        await client.close()

    with Web() as web:
        asyncio.run(visit(web.site()))
    assert len({hit.connection for hit in web.hits}) == 200
