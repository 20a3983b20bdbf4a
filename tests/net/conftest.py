import asyncio
import socket
from urllib.parse import urlsplit

import pytest
import uvloop

from webcrawl.net.call import Call
from webcrawl.net.client import HttpClient
from webcrawl.testing import Web


class Fetcher:
    """One client on one loop, called from plain test functions."""

    def __init__(self, runner):
        self.run = runner.run
        self.client = HttpClient(connections=8)

    def __call__(self, url, **options):
        options.setdefault("timeout", 20)
        if "addresses" not in options and "proxy" not in options:
            options["addresses"] = [urlsplit(url).hostname]
        return self.run(self.client.fetch(Call(url, **options)))


@pytest.fixture
def secure_web(monkeypatch):
    with Web(tls=True) as web:
        monkeypatch.setenv("SSL_CERT_FILE", str(web.certificate))
        yield web


@pytest.fixture
def site():
    with Web() as web:
        yield web.site()


@pytest.fixture
def fetch():
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        fetcher = Fetcher(runner)
        yield fetcher
        runner.run(fetcher.client.close())


@pytest.fixture
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
