"""The client against other people's servers: Hypercorn for HTTP/2, pproxy for proxies."""

import asyncio
import base64
import socket
import ssl
import threading

import hypercorn.asyncio
import pproxy
import pytest

from webcrawl.net.call import Call
from webcrawl.net.client import HttpClient
from webcrawl.net.errors import FetchError
from webcrawl.testing.certificates import Authority


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
    return authority


def test_http2_is_negotiated_and_shares_a_connection(authority):
    seen = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            seen.append(scope)
            body = (await receive())["body"] or b"x" * 200_000
            await send({"type": "http.response.start", "status": 200, "headers": [(b"a", b"1")]})
            await send({"type": "http.response.body", "body": body})

    async def story():
        listener = socket.create_server(("127.0.0.1", 0))
        url = f"https://localhost:{listener.getsockname()[1]}/a/../b?c"
        config, stop = hypercorn.Config(), asyncio.Event()
        config.bind = [f"fd://{listener.detach()}"]
        config.certfile = config.keyfile = str(authority.issue("127.0.0.1"))
        config.graceful_timeout = 1
        server = asyncio.create_task(
            hypercorn.asyncio.serve(app, config, shutdown_trigger=stop.wait)
        )
        client = HttpClient(connections=4)

        def fetch(**options):
            return client.fetch(Call(url, addresses=["127.0.0.1"], **options))

        first = await fetch(method="POST", body=b"hi", headers=[b"B: 2", b"Connection: keep-alive"])
        assert (first.protocol, first.body, first.header(b"a")) == ("HTTP/2", b"hi", b"1")
        assert first.request_head.startswith(b"POST /a/../b?c HTTP/2\r\n")
        assert b"Connection" not in first.request_head
        assert (seen[0]["raw_path"], seen[0]["query_string"]) == (b"/a/../b", b"c")
        assert {name for name, _ in seen[0]["headers"]} == {b"host", b"b", b"content-length"}

        *whole, cut = await asyncio.gather(fetch(), fetch(), fetch(max_bytes=10))
        assert [len(got.body) for got in whole] == [200_000] * 2
        assert (len(cut.body), cut.truncated) == (10, "length")
        assert len({scope["client"] for scope in seen}) == 1

        assert (await fetch(lenient=True)).protocol == "HTTP/1.1"
        await client.close()
        stop.set()
        await server

    asyncio.run(story())


@pytest.mark.parametrize("lenient", [False, True])
def test_tls_sessions_are_resumed_and_an_abrupt_close_ends_a_body(authority, fetch, lenient):
    context, resumed = authority.server_context("127.0.0.1"), []

    def serve(listener):
        for _ in range(2):
            with context.wrap_socket(listener.accept()[0], server_side=True) as peer:
                peer.recv(4096)
                resumed.append(peer.session_reused)
                peer.sendall(b"HTTP/1.0 200 OK\r\n\r\npage")  # and no close_notify

    fetch.client = HttpClient(connections=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
        got = [fetch(url), fetch(url, lenient=lenient)]
    assert [(each.body, each.truncated) for each in got] == [(b"page", None)] * 2
    assert lenient or resumed == [False, True]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_proxy_gets_the_password_and_the_origin_does_not(
    secure_web, site, tmp_path, monkeypatch, scheme, lenient
):
    authority = Authority(tmp_path)
    trusted = tmp_path / "both.pem"
    trusted.write_text(authority.certificate.read_text() + secure_web.certificate.read_text())
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))

    async def story():
        kind = "http+ssl" if scheme == "https" else scheme
        proxy = pproxy.Server(f"{kind}://127.0.0.1:1#user:p%41ss")
        proxy.port = 0
        if isinstance(proxy.sslserver, ssl.SSLContext):
            proxy.sslserver.load_cert_chain(authority.issue("127.0.0.1"))
        server = await proxy.start_server({"rserver": [], "authtime": -1})
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        client = HttpClient(connections=4)

        def fetch(url, account=b"", in_url=""):
            header = b"Basic " + base64.b64encode(account) if account else None
            via = f"{scheme}://{in_url}{address}"
            return client.fetch(Call(url, proxy=via, proxy_authorization=header, lenient=lenient))

        for origin in (site, secure_web.site()):
            url = origin.page("/", text="through")
            with pytest.raises(FetchError) as refusal:
                await fetch(url, b"user:wrong")
            assert refusal.value.cause == "proxy"
            assert not origin.hits
            for got in (
                await fetch(url, b"user:p%41ss"),
                await fetch(url, in_url="user:p%2541ss@"),
            ):
                assert b"through" in got.body
                assert got.head.startswith(b"HTTP/1.1 200 OK\r\nContent-Type")
                assert b"proxy" not in (got.request_head + origin.hits[-1].head).lower()
            direct = await client.fetch(Call(url, addresses=[origin.host]))
            assert direct.request_head == origin.hits[-1].head
        await client.close()
        server.close()

    asyncio.run(story())
