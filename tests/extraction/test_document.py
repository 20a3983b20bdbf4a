import random
import sys

import pytest

from webcrawl.errors import ParserError, UserError, guarded
from webcrawl.extraction.page import Document, PageLimits
from webcrawl.extraction.sniffing import sniff_kind

SITE = "http://site.test"
STORY = "The river rose through the night, and by morning the old bridge was under water. " * 5
PERSIAN = "اين کتابخانه براي پردازش متن فارسي نوشته شده است و شما بايد آن را از اينجا بگيريد. " * 3


def read(html, content_type="text/html", **options):
    body = html.encode() if isinstance(html, str) else html
    return Document(SITE + "/dir/page", body, content_type, **options)


def paths(links):
    return [link.removeprefix(SITE) for link in links]


@pytest.mark.parametrize(
    ("body", "content_type", "kind"),
    [
        (b"\n<!DOCTYPE html><p>x", "", "html"),
        (b"<p>a\0b", "text/html", "html"),
        (b"<html/>", "application/xhtml+xml", "html"),
        (b"<html>", "text/plain", "text"),
        ("notes".encode("utf-16"), "text/plain", "text"),
        (b"\x89PNG\r\n\x1a\n\0\0", "text/html", None),
        (b"%PDF-1.7", "", None),
        (b"{}", "application/json", None),
    ],
)
def test_kinds_are_sniffed(body, content_type, kind):
    assert sniff_kind(body, content_type) == kind


def test_links_feeds_and_metadata_are_found():
    page = read(
        """<html lang=fa_IR><title> A &amp;\n B </title><!-- <base href=/old/> --><base href=/b/>
        <meta name=Description content=About><meta content="0; URL='r'" http-equiv=REFRESH>
        <link rel=canonical href=c><link rel=stylesheet href=s><link rel=Next href=n>
        <link rel=alternate type=application/rss+xml href=feed>
        <a href=a#1 rel=nofollow></a><a href=a#2></a><iframe src=f></iframe></html><area href=m>""",
        headers={b"refresh": [b"5;url=header"]},
    )
    assert paths(page.links) == ["/b/a", "/b/m", "/b/f", "/b/c", "/b/n", "/b/r", "/dir/header"]
    assert paths([*page.feeds, page.canonical]) == ["/b/feed", "/b/c"]
    assert (page.title, page.description, page.language) == ("A & B", "About", "fa-IR")


@pytest.mark.parametrize(
    ("meta", "header", "noindex", "nofollow"),
    [
        ("name=ROBOTS content=None", b"", True, True),
        ("name=webcrawl content=nofollow", b"", False, True),
        ("name=otherbot content=none", b"otherbot: noindex, nofollow", False, False),
        ("", b"max-image-preview: none", False, False),
        ("", b"otherbot: nofollow, WebCrawl: noindex", True, False),
    ],
)
def test_robots_directives_meant_for_us_are_obeyed(meta, header, noindex, nofollow):
    page = read(f"<meta {meta}><a href=/a>", headers={b"x-robots-tag": [header]})
    assert (page.noindex, page.nofollow, not page.links) == (noindex, nofollow, nofollow)


@pytest.mark.parametrize("extractor", ["fast", "precise"])
def test_main_text_leaves_out_the_template(extractor):
    page = read(
        f"<html><body><nav><a href=/>Menu</a></nav><article><p title='<script>'>{STORY}</article>"
        "<script>code()</script><footer>Small print</footer></body></html>"
    )
    assert page.text(extractor) == STORY.strip()
    assert page.language == "en"


def test_a_page_without_main_text_gives_what_is_visible():
    assert read("<nav>Only a menu</nav><style>p{}</style>").text() == "Only a menu"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    with pytest.raises(UserError, match=r"webcrawl\[precise\]"):
        read("<p>x").text("precise")


def test_undeclared_windows_1256_is_read_as_persian():
    page = read(f"<p>{PERSIAN}".encode("cp1256"))
    assert (page.encoding, page.language, page.text()) == ("windows-1256", "fa", PERSIAN.strip())
    assert read("<p>ذهب الولد إلى المدرسة في الصباح ثم عاد إلى البيت").language == "ar"


@pytest.mark.parametrize("tag", ["<div>", "<b>", "<div></x>", "<div/>", "<svg><g>"])
def test_a_page_nested_too_deep_is_marked_and_keeps_its_links_and_text(tag):
    page = read("<title>T</title>" + tag * 200_000 + "<a href=/a>deep</a>")
    assert (page.truncated, page.title, page.text()) == ("nesting", "T", "deep")
    assert paths(page.links) == ["/a"]


def test_omitted_end_tags_are_not_nesting():
    html = "<table>" + "<tr><td><font><p>x</td><td><ul><li>a<li>b</ul><svg><path/></svg>" * 200
    assert read(html, limits=PageLimits(nesting=20)).truncated is None


def test_only_distinct_links_count_towards_the_limit():
    html = "".join(f"<a href=/{n % 5}#{n}>x</a>" for n in range(50))
    assert read(html, limits=PageLimits(links=5)).truncated is None
    page = read(html, limits=PageLimits(links=2))
    assert (page.truncated, paths(page.links)) == ("links", ["/0", "/1"])


def test_endless_attributes_do_not_cost_the_text():
    assert read("<p " + " ".join(f"a{n}" for n in range(300_000)) + ">kept").text() == "kept"


def test_a_panic_is_an_ordinary_error():
    def panic():
        raise type("PanicException", (BaseException,), {})("index out of bounds")

    with pytest.raises(ParserError, match="out of bounds"):
        guarded(panic)


def test_junk_does_not_cost_the_link_before_it():
    rng = random.Random(1)
    pieces = b'< > </ <meta <!-- <script> <svg> <table> <b <nav> </nav> = " &# \0 \xff x'.split()
    for _ in range(1000):
        page = read(b"<a href=/a>first</a>" + b"".join(rng.choices(pieces, k=12)))
        assert paths(page.links) == ["/a"]
        assert "first" in page.text()
