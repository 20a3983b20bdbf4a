"""The simulated web, seen through the standard library's client."""

import gzip
import re
import socket
import ssl
from html import unescape
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, urljoin, urlsplit

import pytest

from webcrawl.testing import Reply, Web, demo_web, news_web, tree


def get(url, headers=None, method="GET", body=None, context=None):
    parts = urlsplit(url)
    if context:
        connection = HTTPSConnection(parts.netloc, context=context)
    else:
        connection = HTTPConnection(parts.netloc)
    target = quote(url.split(parts.netloc, 1)[1], safe="/?=")
    connection.request(method, target, body, headers or {})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def links(url, response):
    found = re.findall(r'<a [^>]*href="([^"]*)"', response.body.decode())
    return [urljoin(url, unescape(link)) for link in found]


def walk(seeds):
    responses, queue = {}, list(seeds)
    for url in queue:
        if url not in responses:
            responses[url] = get(url)
            queue += links(url, responses[url])
    return responses


@pytest.fixture
def web():
    with Web() as web:
        yield web


def test_a_site_serves_what_was_added_and_logs_it(web):
    site, other = web.site(), web.site()
    page = site.page("/a", title="A & B", links=["/b?x=1&y=2"])
    assert b"<title>A &amp; B</title>" in get(page).body
    assert links(page, get(page)) == [site.url("/b?x=1&y=2")]
    assert get(site.redirect("/old", "/a", 302)).getheader("Location") == "/a"
    assert get(site.robots("Disallow: /")).body == b"Disallow: /"
    assert get(other.url("/a")).status == 404
    assert site.requested() == ["/a", "/a", "/old", "/robots.txt"]
    assert [hit.status for hit in web.hits] == [200, 200, 302, 200, 404]


def test_handlers_see_the_request_and_replies_take_their_time(web):
    site = web.site()
    site.fallback = lambda hit: Reply([hit.body, hit.path.encode()], 201, delay=0.05, pace=0.02)
    assert get(site.url("/any?q"), {"X-A": "1"}, "POST", iter([b"a", b"b"])).body == b"ab/any"
    (hit,) = site.hits
    assert (hit.method, hit.headers["x-a"], hit.status) == ("POST", "1", 201)
    assert hit.end - hit.start >= 0.1


def test_a_handler_that_fails_fails_the_block():
    with pytest.raises(ZeroDivisionError), Web() as web, pytest.raises(ConnectionError):
        get(web.site().add("/", lambda _: 1 / 0))


@pytest.mark.parametrize(
    ("headers", "status", "body", "content_range"),
    [
        ({"Range": "bytes=2-4"}, 206, b"234", "bytes 2-4/10"),
        ({"Range": "bytes=8-", "If-Range": '"a"'}, 206, b"89", "bytes 8-9/10"),
        ({"Range": "bytes=-1"}, 206, b"9", "bytes 9-9/10"),
        ({"Range": "bytes=10-"}, 416, b"", "bytes */10"),
        ({"Range": "bytes=8-", "If-Range": '"b"'}, 200, b"0123456789", None),
    ],
)
def test_ranges(web, headers, status, body, content_range):
    got = get(web.site().add("/", Reply(b"0123456789", headers={"ETag": '"a"'})), headers)
    assert (got.status, got.body, got.getheader("Content-Range")) == (status, body, content_range)


def test_https_passes_strict_checks_and_ends_with_the_block():
    with Web(tls=True) as web:
        site = web.site()
        context = ssl.create_default_context(cafile=web.certificate)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        assert get(site.page("/"), context=context).status == 200
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((site.host, site.port))


def test_sites_share_an_address_where_there_is_only_one(web, monkeypatch):
    listen = socket.create_server

    def as_on_macos(address):
        if address[0] != "127.0.0.1":
            raise OSError("cannot assign requested address")
        return listen(address)

    monkeypatch.setattr(socket, "create_server", as_on_macos)
    first, second = web.site(), web.site()
    assert first.host == second.host == "127.0.0.1"
    assert (get(first.page("/")).status, get(second.url("/")).status) == (200, 404)


def test_a_tree_has_one_link_to_each_page_and_no_two_texts_alike(web):
    urls = tree(web.site(), 30)
    responses = walk(urls[:1])
    assert [link for url in urls for link in links(url, responses[url])] == urls[1:]
    texts = {b" ".join(re.findall(rb"<p>(.*)</p>", got.body)) for got in responses.values()}
    assert len(texts) == 30 and all(len(text.split()) > 100 for text in texts)


def test_news_pages_are_all_reachable_and_repeatable(web):
    fronts = news_web(web, hosts=3, pages_per_host=60, seed=1)
    responses = walk(fronts[:1])
    assert len(responses) == 180
    for url, got in responses.items():
        assert got.status == 200 and 30_000 < len(got.body) < 40_000
        assert 90 < len(links(url, got)) < 110
    packed = get(fronts[0], {"Accept-Encoding": "br, gzip"})
    assert gzip.decompress(packed.body) == responses[fronts[0]].body
    assert get(fronts[0] + "story/60").status == 404


def test_the_demo_has_six_sites_and_a_few_oddities(web):
    responses = list(walk(demo_web(web)).values())
    assert len(web.sites) == 6 and len(responses) == 156
    assert sorted(got.status for got in responses if got.status != 200) == [301, 404]
    assert sum(b'dir="rtl"' in got.body for got in responses) == 25
    assert sum("text/plain" in got.getheader("Content-Type") for got in responses) == 1
