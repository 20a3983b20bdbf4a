import asyncio
import gzip
import random
import subprocess
import sys
import tracemalloc

import pytest
from fastwarc.warc import ArchiveIterator as FastIterator
from warcio import ArchiveIterator

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, WarcPosition, parse_headers
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc import iter_responses, read_exchange
from webcrawl.storage.warc_http import request_key
from webcrawl.storage.warc_records import payload_digest
from webcrawl.storage.warc_writer import WarcWriter

GET = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"


def exchange(url="http://a.test/", body=b"<p>hi", head=OK, request_head=GET, **more):
    headers = parse_headers(b"\r\n".join(head.splitlines()))
    more = {"status": 200, "fetched_at": 1_800_000_000.25, **more}
    return Exchange(url, request_head=request_head, head=head, headers=headers, body=body, **more)


class Archive:
    def __init__(self, folder, rotate_at=10**9):
        self.folder = folder
        self.outputs = Outputs(folder, "0", {})
        self.writer = WarcWriter(self.outputs, rotate_at, {"software": "webcrawl"})

    def write(self, *args, **kwargs):
        position = self.writer.write(exchange(*args, **kwargs))
        self.outputs.flush()
        return position

    def paths(self):
        return [self.folder / name for name in self.outputs.flush()]

    def text(self):
        return b"".join(gzip.decompress(path.read_bytes()) for path in self.paths())

    def write_file(self, path):
        sent = exchange(body=b"", body_file=path)
        position = asyncio.run(self.writer.write_in_thread(sent, payload_digest(sent)))
        self.outputs.flush()
        return position

    def check(self):
        command = [sys.executable, "-c", "from warcio.cli import main; main()", "check", "-v"]
        result = subprocess.run([*command, *self.paths()], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
        assert "digest pass" in result.stdout
        for path in self.paths():
            with path.open("rb") as file:
                assert all(r.verify_block_digest() for r in FastIterator(file, parse_http=False))


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    yield archive
    archive.outputs.close()


def test_an_exchange_comes_back_as_it_went_in(archive):
    sent = exchange(address="192.0.2.1", body=gzip.compress(b"page"))
    position = archive.writer.write(sent)
    archive.check()
    assert read_exchange(archive.folder, position) == sent
    assert read_exchange(archive.folder, position, max_body=3).body == sent.body[:3]


def test_bodies_of_every_size_across_rotating_files(tmp_path):
    archive, chance = Archive(tmp_path, rotate_at=150_000), random.Random(1)
    sizes = [0, 1, 200_000, *range(64_900, 65_100, 7), *(chance.randrange(9999) for _ in range(30))]
    bodies = [chance.choice([b"", b"\x1f\x8b"]) + chance.randbytes(size) for size in sizes]
    positions = [archive.write(f"http://a.test/{n}", body) for n, body in enumerate(bodies)]
    archive.check()
    assert [read_exchange(tmp_path, position).body for position in positions] == bodies
    assert [response.position for response in iter_responses(tmp_path)] == positions
    assert len(archive.paths()) > 5
    ids = []
    for path in archive.paths():
        with path.open("rb") as file:
            records = [record.rec_headers for record in ArchiveIterator(file)]
        assert records[0]["WARC-Filename"] == path.name
        for response, request in zip(records[1::2], records[2::2], strict=True):
            assert request["WARC-Concurrent-To"] == response["WARC-Record-ID"]
        ids += [record["WARC-Record-ID"] for record in records]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/2 200 \r\ncontent-type: text/html\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Type: text/html\r\n\r\n",
        b"HTTP/1.0 200\nContent-Type: text/html\n\n",
        b"HTTP/1.1 200 OK\r\nX: a\r\n \r\n\tb\r\nno colon\r\nContent-Type: text/html\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\x0c\r\n\xa0\r\nContent-Type: text/html\r\n\r\n",
        b"ICY 200 OK\r\nContent-Type: text/html\r\n\r\n",
    ],
)
def test_other_readers_find_the_payload_after_any_head(archive, head):
    body = b"2\r\nhi\r\n0\r\n\r\n"
    position = archive.write(head=head, body=body)
    archive.check()
    with archive.paths()[0].open("rb") as file:
        found = [
            (r.http_headers["Content-Type"], r.content_stream().read())
            for r in ArchiveIterator(file, verify_http=True)
            if r.rec_type == "response"
        ]
        file.seek(position.offset)
        record = next(iter(FastIterator(file)))
        assert (record.http_headers.status_code, record.reader.read()) == (200, body)
    assert found == [("text/html", body)]
    assert read_exchange(archive.folder, position).body == body


def test_protocol_truncation_and_renamed_headers_are_restored(archive):
    position = archive.write(
        head=b"HTTP/2 200 \r\ncontent-length: 999\r\n\r\n",
        request_head=b"GET / HTTP/2\r\nhost: a.test\r\n\r\n",
        protocol="HTTP/2",
        truncated="time",
    )
    for expected in (b"X-Crawler-content-length: 999", b"WARC-Truncated: time", b"/ HTTP/1.1"):
        assert expected in archive.text()
    back = read_exchange(archive.folder, position)
    assert (back.protocol, back.truncated) == ("HTTP/2", "time")
    assert back.header(b"content-length") == b"999"


def test_credentials_stay_out(archive):
    archive.write(
        "http://me:hunter2@a.test/login?to=a@b",
        head=b"HTTP/1.1 302 Found\r\nSet-Cookie: sid=hunter2; Path=/\r\n"
        b"Location: http://me:hunter2@a.test/\r\n\r\n",
        request_head=b"POST /login HTTP/1.1\r\nauthorization: Basic hunter2\r\n"
        b"Proxy-Authorization: hunter2\r\nCookie: a=hunter2; hunter2\r\nX-Api-Key: hunter2\r\n"
        b"Referer: http://me:hunter2@a.test/\r\nContent-Length: 23\r\n\r\n",
        request_body=b"user=me&password=hunter2",
    )
    archive.check()
    assert b"hunter2" not in archive.text()
    assert b"sid=redacted; Path=/" in archive.text()
    [response] = iter_responses(archive.folder)
    assert response.url == "http://a.test/login?to=a@b"
    # The digest gives no way to test a guess at the password.
    assert response.key == request_key("POST", response.url, b"user=me&password=guess")
    assert response.key != request_key("POST", response.url, b"user=you&password=hunter2")


SECRET_HEADERS = """Authorization Proxy-Authorization Authentication-Info X-Auth-Token X-Auth X-JWT
    X-CSRF-Token X-XSRF X-Amz-Security-Token X-Session-Id Mcp-Session-Id x_api_key X-SID Set-Cookie
    Access-Token Ocp-Apim-Subscription-Key X-Client-Secret X-Middleware-Set-Cookie X-WP-Nonce"""
PLAIN_HEADERS = """WWW-Authenticate Proxy-Authenticate Access-Control-Allow-Credentials X-Author
    Access-Control-Allow-Headers Surrogate-Key X-RateLimit-Remaining-Tokens X-Next-Page-Token
    X-Inside Keep-Alive ETag"""


@pytest.mark.parametrize("line", ["{}: {}\r\n", "{} :{}\n", "{}: a\r\n\t{}\r\n"])
def test_credentials_in_responses_stay_out_and_other_headers_stay_in(archive, line):
    lines = [line.format(name, "hunter2") for name in SECRET_HEADERS.split()]
    lines += [line.format(name, "readable") for name in PLAIN_HEADERS.split()]
    random.Random(1).shuffle(lines)
    first = exchange(head=f"HTTP/1.1 200 OK\r\n{''.join(lines)}\r\n".encode())
    original = archive.writer.write(first, digest := payload_digest(first))
    archive.writer.write_revisit(first, digest, original, first.url, first.fetched_at)

    archive.check()
    assert b"hunter2" not in archive.text()
    assert archive.text().count(b"readable") == 2 * len(PLAIN_HEADERS.split())
    assert read_exchange(archive.folder, original).header(b"x-auth-token") == b"redacted"


def test_request_keys_tell_requests_apart():
    bodies = [b"", b"page=1", b"page=2", b"passengers=1", b"passengers=2", b'{"page": 1}']
    keys = {request_key(m, "http://a.test/", body) for m in ("GET", "POST") for body in bodies}
    assert len(keys) == 12
    assert request_key("get", "http://u:p@a.test/#top", b"") in keys


def test_a_url_cannot_add_fields(archive):
    url = "http://a.test/سلام x\r\nWARC-Type: evil"
    archive.write(url, request_head=b"")
    assert b"\nWARC-Type: evil" not in archive.text()
    assert [r.key for r in iter_responses(archive.folder)] == [request_key("GET", url, b"")]


def test_revisits_lead_to_the_payload(archive):
    first, writer = exchange(), archive.writer
    digest = payload_digest(first)
    original = writer.write(first, digest)
    copy = writer.write_revisit(
        exchange("http://a.test/copy"), digest, original, first.url, first.fetched_at
    )
    unchanged = exchange(head=b"HTTP/1.1 304 Not Modified\r\n\r\n", body=b"", status=304)
    unchanged.fetched_at += 60
    later = writer.write_revisit(unchanged, digest, copy, first.url, first.fetched_at, True)
    archive.check()
    assert archive.text().count(first.body) == 1
    assert read_exchange(archive.folder, copy) == exchange("http://a.test/copy")
    assert read_exchange(archive.folder, later) == exchange(fetched_at=unchanged.fetched_at)
    assert [(r.status, r.date, r.position) for r in iter_responses(archive.folder)] == [
        (200, first.fetched_at, original),
        (200, first.fetched_at, copy),
        (304, unchanged.fetched_at, later),
    ]


def test_a_large_body_streams(archive):
    path = archive.folder / "video"
    path.write_bytes(random.Random(2).randbytes(1 << 20) * 24)
    tracemalloc.start()
    position = archive.write_file(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20
    archive.check()
    assert read_exchange(archive.folder, position).body == path.read_bytes()


def test_a_missing_body_file_costs_only_its_page(archive):
    with pytest.raises(FileNotFoundError):
        archive.write_file(archive.folder / "gone")
    archive.write()
    archive.check()


def test_reading_stops_at_the_committed_length_or_a_torn_end(archive):
    first = archive.write()
    committed = archive.outputs.flush()
    archive.write("http://a.test/2", random.Random(3).randbytes(3000))
    assert [r.position for r in iter_responses(archive.folder, committed)] == [first]
    [path] = archive.paths()
    whole = path.read_bytes()
    for cut in range(committed[first.file], len(whole) - 600, 53):
        path.write_bytes(whole[:cut])
        assert [r.position for r in iter_responses(archive.folder)] == [first]


def test_a_wrong_position_is_named(archive):
    good = archive.write()
    for bad in (good._replace(offset=7), WarcPosition("../x.warc.gz", 0, 1)):
        with pytest.raises(UserError, match=r"\.warc\.gz"):
            read_exchange(archive.folder, bad)
