"""A crawl folder or a Redis state that a released webcrawl wrote opens, whole, in this one.

The samples in formats/ are never rewritten. For a new format, add its own with
`python -m tests.test_formats`.
"""

import shutil
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import redis
from msgspec import msgpack

from tests.conftest import Crawls
from webcrawl.storage.folder import FORMAT
from webcrawl.testing import prose
from webcrawl.testing.redis_server import RedisServer

SAMPLES = Path(__file__).parent
PAGES, FETCHED_BEFORE = 12, 5
#: The samples hold URLs, so each kind's site has an address of its own, outside the usual ports.
FOLDER_SITE, REDIS_SITE = ("127.99.0.1", 28411), ("127.99.0.2", 28412)
NARROW_SITE = "127.99.0.3", 28413


@contextmanager
def site_at(address):
    """Gives its pages' URLs, and the list of those that are asked for."""
    origin, asked = "http://{}:{}".format(*address), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path[1:].isdigit():
                self.send_error(404)
                return
            asked.append(origin + self.path)
            first = 2 * int(self.path[1:]) + 1
            links = "".join(f"<a href=/{n}>more</a>" for n in (first, first + 1) if n < PAGES)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Set-Cookie", "visitor=1")
            self.end_headers()
            self.wfile.write(f"<p>{prose(self.path)}</p>{links}".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(address, Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield [f"{origin}/{n}" for n in range(PAGES)], asked
        finally:
            server.shutdown()


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("folder-*")), ids=lambda path: path.name)
def test_a_released_crawl_folder_resumes(crawls, sample):
    with tarfile.open(sample) as archive:
        archive.extractall(crawls.folder, filter="data")
    with site_at(FOLDER_SITE) as (urls, asked):
        crawls.run(max_pages=100)

    assert crawls.urls() == sorted(urls)
    assert [crawls.archived()[url] for url in urls] == [1] * PAGES
    assert len(asked) == PAGES - FETCHED_BEFORE


def test_a_released_crawl_can_be_widened(crawls):
    """The sample is a finished crawl of three pages, with max_depth=1."""
    with tarfile.open(SAMPLES / "narrow-1.tar.gz") as archive:
        archive.extractall(crawls.folder, filter="data")
    with site_at(NARROW_SITE) as (urls, asked):
        crawls.run(max_depth="none")

    assert crawls.urls() == sorted(urls)
    assert len(asked) == PAGES - 3


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("redis-*")), ids=lambda path: path.name)
def test_a_released_redis_state_is_joined(crawls, tmp_path, missing, sample):
    if not shutil.which("redis-server"):
        missing("redis-server is not installed")
    with RedisServer(tmp_path) as server, site_at(REDIS_SITE) as (urls, asked):
        client = redis.Redis.from_url(server.url)
        for command in msgpack.decode(sample.read_bytes()):
            client.execute_command(*command)
        crawls.run(REDIS_URL=server.url, max_pages=100)

    assert len(asked) == len(set(asked) & set(urls)) == PAGES - FETCHED_BEFORE
    assert crawls.urls() == sorted(asked)


def _commands_to_restore(client):
    for key in sorted(client.scan_iter()):
        kind = client.type(key)
        if kind == b"hash":
            yield from (("HSET", key, *pair) for pair in client.hgetall(key).items())
        elif kind == b"stream":
            yield from (("XADD", key, id, "", entry[b""]) for id, entry in client.xrange(key))
        else:
            yield "SET", key, client.get(key)


def write_samples():
    options = {"max_pages": FETCHED_BEFORE, "extra": ["-s", "PROGRESS_ENABLED=False"]}
    with tempfile.TemporaryDirectory() as home, site_at(FOLDER_SITE) as (urls, _):
        crawls = Crawls(Path(home))
        crawls.run(seeds=urls[0], **options)
        with tarfile.open(SAMPLES / f"folder-{FORMAT}.tar.gz", "x:gz") as archive:
            # RocksDB's own log describes the machine, and is not part of the format.
            archive.add(crawls.folder, ".", filter=lambda f: None if "/LOG" in f.name else f)
    with (
        tempfile.TemporaryDirectory() as home,
        RedisServer(Path(home)) as server,
        site_at(REDIS_SITE) as (urls, _),
        (SAMPLES / f"redis-{FORMAT}.msgpack").open("xb") as sample,
    ):
        Crawls(Path(home)).run(seeds=urls[0], REDIS_URL=server.url, **options)
        sample.write(msgpack.encode(list(_commands_to_restore(redis.Redis.from_url(server.url)))))


if __name__ == "__main__":
    write_samples()
