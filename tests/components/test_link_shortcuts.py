"""The quick link extractor against Scrapy's own, on random pages."""

from html import escape
from random import Random

import pytest
from scrapy.http import HtmlResponse, XmlResponse
from scrapy.linkextractors import LinkExtractor

from webcrawl.components.internals.crawl_spider import QuickLinkExtractor

PIECES = [*"/////..?#;:@% \t\\[", "..", "a", "b", "x.pdf", "%2F", "%2e", "سلام", "é", "=1&c"]
STARTS = ["", "", "/", "//", "http://", "https://", "https://b.test", "HTTP://a.test", "mailto:"]
ORIGINS = ["http://a.test", "https://a.test", "http://b.test:81", "http://u:p@a.test"]


def tail(random, most):
    return "".join(random.choices(PIECES, k=random.randint(0, most)))


def random_page(random):
    path = random.choice(["", "a/", "a/b", "a/b/c.html?d=/e/", tail(random, 4)])
    url = f"{random.choice(ORIGINS)}/{path}"
    html = random.choice(["", "", "", '<base href="/b/">', '<base href="https://b.test/c/">'])
    for _ in range(30):
        href = escape(random.choice(STARTS) + tail(random, 4))
        tag, rel = random.choice(["a", "a", "area", "link"]), random.choice(["", "rel=nofollow"])
        text = random.choice(["", " next ", "a <b>b</b> c", "<!-- b -->d"])
        html += f'<p><{tag} href="{href}" {rel} src="/s">{text}</{tag}>after</p>'
    encoding = random.choice(["utf-8", "cp1256"])
    return HtmlResponse(url, body=html, encoding=encoding)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allow": "a", "deny": "b$", "deny_domains": "b.test", "unique": False},
        {"tags": ("a", "link"), "attrs": ("href", "src"), "restrict_css": "p"},
        {"canonicalize": True, "restrict_text": "b"},
    ],
)
def test_it_gives_the_links_that_scrapy_gives(options):
    stock, random, found = LinkExtractor(**options), Random(1), 0
    assert QuickLinkExtractor.can_replace(stock)
    quick = QuickLinkExtractor(stock)
    for _ in range(150):
        page = random_page(random)
        try:
            expected = stock.extract_links(page)
        except ValueError:
            with pytest.raises(ValueError):
                quick.extract_links(page)
            continue
        assert quick.extract_links(page) == expected, page.url
        found += len(expected)
    assert found > 200


def test_it_reads_xhtml_and_heeds_filters_that_change():
    body = b'<p xmlns="http://www.w3.org/1999/xhtml"><a href="/a"/><a href="//b.test/"/></p>'
    page, stock = XmlResponse("http://a.test/", body=body), LinkExtractor()
    quick = QuickLinkExtractor(stock)
    assert len(quick.extract_links(page)) == 2

    stock.deny_domains = {"b.test"}

    assert [link.url for link in quick.extract_links(page)] == ["http://a.test/a"]


@pytest.mark.parametrize("options", [{"process_value": str.lower}, {"tags": "*"}, {"strip": False}])
def test_other_extractors_are_left_alone(options):
    assert not QuickLinkExtractor.can_replace(LinkExtractor(**options))
    assert not QuickLinkExtractor.can_replace(type("Mine", (LinkExtractor,), {})())
