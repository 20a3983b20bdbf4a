import gzip
from random import Random
from xml.sax.saxutils import escape

import pytest

from webcrawl.features.sitemaps import parser as sitemaps
from webcrawl.features.sitemaps.parser import Embed, Listed, Sitemap, sitemap_format
from webcrawl.urls import normalize

SITE = "https://example.org"


def open_sitemap(body):
    body = body.encode() if isinstance(body, str) else body
    kind = sitemap_format(body, expected=True)
    return kind and Sitemap(body, f"{SITE}/maps/all.xml", kind)


def read(body):
    sitemap = open_sitemap(body)
    return [listed for batch in sitemap.batches() for listed in batch] if sitemap else None


def paths(body):
    return [listed.url.removeprefix(SITE) for listed in read(body)]


def urlset(*locations):
    return f"<urlset>{''.join(f'<url><loc>{loc}</loc></url>' for loc in locations)}</urlset>"


def test_an_entry_keeps_what_is_said_of_it():
    body = f"""<s:urlset xmlns:s="x"><s:url><s:loc>{SITE}/a</s:loc>
      <s:lastmod>2024-05-06 07:08:09 +03:30</s:lastmod><s:changefreq> Daily </s:changefreq>
      <s:priority>0.0</s:priority><xhtml:link rel="alternate" hreflang="fa" href='/fa/a'/>
      <image:image><image:loc>/a.jpg</image:loc><image:caption>گربه</image:caption></image:image>
      <video:video><video:title>Cats &amp; dogs</video:title>
        <video:content_loc>/a.mp4</video:content_loc></video:video></s:url>
      <s:url><s:loc>b</s:loc><s:lastmod>soon</s:lastmod><s:priority>nan</s:priority></s:url>"""
    embeds = [
        Embed(f"{SITE}/a.jpg", "images", "گربه"),
        Embed(f"{SITE}/a.mp4", "video", "Cats & dogs"),
    ]
    assert read(body) == [
        Listed(f"{SITE}/a", "2024-05-06T07:08:09+03:30", "daily", 0.0, [f"{SITE}/fa/a"], embeds),
        Listed(f"{SITE}/maps/b"),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "\ufeff\n\n<?xml version='1.0'?><?xml-stylesheet href='s'?><!-- <rss> -->" + urlset("/a"),
        urlset("/a").encode("utf-16"),
        gzip.compress(gzip.compress(urlset("/a").encode(), mtime=0), mtime=0),
        urlset("\n<![CDATA[ /a ]]>\n", "mailto:me@example.org", ""),
        urlset("/a") + "<!-- <url><loc>/hidden</loc></url> -->",
        urlset("/a", "/cut-in-half")[:-25],
        "<sitemapindex><sitemap><loc>/a</loc></sitemap></sitemapindex>",
        "<rss><channel><link>/home</link><item><link>/a</link></item></channel></rss>",
        f"<rss><item><guid>{SITE}/a</guid></item><item><guid>17</guid></item></rss>",
        '<rdf:RDF xmlns="http://purl.org/rss/1.0/"><item><link>/a</link></item></rdf:RDF>',
        '<feed><link href="/"/><entry><link rel="edit" href="/e"/><link href="/a"/></entry></feed>',
        f"\ufeff{SITE}/a\r\n\r\n",
        f"Our pages\n{SITE}/a\nnot a URL",
    ],
)
def test_every_form_gives_the_same_page(body):
    assert paths(body) == ["/a"]


def test_queries_survive_with_or_without_escaping():
    body = urlset("/?a=1&amp;b=2", "/?a=1&copy=2", "<![CDATA[/?a=1&amp;b]]>")
    assert paths(body) == ["/?a=1&b=2", "/?a=1&copy=2", "/?a=1&amp;b"]


def test_the_declared_encoding_is_used():
    body = '<?xml version="1.0" encoding="windows-1256"?>' + urlset("/خبر")
    assert read(body.encode("cp1256"))[0].url == normalize(f"{SITE}/خبر")


@pytest.mark.parametrize(
    "body",
    [b"", b"<!doctype html><p>Hi", b"<svg/>", b"<rdf:RDF/>", b"See\nhttp://a.test/", b"\x1f\x8bno"],
)
def test_other_documents_are_not_sitemaps(body):
    assert sitemap_format(body) is None


def test_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    doctype = f'<!DOCTYPE urlset [<!ENTITY a "grown"><!ENTITY b SYSTEM "{secret.as_uri()}">]>'
    assert paths(doctype + urlset("/&a;", "/&b;")) == ["/&a;", "/&b;"]


@pytest.mark.parametrize(("count", "truncated"), [(50_000, False), (50_001, True)])
def test_fifty_thousand_urls_are_read_in_small_batches(count, truncated):
    sitemap = open_sitemap(urlset(*(f"{SITE}/{n}" for n in range(count))))
    sizes = [len(batch) for batch in sitemap.batches()]
    assert (sum(sizes), sitemap.truncated) == (50_000, truncated)
    assert max(sizes) <= 1000


def test_a_file_is_unpacked_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_BYTES", 50)
    sitemap = open_sitemap(gzip.compress(f"{SITE}/a\n{SITE}/b\n{SITE}/c\n".encode() * 1000))
    assert [listed.url[-1] for batch in sitemap.batches() for listed in batch] == ["a", "b"]
    assert sitemap.truncated


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_written_is_read_back(seed):
    random = Random(seed)
    urls = [
        normalize(f"{SITE}/x" + "".join(random.choices("ab/?&=<>';%2 خé", k=20)))
        for _ in range(random.randrange(1, 700))
    ]
    body = urlset(*(random.choice([escape(url), f"<![CDATA[{url}]]>"]) for url in urls))
    assert [listed.url for listed in read(body)] == urls


@pytest.mark.parametrize("seed", range(20))
def test_damaged_files_give_only_valid_urls(seed):
    random = Random(seed)
    roots = ["<urlset>", "<rss>", "<feed>", "<sitemapindex>", f"{SITE}/\n"]
    codecs = ["utf-16", "hex", "idna", "punycode", "unicode_escape", "undefined", "nope", "utf-7"]
    parts = f"""<url> </url> <loc> </loc> <item> </item> <entry> </entry> <link> <sitemap> {SITE}/
        <link\thref="/x"/> <pubDate> Thu,\t05\tJan\t99999999999\t1:2 <priority> 1e999 <lastmod> ]]>
        <![CDATA[ <!-- --> &#xD800; &#9999999; & < > \0 <i:image> <i:loc> http://[ <url><loc>/ok"""
    found = 0
    for _ in range(60):
        declaration = random.choice(["", f"<?xml encoding='{random.choice(codecs)}'?>"])
        text = declaration + random.choice(roots) + "".join(random.choices(parts.split(" "), k=80))
        body = bytearray(random.choice([bytes, gzip.compress])(text.encode()))
        for _ in range(random.randrange(3)):
            body[random.randrange(len(body))] = random.randrange(256)
        for listed in read(bytes(body)) or ():
            assert normalize(listed.url) == listed.url
            found += 1
    assert found
