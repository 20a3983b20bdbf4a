import random

import ada_url
import pytest

from webcrawl import urls
from webcrawl.shards import shard_of

BASE = "http://site.test/a/b.html?q=1"
PIECES = [
    *"/\\?#&=%^ \t.@:[]'a7é",
    *["..", "//", "%2e", "%41", "%2f", "http://", "https:", "xn--", "b.test", "سلام", ":80"],
]


def random_hrefs(count):
    rng = random.Random(1)
    return ["".join(rng.choices(PIECES, k=rng.randint(0, 7))) for _ in range(count)]


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        (" ../c\n d#top ", "http://site.test/c%20d"),
        ("HTTPS://Bücher.test:443", "https://xn--bcher-kva.test/"),
        ("/go?print&x=%252f", "http://site.test/go?print&x=%252f"),
        ("/a^b?c^d", "http://site.test/a%5Eb?c^d"),
        ("/\ud800", "http://site.test/%EF%BF%BD"),
        ("mailto:a@site.test", None),
        ("http://[broken/", None),
        pytest.param("//" + "é" * 600, None, id="endless host"),
    ],
)
def test_links_resolve_as_in_a_browser(href, expected):
    assert urls.normalize(href, BASE) == expected
    assert urls.resolve_all([href, href], BASE) == ([expected] if expected else [])


def test_only_the_query_is_sent_in_the_pages_encoding():
    expected = "http://site.test/%D8%A8?q=%C8%26%231740%3B"
    assert urls.resolve_all(["/ب?q=بی#ب"], BASE, "cp1256") == [expected]


def test_every_path_through_the_code_agrees_with_ada_and_is_idempotent():
    for href in random_hrefs(10_000):
        try:
            expected = ada_url.join_url(BASE, href).partition("#")[0]
        except ValueError:
            expected = ""
        url = urls.normalize(href, BASE)
        assert url == (expected if expected.startswith(("http:", "https:")) else None), href
        assert urls.resolve_all([href], BASE) == ([url] if url else [])
        if url:
            parsed = ada_url.URL(url)
            assert urls.normalize(url) == url
            assert urls.origin_of(url) == parsed.origin
            assert urls.host_of(url) == parsed.hostname.strip("[]")
            assert urls.canonical(urls.canonical(url)) == urls.canonical(url)


def test_spellings_of_one_page_share_a_canonical_form():
    assert urls.canonical("http://a.test/%7e%2f?b=2&a=9&b=1") == "http://a.test/~%2F?a=9&b=2&b=1"
    assert urls.canonical("http://a.test/?") == "http://a.test/"


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.shop.co.ir", "shop.co.ir"),
        ("a.b.github.io", "b.github.io"),
        ("a.b.test.", "b.test"),
        ("127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
        ("localhost", "localhost"),
    ],
)
def test_the_hosts_of_a_domain_share_a_shard(host, domain):
    assert urls.registered_domain(host) == domain
    assert shard_of(host) == shard_of(domain)
