"""Pins the private names of Scrapy's in internals/: launch, crawl_spider, genspider and loader.

The link extractor's are pinned in test_link_shortcuts.py, which compares its links with Scrapy's.
"""

import asyncio
import json
import signal

import pytest
from scrapy import Request, Selector
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule
from scrapy.statscollectors import StatsCollector

from webcrawl.components.internals import crawl_spider
from webcrawl.mining import Loader
from webcrawl.testing import Reply

ADDONS = '{"webcrawl.addon.Addon": 0}'
SPIDER = """
import json, os

class Mine(scrapy.Spider):
    name = "mine"

    def __init__(self, *args, **kwargs):
        super().__init__()

    @classmethod
    def update_settings(cls, settings):
        settings.setdict({"DOWNLOAD_DELAY": 0, "AUTOTHROTTLE_ENABLED": False}, "spider")
        if os.environ["PLACE"] == "spider":
            settings.set("ADDONS", {"webcrawl.addon.Addon": 0}, "spider")

    async def start(self):
        from webcrawl.components.internals import launch

        with open("launches", "a") as file:
            found = launch.command_name(), launch.spider_arguments(self.crawler)
            print(json.dumps(found), file=file)
        yield scrapy.Request(os.environ["URL"])

    def parse(self, response):
        yield from response.follow_all(css="a")
"""


@pytest.fixture
def project(web, crawls):
    """Someone else's, whose spider notes how it was launched. PLACE says who names the add-on."""
    crawls.spider(SPIDER)
    (crawls.home / "conf.py").write_text(
        "import os\nSPIDER_MODULES = ['mine']\n"
        f"ADDONS = {ADDONS} if os.environ['PLACE'] == 'project' else {{}}\n"
    )
    crawls.env |= {"SCRAPY_SETTINGS_MODULE": "conf", "PLACE": "spider"}
    crawls.env["URL"] = web.site().add("/", Reply("<html>"))
    return crawls


def launches(project, *words, program="scrapy"):
    result = project.command(*words, program=program)
    assert result.status == 0, result.output
    return list(map(json.loads, (project.home / "launches").read_text().splitlines()))


@pytest.mark.parametrize("place", ["project", "option", "spider"])
@pytest.mark.parametrize(("command", "spider"), [("crawl", "mine"), ("runspider", "mine.py")])
def test_the_command_and_its_arguments_are_known(project, place, command, spider):
    project.env["PLACE"] = place
    option = ["-s", f"ADDONS={ADDONS}"] if place == "option" else []
    found = launches(project, command, spider, "-a", "shelf=1", *option)
    assert found == [[command, {"shelf": "1"}]]


def test_an_add_on_in_a_spider_knows_the_commands_that_are_no_crawl(project):
    url = project.env["URL"]
    for words in ("shell", url, "-c", "1"), ("fetch", url), ("parse", url), ("settings",):
        result = project.command(*words, "--spider", "mine", program="scrapy")
        assert result.status == 0, result.output
        assert not (project.home / "crawls").exists(), words


def test_a_plugins_command_has_the_name_of_its_entry_point(project):
    (project.home / "go-1.dist-info").mkdir()
    (project.home / "go-1.dist-info/METADATA").write_text("Name: go\nVersion: 1\n")
    (project.home / "go-1.dist-info/entry_points.txt").write_text(
        "[scrapy.commands]\ngo = scrapy.commands.crawl:Command\n"
    )
    assert launches(project, "go", "mine") == [["go", {}]]


def script(project, runner, first_line=""):
    (project.home / "script.py").write_text(f"""{first_line}
from scrapy.crawler import {runner}
from scrapy.utils.project import get_project_settings

process = {runner}(get_project_settings())
process.crawl("mine", "a", shelf=1)
process.start()
""")


@pytest.mark.parametrize("runner", ["CrawlerProcess", "AsyncCrawlerProcess"])
@pytest.mark.parametrize(("place", "line"), [("project", ""), ("spider", "import webcrawl.addon")])
def test_a_script_has_arguments_and_no_command(project, runner, place, line):
    project.env["PLACE"] = place
    script(project, runner, line)
    assert launches(project, program="script") == [[None, {"0": "a", "shelf": 1}]]


def test_arguments_that_cannot_be_known_match_no_earlier_run(project):
    script(project, "AsyncCrawlerProcess")
    launches(project, program="script")
    first, second = launches(project, program="script")
    assert first != second
    assert len({path.name.rpartition("-")[0] for path in project.home.glob("crawls/*")}) == 2


def test_the_signal_that_stops_a_command_is_in_its_exit_status(web, project):
    site = web.site()
    site.fallback = lambda hit: Reply(f"<html><a href={hit.path}x></a>", delay=0.05)
    project.env["URL"] = site.url("/")
    popen = {"program": "scrapy"}
    result = project.kill_when(
        lambda: len(site.hits) > 2, "mine", signal=signal.SIGTERM, popen=popen
    )
    assert result.status == 128 + signal.SIGTERM, result.output


class Catalogue(CrawlSpider):
    name = "catalogue"
    rules = (Rule(LinkExtractor(), follow=True),)


def followed(kind):
    """What a spider follows from a start page and from a linked one, when /known is known."""
    crawler = Crawler(kind)
    crawler.stats, crawler.spider = StatsCollector(crawler), kind.from_crawler(crawler)
    middlewares = type("Manager", (), {"methods": {"process_spider_output": []}})
    crawler.engine = type("Engine", (), {"scraper": type("Scraper", (), {"spidermw": middlewares})})
    crawl_spider.take_shortcuts(crawler, {"http://a.test/known"})

    async def parse(callback, request):
        body = b"<a href=/known></a><a href=/new></a>"
        page = HtmlResponse(request.url, body=body, request=request)
        return [found async for found in callback(page)]

    first = asyncio.run(parse(crawler.spider._parse, Request("http://a.test/")))
    second = asyncio.run(parse(first[-1].callback, first[-1]))
    return [request.url.rpartition("/")[2] for request in first + second], crawler


def test_a_crawlspider_builds_no_request_for_a_known_link():
    paths, crawler = followed(Catalogue)
    assert paths == ["new", "new"]
    assert crawler.stats.get_value("dupefilter/filtered") == 2
    assert type(crawler.spider._rules[0].link_extractor) is crawl_spider.QuickLinkExtractor
    assert type(Catalogue.rules[0].link_extractor) is LinkExtractor


@pytest.mark.parametrize(
    "step", ["_build_request", "_requests_to_follow", "parse_with_rules", "_callback", "_parse"]
)
def test_a_crawlspider_that_overrides_a_step_sees_every_link(step):
    stock, calls = getattr(CrawlSpider, step), []

    def override(*args, **kwargs):
        calls.append(step)
        return stock(*args, **kwargs)

    assert followed(type("Mine", (Catalogue,), {step: override}))[0] == ["known", "new"] * 2
    assert calls


def test_the_link_extractor_calls_our_overrides():
    """It would give the same links without them, only more slowly."""
    quick = crawl_spider.QuickLinkExtractor(LinkExtractor())
    quick.link_extractor.scan_tag = None  # so that Scrapy's own search would fail
    quick.extract_links(HtmlResponse("http://a.test/", body=b"<a href=/a></a>"))
    assert quick._verdicts == {"http://a.test/a": True}


def test_genspider_lists_and_fills_our_templates_and_scrapys(crawls):
    listed = crawls.command("genspider", "--list").output.split()
    assert listed[2:5] == ["page", "listing", "basic"]

    assert crawls.command("genspider", "my-shop", 'shop.test/"').status == 0
    assert '"https://shop.test/%22"' in (crawls.home / "my_shop.py").read_text()
    assert "from my_shop import MyShopSpider" in (crawls.home / "test_my_shop.py").read_text()

    assert crawls.command("genspider", "-t", "basic", "plain", "shop.test").status == 0
    assert [path.name for path in crawls.home.glob("*plain.py")] == ["plain.py"]


def test_the_loader_cleans_and_counts_what_it_selects():
    stats, page = StatsCollector(Crawler(Catalogue)), Selector(text="<h1> Green <b>tea</b></h1>")
    loader = Loader({"given": 1}, selector=page, stats=stats)
    loader.add_css("css", ["h2", "h1"]).add_xpath("xpath", "//h1").add_value(None, {"more": 2})

    assert loader.load_item() == {"given": 1, "css": "Green tea", "xpath": "Green tea", "more": 2}
    assert stats.get_stats() == {
        "parser/css/css/h2": 0,
        "parser/css/css/h1": 1,
        "parser/xpath/xpath///h1": 1,
    }
    with pytest.raises(RuntimeError, match="with a selector"):
        Loader().add_css("title", "h1")
