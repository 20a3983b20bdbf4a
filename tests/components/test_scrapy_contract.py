"""Ordinary spiders on this scheduler. These test what its uses of private names do."""

import json
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import scrapy
from msgspec import msgpack

from webcrawl.components.codec import (
    UnstorableError,
    carries_mutable_state,
    decode_request,
    decode_value,
    encode_request,
    encode_value,
)
from webcrawl.testing import Reply, tree


@dataclass
class Product:
    name: str
    price: Decimal


class Mine(scrapy.Spider):
    name = "mine"

    def detail(self, response): ...


def test_a_request_comes_back_as_it_was():
    spider = Mine()
    meta = {"at": datetime.now(UTC), "pair": (1, {2}), "big": 2**80, "by": {(1, 2): b"\xff"}}
    request = scrapy.http.JsonRequest(
        "http://a.test/",
        data={"q": "سلام"},
        callback=spider.detail,
        errback=spider.detail,
        priority=-7,
        dont_filter=True,
        cookies={"a": "b"},
        meta=meta,
        cb_kwargs={"item": Product("tea", Decimal("1.50"))},
    )
    restored = decode_request(encode_request(request, spider), spider)
    assert type(restored) is type(request)
    assert all(getattr(restored, name) == getattr(request, name) for name in request.attributes)


@pytest.mark.parametrize("value", [object(), lambda: 1, "\ud800", type("Local", (dict,), {})()])
def test_what_would_not_come_back_is_not_stored(value):
    with pytest.raises(UnstorableError):
        encode_value({"key": [value]})


def test_only_requests_that_could_share_an_object_have_to_stay_in_memory():
    text = scrapy.Selector(text="<a>next</a>").root.xpath("string()")
    meta = {"link_text": text, "pair": (1, "a"), "redirect_urls": ["http://a.test/"]}
    plain = scrapy.Request("http://a.test/", meta=meta)
    assert decode_request(encode_request(plain, Mine()), Mine()).meta["link_text"] == "next"
    assert not carries_mutable_state(plain)
    assert carries_mutable_state(plain.replace(meta={"parts": (1, [])}))
    assert carries_mutable_state(plain.replace(cb_kwargs={"item": Product("tea", Decimal(1))}))


def test_stored_data_cannot_name_code_to_run():
    hostile = msgpack.Ext(127, msgpack.encode(["subprocess:Popen", {"args": ["true"]}]))
    with pytest.raises(UnstorableError):
        decode_value(msgpack.encode(hostile))


def test_priorities_posts_errbacks_and_logins_survive_a_kill(web, crawls):
    site = web.site()
    site.add("/login", Reply("<html>Hello", headers={"Set-Cookie": "user=ann"}))
    site.robots("User-agent: *\nDisallow: /no")
    site.add("/stall", Reply("<html>", delay=60))
    site.fallback = lambda hit: Reply(f"{hit.method} {hit.body.decode()} {hit.headers['cookie']}")
    site.add("/gone", Reply(status=404))
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{site.url("/login")}"]

    async def start(self):
        yield {{"from": "start"}}
        async for request in super().start():
            yield request

    def parse(self, response):
        self.state["logins"] = self.state.get("logins", 0) + 1
        yield response.follow("/stall", self.ignore, priority=9)
        for priority, body in (1, "low"), (3, "high"), (2, "middle"), (0, "low"):
            yield response.follow("/form", self.show, "POST", body=body, priority=priority,
                                  cb_kwargs={{"tag": (body, 1)}}, meta={{"n": priority}})
        for path in "/gone", "/no":
            yield response.follow(path, errback=self.failed, priority=-1)
        for _ in range(2):
            yield response.follow("/again", self.ignore, dont_filter=True, priority=-2)

    def ignore(self, response):
        pass

    def show(self, response, tag):
        yield {{"got": response.text, "tag": repr(tag), "n": response.meta["n"], **self.state}}

    def failed(self, failure):
        yield {{"failed": failure.type.__name__}}
""")
    options = {"CRAWL_DIR": None, "JOBDIR": crawls.folder, "CHECKPOINT_INTERVAL": 0.02}
    crawls.kill_when(lambda: crawls.committed("fetched/pages"), spider, **options)
    site.add("/stall", Reply("<html>"))

    crawls.run(spider, **options)

    assert crawls.items() == [
        {"from": "start"},
        *(
            {"got": f"POST {body} user=ann", "tag": repr((body, 1)), "n": n, "logins": 1}
            for n, body in ((3, "high"), (2, "middle"), (1, "low"))
        ),
        {"failed": "HttpError"},
        {"failed": "OutcomeError"},
    ]
    assert [site.requested().count(path) for path in ("/login", "/again", "/no")] == [1, 2, 0]


def test_requests_that_cannot_be_stored_are_given_again_by_their_parents(web, crawls):
    site = web.site()
    urls = tree(site, 60)
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{site.url()}"]

    def parse(self, response):
        yield {{"url": response.url}}
        yield from response.follow_all(css="a", callback=lambda page: self.parse(page))
""")
    options = {"CHECKPOINT_INTERVAL": 0.02, "DOWNLOAD_DELAY": 0.02}
    for hits in 12, 35:
        crawls.kill_when(lambda hits=hits: len(site.hits) > hits, spider, **options)

    crawls.run(spider, **options)

    assert sorted(set(crawls.urls())) == sorted(urls)
    assert len(crawls.urls()) == len(urls)
    assert set(crawls.archived().values()) == {1}


def test_a_response_whose_items_were_in_a_pipeline_is_read_back_from_the_archive(web, crawls):
    site = web.site()
    spider = crawls.spider(f"""
import asyncio, os

class Slow:
    async def process_item(self, item):
        while item["n"] and not os.path.exists("go"):
            await asyncio.sleep(0.01)
        return item

class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{site.page("/", "Kept")}"]
    custom_settings = {{"ITEM_PIPELINES": {{Slow: 1}}}}

    def parse(self, response):
        for n in range(2):
            yield {{"n": n, "title": response.css("title::text").get()}}
""")
    crawls.kill_when(lambda: crawls.committed("bytes") > 500, spider, CHECKPOINT_INTERVAL=0.02)
    (crawls.home / "go").touch()

    crawls.run(spider)

    assert crawls.items() == [{"n": 0, "title": "Kept"}, {"n": 1, "title": "Kept"}]
    assert site.requested().count("/") == 1


def test_awaited_and_delayed_requests_keep_the_clock_the_rules_and_the_guard(web, crawls):
    site, private = web.site(), web.site()
    site.robots("User-agent: *\nDisallow: /no")
    site.fallback = lambda hit: Reply("<html>", delay=0.02)
    spider = crawls.spider(f"""
import asyncio

class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{site.url()}"]

    async def parse(self, response):
        urls = ["/a", "/b", "/no", "{private.page("/")}", "file://localhost/etc/passwd"]
        results = await asyncio.gather(*map(response.follow, urls), return_exceptions=True)
        yield {{"results": [type(result).__name__ for result in results]}}
        yield response.follow("/late", self.ignore, meta={{"delay": 1}})

    def ignore(self, response):
        pass
""")
    crawls.run(spider, DOWNLOAD_DELAY=0.25)

    names = ["HtmlResponse", "HtmlResponse", "OutcomeError", "OutcomeError", "NotSupported"]
    assert crawls.items() == [{"results": names}]
    starts = [hit.start for hit in site.hits]
    assert site.requested() == ["/robots.txt", "/", "/a", "/b", "/late"]
    assert min(b - a for a, b in zip(starts, starts[1:], strict=False)) > 0.15  # noqa: RUF007
    assert starts[-1] - starts[-2] > 0.9
    assert private.hits == []


def test_cookies_are_bounded_and_look_up_no_suffix_list(web, crawls):
    site = web.site()
    cookies = [("Set-Cookie", f"c{n}=1; Max-Age={10**30}") for n in range(80)]
    site.add(
        "/", Reply("<html><a href=/next>", headers=[*cookies, ("Set-Cookie", "x=" + "y" * 5000)])
    )
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        suffix_list = f"http://127.0.0.1:{trap.getsockname()[1]}/"
        crawls.env |= {
            "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": suffix_list,
            "TLDEXTRACT_CACHE": "none",
        }
        crawls.run(seeds=site.url())
        with pytest.raises(BlockingIOError):
            trap.accept()

    sent = site.hits[site.requested().index("/next")].headers["cookie"]
    assert sent == "; ".join(f"c{n}=1" for n in range(30, 80))


def test_the_dupefilter_works_alone_with_scrapys_scheduler(web, crawls):
    site = web.site()
    site.page("/", links=["/a?x=1&y=2", "/a?y=2&x=1#top", "/b/../%7Eb", "/~b"])
    site.fallback = lambda hit: Reply("<html><a href=/~b>")
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{site.url()}"]

    def parse(self, response):
        yield from response.follow_all(css="a")
""")
    settings = {
        "DUPEFILTER_CLASS": "webcrawl.components.dupefilter.BloomDupeFilter",
        "JOBDIR": "job",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "COOKIES_ENABLED": False,
    }
    options = [word for pair in settings.items() for word in ("-s", "{}={}".format(*pair))]
    for expected in 3, 4:  # the second run asks only for the start URL, which is never filtered
        result = crawls.command("runspider", spider, *options, program="scrapy")
        assert result.status == 0, result.output
        assert len(site.hits) == expected, json.dumps(site.requested())
