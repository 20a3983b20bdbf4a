"""REPLAY_DIR: a crawl's archive stands in for its sites."""

import asyncio
import io
import json
import shutil

import pytest
from PIL import Image

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.storage.captures import Captures
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.warc_writer import WarcWriter
from webcrawl.testing import Reply, tree

#: With these, a replay that kept to a host's clock would outlast the test.
SLOW = {"DOWNLOAD_DELAY": 1000, "AUTOTHROTTLE_ENABLED": True}


def replay(crawls, name, *spider, **options):
    """The items, the output, and the folder."""
    folder, feed = crawls.home / name, crawls.home / f"{name}.jsonl"
    options = {"REPLAY_DIR": crawls.folder, "CRAWL_DIR": folder, **SLOW, **options}
    output = crawls.run(*spider, extra=["-o", feed], **options).output
    return [json.loads(line) for line in feed.read_text().splitlines()], output, folder


def test_a_finished_crawl_is_mined_again_without_a_request(web, crawls):
    site = web.site()
    urls = tree(site, 20)
    hidden = site.page("/only-in-the-sitemap", "سلام")
    site.robots(f"Sitemap: {site.url('/map.xml')}\nUser-agent: *\nDisallow: /no\nCrawl-delay: 0.01")
    site.add("/map.xml", Reply(f"<urlset><url><loc>{hidden}</loc></url></urlset>"))
    site.redirect("/old", "/home")
    site.page("/home", links=["/", "/no", "/gone"])
    crawls.run(seeds=site.url("/old"))
    site.hits.clear()
    everything = sorted([*urls, hidden, site.url("/home")])
    assert crawls.urls() == everything

    pages, output, folder = replay(crawls, "again", seeds=site.url("/old"))
    fields = "url", "title", "text"
    original = sorted([item[name] for name in fields] for item in crawls.items())
    assert sorted([page[name] for name in fields] for page in pages) == original
    assert "not in the archive 1" in output
    assert "HTTP 404 1" in output
    assert list(folder.rglob("*.warc.gz")) == []

    rules = crawls.home / "titles.toml"
    rules.write_text('[fields]\ntitle = { css = "title" }')
    rows, _, _ = replay(crawls, "rows", "extract", rules=rules, CRAWL_WORKERS=2)
    assert sorted(row["url"] for row in rows) == everything
    rows, _, _ = replay(crawls, "some", "extract", rules=rules, allow="sitemap")
    assert [row["title"] for row in rows] == ["سلام"]

    shell = crawls.command(
        "shell", hidden, "-s", f"REPLAY_DIR={crawls.folder}", "-c", "response.status"
    )
    assert shell.output == "200\n"
    assert site.hits == []


def test_a_file_larger_than_any_page_is_replayed_whole(web, crawls):
    picture = io.BytesIO()
    Image.effect_noise((1500, 1500), 80).save(picture, "PNG", compress_level=0)
    site = web.site()
    site.add("/", Reply("<html><img src=/large.png>"))
    site.add("/large.png", Reply(picture.getvalue(), headers={"Content-Type": "image/png"}))
    crawls.run(seeds=site.url())

    items, _, folder = replay(crawls, "again", DOWNLOAD_MAXSIZE=100_000)

    assert sorted(item["url"] for item in items) == [site.url(), site.url("/large.png")]
    assert picture.getvalue() in [path.read_bytes() for path in folder.rglob("*.png")]


def test_an_ordinary_spider_replays_its_posts_and_awaited_requests(web, crawls):
    site = web.site()
    site.fallback = lambda hit: Reply(f"{hit.method} {hit.path} {hit.body.decode()}")
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"

    async def start(self):
        page = await scrapy.Request("{site.url("/a?")}" + self.query)
        yield {{"got": page.text}}
        for body in self.bodies.split():
            yield page.follow("/form", method="POST", body=body, errback=self.failed)

    def parse(self, response):
        yield {{"got": response.text}}

    def failed(self, failure):
        yield {{"got": str(failure.value)}}
""")
    crawls.run(spider, query="x=1&y=2", bodies="one two")
    site.hits.clear()

    options = {"query": "y=2&x=1", "bodies": "two three"}
    items, _, folder = replay(crawls, "again", spider, **options)

    assert [item["got"] for item in items] == ["GET /a ", "POST /form two", "not in the archive"]
    # Neither kind of folder can be carried on as the other.
    online = crawls.run(spider, CRAWL_DIR=folder, expect=1, **options)
    assert "holds a replay" in online.output
    in_place = crawls.run(spider, REPLAY_DIR=crawls.folder, expect=1, **options)
    assert "a CRAWL_DIR of its own" in in_place.output
    assert site.hits == []


def test_a_folder_that_is_no_crawl_is_refused_before_anything_is_written(crawls):
    result = crawls.run(REPLAY_DIR="nowhere", expect=1)
    assert "nowhere is not a crawl folder" in result.output
    assert not crawls.folder.exists()


class Source:
    """A crawl folder that is still being written."""

    def __init__(self, path):
        self.path, folder = path, CrawlFolder(path)
        folder.save(folder.claim("broad"))
        self._checkpoint = Checkpoint(folder, "0")
        self._writer = WarcWriter(self._checkpoint.outputs, 1000, {})

    def add(self, path, at, status=200, truncated=None):
        request, head = f"GET {path} HTTP/1.1\r\n\r\n", f"HTTP/1.1 {status} \r\n\r\n"
        url, body = f"http://a.test{path}", b"at %d" % at
        exchange = Exchange(url, status, request.encode(), head.encode(), {}, body, at)
        exchange.truncated = truncated
        self._writer.write(exchange)

    def commit(self):
        asyncio.run(self._checkpoint.commit(Status(), None))


def bodies(captures, *paths):
    found = (captures.find("GET", f"http://a.test{path}", b"", None) for path in paths)
    return [capture and capture.exchange.body for capture in found]


def test_the_latest_good_capture_wins_and_the_index_follows_a_running_crawl(tmp_path):
    old, new = Source(tmp_path / "old"), Source(tmp_path / "new")
    for path in "/changed", "/broke", "/cut":
        old.add(path, 1)
    new.add("/changed", 2)
    new.add("/broke", 2, 503)
    new.add("/cut", 2, truncated="disconnect")
    new.add("/gone", 2, 404)
    old.commit()
    new.commit()
    new.add("/late", 3)
    paths = "/changed", "/broke", "/cut", "/gone", "/late"

    captures = Captures([new.path, old.path], tmp_path)
    assert bodies(captures, *paths) == [b"at 2", b"at 1", b"at 1", b"at 2", None]

    new.commit()
    assert bodies(Captures([new.path], tmp_path), "/late") == [b"at 3"]


def test_an_index_is_reused_or_kept_elsewhere_and_damage_is_reported(tmp_path):
    source = Source(tmp_path / "crawl")
    source.add("/a", 1)
    source.commit()
    shutil.copytree(source.path, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("state"))
    (copy / "replay.sqlite").mkdir()  # cannot be written, whoever runs the test
    assert bodies(Captures([copy], tmp_path), "/a") == [b"at 1"]

    Captures([source.path], tmp_path).close()
    (warc,) = source.path.glob("warc/*.gz")
    warc.write_bytes(bytes(warc.stat().st_size))
    captures = Captures([source.path], tmp_path)
    assert list(captures.pages()) == [["http://a.test/a"]]
    with pytest.raises(UserError, match="Cannot read"):
        bodies(captures, "/a")
