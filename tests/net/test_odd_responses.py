import gzip
from random import Random

import pytest

from webcrawl.net.errors import FetchError
from webcrawl.testing import Reply

OK = b"HTTP/1.1 200 OK\r\n"
PAGE = b"<p>the page</p>\n"
END = b"Kept: yes\r\n\r\n" + PAGE
CHUNKED = b"Kept: yes\r\nTransfer-Encoding: chunked\r\n\r\n"
PACKED = gzip.compress(PAGE)


def chunks(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


ODD = {
    "no colon": OK + b"stray words\r\n" + END,
    "folded": OK + b"A: 1\r\n  2\r\n" + END,
    "fold with nothing before": OK + b" A: 1\r\n" + END,
    "space before colon": OK + b"A b : 1\r\n" + END,
    "no name": OK + b": 1\r\n" + END,
    "NUL": OK + b"A: 1\x002\r\n" + END,
    "bare CR": OK + b"A: 1\r2\r\n" + END,
    "bare LF": (OK + END).replace(b"\r", b""),
    "no reason": b"HTTP/1.1 200\r\n" + END,
    "no status": b"HTTP/1.1 OK\r\n" + END,
    "lower case": b"http/1.1 200 ok\r\n" + END,
    "wide status": b"HTTP/1.1  200  OK\r\n" + END,
    "odd version": b"HTTP/1.2 200 OK\r\n" + END,
    "claims HTTP/2": b"HTTP/2.0 200 OK\r\n" + END,
    "space first": b" " + OK + END,
    "blank lines first": b"\r\n\r\n" + OK + END,
    "BOM first": b"\xef\xbb\xbf" + OK + END,
    "length twice": OK + b"Content-Length: 16\r\n" * 2 + END,
    "length as list": OK + b"Content-Length: 16, 16\r\n" + END,
    "lengths differ": OK + b"Content-Length: 16\r\nContent-Length: 3\r\n" + END,
    "length in words": OK + b"Content-Length: many\r\n" + END,
    "length negative": OK + b"Content-Length: -1\r\n" + END,
    "length empty": OK + b"Content-Length:\r\n" + END,
    "length huge": OK + b"Content-Length: " + b"9" * 5000 + b"\r\n" + END,
    "two locations": OK + b"Location: /a\r\nLocation: /b\r\n" + END,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + END,
    "unknown coding": OK + b"Transfer-Encoding: 8bit\r\n" + END,
    "coding not in ASCII": OK + b"Transfer-Encoding: \xff\xfe\r\n" + END,
    "chunked twice": OK + b"Transfer-Encoding: chunked\r\n" + CHUNKED + chunks(PAGE),
    "chunked and length": OK + b"Content-Length: 3\r\n" + CHUNKED + chunks(PAGE),
    "gzip in transfer": OK + b"Transfer-Encoding: gzip\r\n" + CHUNKED + chunks(PACKED),
    "not chunked after all": OK + CHUNKED + PAGE,
    "padded chunk size": OK + CHUNKED + b" 10 ;a=b\n" + PAGE + b"\n0\n\n",
    "long line": OK + b"A: " + b"x" * 200_000 + b"\r\n" + END,
    "many lines": OK + b"Set-Cookie: a=0123456789012345678901234567890\r\n" * 9000 + END,
}


def fetch_as_the_crawler_does(fetch, url):
    try:
        return fetch(url)
    except FetchError as error:
        if error.cause != "malformed":
            raise
    return fetch(url, lenient=True)


@pytest.mark.parametrize("name", ODD)
def test_an_odd_response_does_not_lose_the_page(fetch, site, name):
    got = fetch_as_the_crawler_does(fetch, site.add("/", Reply(raw=ODD[name])))
    assert (got.status, got.body, got.truncated) == (200, PAGE, None)
    assert got.header(b"kept") == b"yes"


def test_the_lenient_reader_does_not_mind_how_bytes_are_split(fetch, site):
    random = Random(1)
    for name, raw in ODD.items():
        cuts = [0, *sorted(random.sample(range(1, len(raw)), 8)), len(raw)]
        pieces = [raw[cuts[n] : cuts[n + 1]] for n in range(9)]
        got = fetch(site.add("/", Reply(raw=pieces, pace=0.001)), lenient=True)
        assert (got.body, got.truncated) == (PAGE, None), name


def test_a_message_holds_only_printable_text():
    assert str(FetchError("tls", "name \x1b[2J\udcff")) == "name ?[2J?"


def test_a_page_with_no_head_is_kept(fetch, site):
    got = fetch_as_the_crawler_does(fetch, site.add("/", Reply(raw=PAGE)))
    assert (got.status, got.body, got.protocol) == (200, PAGE, "HTTP/0.9")


@pytest.mark.parametrize("piece", [b"A: b\r\n", b"x", b"\r\nHTTP/1.1 100 Continue\r\n"])
def test_an_endless_head_is_refused(fetch, site, piece):
    url = site.add("/", Reply(raw=[b"HTTP/1.1 100 Continue\r\n", *[piece * 50_000] * 100]))
    with pytest.raises(FetchError, match="longer than"):
        fetch_as_the_crawler_does(fetch, url)


def test_damaged_responses_give_an_exchange_or_a_fetch_error(fetch, site):
    random, outcomes = Random(2), set()
    for _ in range(300):
        raw = bytearray(random.choice([raw for raw in ODD.values() if len(raw) < 500]))
        for _ in range(3):
            raw[random.randrange(len(raw))] = random.choice(b"\0\r\n :;09f\xff")
        try:
            got = fetch_as_the_crawler_does(fetch, site.add("/", Reply(raw=bytes(raw))))
            assert got.head.upper().startswith(b"HTTP") and got.head.endswith(b"\n")
            outcomes.add("page")
        except FetchError as error:
            outcomes.add(error.cause)
    assert outcomes == {"page", "malformed", "disconnect"}
