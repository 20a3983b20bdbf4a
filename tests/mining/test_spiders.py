"""The mining spiders: on recorded responses, and through the command line."""

import gzip
import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import vcr

from webcrawl.mining.miner import Miner
from webcrawl.mining.rules import read_rules
from webcrawl.mining.source import Source
from webcrawl.spiders.articles import ArticlesSpider
from webcrawl.spiders.extract import ExtractSpider
from webcrawl.spiders.products import ProductsSpider
from webcrawl.testing import Reply, Web, prose
from webcrawl.testing.recorded import fetch, response  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)

DOCS = Path(__file__).parents[2] / "docs"
PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")


@pytest.fixture
def vcr_settings():
    folder = str(Path(__file__).parent / "cassettes")
    return vcr.VCR(cassette_library_dir=folder, record_mode="none")


@pytest.mark.parametrize("url", ["http://news.example/1"])
def test_articles(response):
    """A redirect to a Persian story, in windows-1256 by its header alone."""
    (article,) = ArticlesSpider().parse(response)
    assert article.pop("text").count("کتابخانه امروز") == 30
    assert article == {
        "url": "http://news.example/story/1",
        "headline": "کتابخانه ملی باز شد",
        "author": "گروه فرهنگی",
        "date": "2024-03-20T14:30:00",
        "language": "fa",
    }


@pytest.mark.parametrize("url", ["http://shop.example/tea"])
def test_products(response):
    assert list(ProductsSpider().parse(response)) == [
        {
            "url": "http://shop.example/tea", "name": "Grüner Tee", "price": 1234.5,
            "currency": "EUR", "price_max": None, "price_rials": None, "availability": "InStock",
            "brand": "Lahijan", "sku": "T-1", "gtin": "4006381333931", "mpn": None,
            "image": "http://shop.example/tea.jpg",
        }
    ]  # fmt: skip
    assert list(ArticlesSpider().parse(response)) == []
    (item,) = ExtractSpider(rules='[fields]\nname = "h1"').parse(response)
    assert item["name"] == "Grüner Tee"


@pytest.mark.parametrize("url", ["http://shop.example/gone"])
def test_error_pages(response):
    assert response.status == 404
    assert b'"Product"' in response.body
    assert list(ProductsSpider().parse(response)) == []


def test_a_recording_keeps_the_status_headers_final_url_and_charset(tmp_path):
    headers = [("Content-Type", "text/html; charset=windows-1256"), ("Content-Encoding", "gzip")]
    headers += [("X-Tag", "a"), ("X-Tag", "b")]
    recorder = vcr.VCR(decode_compressed_response=True, cassette_library_dir=str(tmp_path))
    with Web() as web, recorder.use_cassette("page.yaml"):
        site = web.site()
        site.add("/new", Reply(gzip.compress("<p>سلام".encode("cp1256")), 410, headers))
        live = fetch(start := site.redirect("/old", "/new"))
    with recorder.use_cassette("page.yaml"):
        replayed = fetch(start)
    for answer in live, replayed:
        assert (answer.status, answer.url) == (410, site.url("/new"))
        assert answer.headers.getlist("X-Tag") == [b"a", b"b"]
        assert answer.css("p::text").get() == "سلام"
        assert answer.meta["redirect_urls"] == [start]


def test_articles_are_told_from_the_pages_that_list_them(web, crawls):
    site = web.site()
    teasers = "".join(f"<article><a href=/{n}>Story</a><p>{prose(n)}</article>" for n in range(4))
    site.add("/", Reply("<meta property=og:type content=article><a href=/tag>Tag</a>"))
    site.add("/tag", Reply(teasers))
    for number in range(4):
        site.page(f"/{number}", title=f"Story {number}", text=prose(number, 400))
    crawls.run("articles", seeds=site.url("/"))
    assert sorted(item["headline"] for item in crawls.items()) == [f"Story {n}" for n in range(4)]


def test_extract_survives_a_kill_counts_once_and_refuses_changed_rules(web, crawls):
    site, pages = web.site(), 60
    for n in range(pages):
        rows = f"<li><b>{n}</b><i>{'$5' if n % 2 else 'ask'}</i><li><i>$1</i>"
        site.add(f"/{n}", Reply(f"{rows}<p><a href=/{n + 1}></a></p><a href=/no></a>", delay=0.01))
    site.add(f"/{pages}", Reply("<meta http-equiv=refresh content='0; url=/last'>"))
    site.add("/last", Reply("<p><a href=/404></a><a href=/deep></a><a href=/pdf></a>"))
    site.add("/404", Reply("<li><b>7</b>", 404))
    site.add("/deep", Reply("<div>" * 5000))
    site.add("/pdf", Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}))
    rules = crawls.home / "rules.toml"
    rules.write_text(f"""
        seeds = "{site.url("/0")}"
        follow = "p a"
        container = "li"
        [fields]
        n = {{ css = "b", type = "integer", required = true }}
        price = {{ css = "i", type = "price" }}
        broken = ".gone"
    """)
    quick = {"rules": rules, "CHECKPOINT_INTERVAL": 0.05}
    crawls.kill_when(lambda: len(site.hits) > 25, "extract", **quick)
    output = crawls.run("extract").output
    assert sorted(item["n"] for item in crawls.items()) == list(range(pages))
    assert "/no" not in site.requested()
    for words in "n 100%", "price 50%", "broken 0%", "Unread   price 30", "60 with no n":
        assert words in output
    assert "nested too deeply 1" in output

    requests = len(site.hits)
    rules.write_text(rules.read_text().replace(".gone", ".here"))
    assert "rules have changed" in crawls.run("extract", rules=rules, expect=1).output
    rules.write_text(rules.read_text().replace('"price" }', '"prize" }'))
    output = crawls.run("extract", rules=rules, expect=1).output
    assert output.startswith(f"error: {rules}: fields.price.type cannot be 'prize'")
    assert len(site.hits) == requests


def test_an_ordinary_spider_gets_fill_rates_too(web, crawls):
    url = web.site().add("/", Reply("<h1>Tea</h1><b>ask</b>"))
    spider = crawls.spider(f"""
from webcrawl.mining import Loader, Price
class Mine(scrapy.Spider):
    name, start_urls = "mine", ["{url}"]
    def parse(self, response):
        yield Loader(response=response).add_css("a", "h1").add_css("b", "b", Price()).load_item()
""")
    output = crawls.run(spider).output
    assert "Filled   a 100%, b 0%" in output
    assert "Unread   b 1" in output


def test_try_obeys_robots_and_keeps_pages_from_steering_the_terminal(web, crawls):
    site = web.site()
    site.robots("User-agent: *\nDisallow: /private")
    (crawls.home / "r.toml").write_text('[fields]\nh = { css = "h1", type = "html" }')
    refused = crawls.command("try", "r.toml", site.page("/private"))
    assert (refused.status, site.requested()) == (1, ["/robots.txt"])
    assert "robots.txt" in refused.output
    (crawls.home / "saved.html").write_text("<meta charset=utf-8><h1>\x1b[2J\x9b</h1>")
    shown = crawls.command("try", "r.toml", "saved.html", "--json")
    assert shown.output.strip().isprintable()
    assert json.loads(shown.output)["h"] == "<h1>\x1b[2J\x9b</h1>"
    assert not (crawls.home / "crawls").exists()


def test_the_listing_template_gives_a_spider_and_a_test_that_passes(web, crawls):
    url = web.site().add("/", Reply("<article><h2><a href=/1>Tea</a></h2></article>"))
    assert crawls.command("genspider", "-t", "listing", "my-shop", url).status == 0
    command = [sys.executable, "-m", "pytest", "test_my_shop.py"]
    done = subprocess.run(
        command, cwd=crawls.home, env={**crawls.env, "CI": ""}, capture_output=True
    )
    assert b"1 passed" in done.stdout, done.stdout


def test_the_example_rules_read_the_practice_shop():
    miner = Miner(read_rules(str(DOCS / "rules/product-pages.toml")))
    front, tea = (
        miner.mine(Source(f"http://127.0.0.1/{name}", (DOCS / "practice-shop" / name).read_bytes()))
        for name in ("index.html", "tea-1.html")
    )
    assert (front.items, len(front.links)) == ([], 3)
    assert [(item["sku"], item["kilograms"]) for item in tea.items] == [("TEA-1", 0.5)]


@pytest.mark.skipif(not (PYTHON_DOCS.is_dir() or os.getenv("CI")), reason="needs python3.11-doc")
def test_every_function_in_pythons_documentation_is_listed(web, crawls):
    def serve(hit):
        path = PYTHON_DOCS / (hit.path[1:] or "index.html")
        return Reply(path.read_bytes()) if path.is_file() else Reply("Not found", 404)

    site = web.site()
    site.fallback = serve
    rules = DOCS / "rules/python-functions.toml"
    assert len(rules.read_text().splitlines()) < 25
    crawls.run("extract", rules=rules, seeds=site.url("/"), WARC_ENABLED=False)

    # Sphinx's own inventory, which is made from the sources and not from the HTML.
    inventory = zlib.decompress((PYTHON_DOCS / "objects.inv").read_bytes().split(b"\n", 4)[4])
    entries = re.findall(r"^(\S+) py:function \S+ (\S+)", inventory.decode(), re.MULTILINE)
    names = {site.url("/" + link.replace("$", name)): name for name, link in entries}
    assert sorted(item["link"] for item in crawls.items()) == sorted(names)
    signatures = {names[item["link"]]: item["signature"] for item in crawls.items()}
    assert signatures["os.getenv"] == "os.getenv(key, default=None)"
    assert all(name.rpartition(".")[2] in text for name, text in signatures.items())
