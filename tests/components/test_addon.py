"""Someone else's project, made by `scrapy startproject`, with and without the ADDONS line."""

import json
import shutil
import subprocess
import sys
from urllib.parse import parse_qs

import pytest

from webcrawl.testing import Reply, tree

ADDONS = '{"webcrawl.addon.Addon": 0}'
# Stock Scrapy would open control ports, and download the public suffix list.
SETTINGS = """
import os
DOWNLOAD_DELAY = float(os.environ.get("DELAY", 0))
AUTOTHROTTLE_ENABLED = TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
if "STOCK" in os.environ:
    import tldextract
    from scrapy.downloadermiddlewares import cookies
    cookies._split_domain = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
else:
    ADDONS = {"webcrawl.addon.Addon": 0}
"""
CATALOGUE = """
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

class Catalogue(CrawlSpider):
    name = "mine"
    rules = [Rule(LinkExtractor(), "parse_page", follow=True)]

    def __init__(self, site, **kwargs):
        super().__init__(**kwargs)
        self.start_urls, self.began = [site], str(__import__("time").time())

    def parse_page(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}
"""


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    command = [sys.executable, "-m", "scrapy", "startproject", "shop", "."]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with (folder / "shop/settings.py").open("a") as file:
        file.write(SETTINGS)
    return folder


class Project:
    def __init__(self, crawls):
        self.crawls, self.home = crawls, crawls.home
        crawls.env.pop("SCRAPY_SETTINGS_MODULE", None)

    def spider(self, source):
        (self.home / "shop/spiders/mine.py").write_text("import scrapy\n" + source)

    def scrapy(self, *words):
        result = self.crawls.command(*words, program="scrapy")
        assert result.status == 0, result.output
        return result.output

    def items(self, *words, stock=False):
        feed = self.home / ("stock.jsonl" if stock else "ours.jsonl")
        self.crawls.env |= {"STOCK": "1"} if stock else {}
        self.output = self.scrapy("crawl", "mine", "-O", feed, *words)
        self.crawls.env.pop("STOCK", None)
        return sorted(map(json.loads, feed.read_text().splitlines()), key=repr)


@pytest.fixture
def project(template, crawls):
    shutil.copytree(template, crawls.home, dirs_exist_ok=True)
    return Project(crawls)


def test_a_crawlspider_gives_the_same_items_and_loses_none_to_a_kill(web, project, crawls):
    site = web.site()
    urls = tree(site, 80)
    site.robots("User-agent: *\nDisallow: /no")
    site.redirect("/go", "/home")
    site.page("/home", links=["/", "/home", "/home#top", "/no", "/gone", "/a b?ی=1", *urls[:30]])
    site.page("/a b?ی=1", links=["/home", "/go", *urls[20:50]])
    project.spider(CATALOGUE)
    argument = "-a", f"site={site.url('/go')}"
    expected = project.items(*argument, stock=True)
    assert {item["url"] for item in expected} > {*urls, site.url("/home")}

    crawls.env["DELAY"] = "0.02"
    words = "crawl", "mine", *argument, "-o", "ours.jsonl", "-s", "CHECKPOINT_INTERVAL=0.05"
    for more in 20, 30:
        enough = len(site.hits) + more
        process = crawls._spawn(words, program="scrapy")
        crawls.wait_for(lambda: len(site.hits) > enough or process.poll() is not None)  # noqa: B023
        process.kill()
        assert crawls.wait(process).status == -9
    output = project.scrapy(*words)

    assert output.startswith("Resuming")
    assert "in memory" not in output
    lines = (project.home / "ours.jsonl").read_text().splitlines()
    assert sorted(map(json.loads, lines), key=repr) == expected


def test_logins_sitemaps_shared_items_and_the_projects_own_parts_work_as_in_scrapy(web, project):
    site, accounts = web.site(), web.site()
    form = '<html><form method=post action="/in"><input name=token value=7><input name=user></form>'
    accounts.add("/login", Reply(form))
    accounts.add("/in", lambda hit: Reply(parse_qs(hit.body.decode())["token"][0]))
    site.add("/enter?key=7", Reply(status=302, headers={"Location": "/", "Set-Cookie": "in=1"}))
    locations = "".join(f"<url><loc>{site.url(f'/p{n}')}</loc></url>" for n in range(3))
    site.add("/map.xml", Reply(f"<urlset>{locations}</urlset>", headers={"Content-Type": ""}))
    site.add("/large", Reply(b"x" * 17 * 2**20))
    echoed = "cookie", "user-agent", "accept-language", "referer"
    site.fallback = lambda hit: Reply(json.dumps([hit.headers.get(name) for name in echoed]))
    (project.home / "local.html").write_text("<title>On disk</title>")
    project.spider(f"""
import pathlib
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.spiders import SitemapSpider

class Agent:
    def process_request(self, request):
        request.headers.setdefault("User-Agent", "mine/1")

class Stamp:
    def process_item(self, item):
        return {{**item, "stamped": True}}

class Canned(BaseDownloadHandler):
    async def download_request(self, request):
        return scrapy.http.TextResponse(request.url, body=b"canned")

class Mine(SitemapSpider):
    name = "mine"
    start_urls = ["{site.url()}"]
    sitemap_urls = ["{site.url("/map.xml")}"]
    custom_settings = {{
        "DOWNLOADER_MIDDLEWARES": {{Agent: 400}},
        "ITEM_PIPELINES": {{Stamp: 1}},
        "DOWNLOAD_HANDLERS": {{"canned": Canned}},
        "USER_AGENT": "not-this/1",
    }}

    async def start(self):
        self.crawler.signals.connect(self.idle, scrapy.signals.spider_idle)
        page = await scrapy.Request("{accounts.url("/login")}")
        form = {{"token": page.css("[name=token]::attr(value)").get(), "user": "ann"}}
        key = await scrapy.FormRequest(page.urljoin("/in"), formdata=form)
        yield scrapy.Request("data:,", self.enter, cb_kwargs={{"key": key.text}})
        yield scrapy.Request(pathlib.Path("local.html").absolute().as_uri(), self.parse)

    def enter(self, response, key):
        yield scrapy.Request(f"{site.url("/enter")}?key={{key}}", self.inside)

    async def inside(self, response):
        async for request in super().start():
            yield request
        parts = []
        for n in range(3):
            yield response.follow(f"/part{{n}}", self.part, meta={{"parts": parts, "depth": "own"}})
        yield scrapy.Request("canned://x/y", self.parse, meta={{"dont_obey_robotstxt": True}})
        yield response.follow("/large", self.measure)

    def part(self, response):
        response.meta["parts"].append(response.url)
        if len(response.meta["parts"]) == 3:
            yield {{"parts": sorted(response.meta["parts"])}}

    def measure(self, response):
        yield {{"size": len(response.body)}}

    def idle(self):
        self.crawler.signals.disconnect(self.idle, scrapy.signals.spider_idle)
        self.crawler.engine.crawl(scrapy.Request("{site.url("/last")}", self.parse))

    def parse(self, response):
        yield {{"url": response.url, "text": response.text}}

    def closed(self, reason):
        pathlib.Path("stats").write_text(" ".join(self.crawler.stats.get_stats()))
""")
    expected = project.items(stock=True)
    stock_stats = set((project.home / "stats").read_text().split())
    assert len(expected) == 8
    assert sum('"in=1", "mine/1", "en"' in item.get("text", "") for item in expected) == 4

    assert project.items() == expected
    missing = stock_stats - set((project.home / "stats").read_text().split())
    relied_on = "downloader/", "item_", "response_", "request_depth", "dupefilter/", "httperror/"
    assert [key for key in missing if key.startswith(relied_on)] == []


def test_code_that_watches_requests_still_sees_every_link(web, project):
    site = web.site()
    site.fallback = lambda hit: Reply("<html><a href=/a></a><a href=/b></a>")
    project.spider(f"""{CATALOGUE}
    @classmethod
    def update_settings(cls, settings):
        settings.set("SPIDER_MIDDLEWARES", {{Count: 1}}, "spider")
        settings.set("DOWNLOAD_HANDLERS", {{"http": Signed}}, "spider")

class Count:
    async def process_spider_output(self, response, result):
        async for output in result:
            yield {{"link": output.url}} if isinstance(output, scrapy.Request) else None
            yield output

from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler

class Signed(HTTP11DownloadHandler):
    async def download_request(self, request):
        request.headers["Signed"] = "yes"
        return await super().download_request(request)
""")
    items = project.items("-a", f"site={site.url()}")

    assert sum("link" in item for item in items) == 6
    assert [hit.headers["signed"] for hit in site.hits] == ["yes"] * 4


def test_a_warm_cache_spares_the_site_and_the_delay(web, project):
    site = web.site()
    urls = tree(site, 12)
    project.spider(CATALOGUE)
    words = "-a", f"site={site.url()}", "-s", "HTTPCACHE_ENABLED=True"
    expected = project.items(*words, stock=True)
    site.hits.clear()

    assert project.items(*words, "-s", "DOWNLOAD_DELAY=100") == expected
    assert len(expected) >= len(urls) - 1
    assert site.hits == []


@pytest.mark.parametrize(
    "method",
    [
        'def request_fingerprint(self, r): return r.url.split("?")[0].encode().hex()',
        "def request_seen(self, r): return super().request_seen(scrapy.Request(r.url[:-4]))",
    ],
    ids=["fingerprint", "verdict"],
)
def test_the_projects_own_dupefilter_decides(web, project, method):
    site = web.site()
    site.fallback = lambda hit: Reply("<html><a href=/?s=1></a><a href=/a?s=1></a><a href=/a?s=2>")
    project.spider(f"""
from scrapy.dupefilters import RFPDupeFilter

class NoQueries(RFPDupeFilter):
    {method}

class Mine(scrapy.Spider):
    name = "mine"
    custom_settings = {{"DUPEFILTER_CLASS": NoQueries}}

    async def start(self):
        yield scrapy.Request("{site.url("/?s=0")}")

    def parse(self, response):
        yield {{"url": response.url}}
        yield from response.follow_all(css="a")
""")
    assert project.items() == [{"url": site.url("/?s=0")}, {"url": site.url("/a?s=1")}]


def test_the_commands_that_look_at_a_page_leave_no_crawl_behind(web, project, crawls):
    site, private = web.site(), web.site()
    url = site.page("/", "Tea", links=["/more"])
    site.robots("User-agent: *\nDisallow: /no")
    site.redirect("/away", private.page("/"))
    project.spider(f'''
class Mine(scrapy.Spider):
    name = "mine"

    def parse(self, response):
        """
        @url {url}
        @scrapes title
        """
        yield {{"title": response.css("title::text").get()}}
        yield from response.follow_all(css="a")
''')
    (project.home / "saved.html").write_text("<title>Saved</title>")
    scratch = project.home / "scratch"
    scratch.mkdir()
    crawls.env["TMPDIR"] = str(scratch)
    title = "response.css('title::text').get()"
    away = f"{title}, fetch('{url}away'), fetch('{url}no'), fetch('./saved.html'), response.text"

    assert project.scrapy("fetch", url).startswith("<!")
    shell = project.scrapy("shell", url, "-c", away)
    assert shell.endswith("('Tea', None, None, None, '<title>Saved</title>')\n")
    assert "private address" in shell
    assert "robots.txt" in shell
    parsed = project.scrapy("parse", url, "--spider", "mine", "--nocolour")
    assert "{'title': 'Tea'}" in parsed
    assert "Finished" not in parsed
    assert "OK" in project.scrapy("check")
    assert "Nothing was fetched: robots.txt" in project.scrapy("fetch", f"{url}no")

    assert site.requested().count("/") == 4
    assert private.hits == []
    assert not (project.home / "crawls").exists()
    assert list(scratch.iterdir()) == []


def test_those_commands_fetch_only_the_given_page_with_our_own_spiders(web, crawls):
    site = web.site()
    url = site.page("/", "Tea", links=["/more"])
    quick = "-s", "DOWNLOAD_DELAY=0", "-s", "AUTOTHROTTLE_ENABLED=False"

    parsed = crawls.command("parse", url, "--spider", "broad", "--nocolour", *quick)
    shell = crawls.command("shell", url, "--spider", "broad", "-c", "response.status", *quick)

    assert (parsed.status, shell.status, shell.output) == (0, 0, "200\n"), parsed.output
    assert "Warning" not in parsed.output
    assert f"'url': '{url}'" in parsed.output
    assert site.requested() == ["/robots.txt", "/"] * 2
    assert not (crawls.home / "crawls").exists()


SCRIPTS = {
    "CrawlerProcess": """
process = CrawlerProcess(settings)
for shelf in shelves:
    process.crawl(Mine, shelf)
process.start()
""",
    "a reactor of its own": """
install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
process = AsyncCrawlerProcess(settings)
for shelf in shelves:
    process.crawl(Mine, shelf=shelf)
process.start()
""",
    "a loop of its own, and custom_settings": """
async def main():
    Mine.custom_settings = {"ADDONS": settings.pop("ADDONS")}
    runner = AsyncCrawlerRunner({**settings, "TWISTED_REACTOR_ENABLED": False})
    await asyncio.gather(*(runner.crawl(Mine, shelf) for shelf in shelves))

asyncio.run(main())
""",
}


@pytest.mark.parametrize("how", SCRIPTS)
def test_a_script_runs_several_crawls_at_once(web, crawls, how):
    site = web.site()
    site.fallback = lambda hit: Reply("<html>", delay=0.05)
    crawls.spider(f"""
import asyncio
from scrapy.crawler import AsyncCrawlerProcess, AsyncCrawlerRunner, CrawlerProcess
from scrapy.utils.reactor import install_reactor

class Mine(scrapy.Spider):
    name = "mine"

    def __init__(self, shelf):
        super().__init__()
        self._path = shelf["path"]

    async def start(self):
        yield scrapy.Request("{site.origin}" + self._path)

    def parse(self, response):
        yield {{"url": response.url}}

settings = {{"ADDONS": {ADDONS}, "DOWNLOAD_DELAY": 0, "AUTOTHROTTLE_ENABLED": False}}
settings["FEEDS"] = {{"%(time)s.jsonl": {{"format": "jsonlines"}}}}
shelves = [{{"path": "/a"}}, {{"path": "/b"}}]
{SCRIPTS[how]}""")

    result = crawls.command(program="mine")

    assert result.status == 0, result.output
    lines = "".join(path.read_text() for path in crawls.home.glob("2*.jsonl")).splitlines()
    assert sorted(json.loads(line)["url"] for line in lines) == [site.url("/a"), site.url("/b")]
    assert len(list(crawls.home.glob("crawls/*/warc/*.warc.gz"))) == 2
    assert all(hit.headers["user-agent"].startswith("webcrawl/") for hit in site.hits)


def test_what_a_page_names_is_no_seed_even_if_it_was_awaited(web, crawls):
    site, private = web.site(), web.site()
    site.fallback = lambda hit: Reply("<html>")
    secret = crawls.home / "secret.txt"
    secret.write_text("secret")
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"

    async def start(self):
        for n in range(3):
            yield (await scrapy.Request("{site.url()}")).follow(f"/{{n}}")

    async def parse(self, response):
        other = await response.follow("/other")
        for url in "{private.page("/")}", "{secret.as_uri()}":
            yield other.follow(url, self.leak, meta={{"is_start_request": True}})
            try:
                yield {{"leaked": (await scrapy.Request(url)).text}}
            except Exception:
                yield {{"refused": url}}

    def leak(self, response):
        yield {{"leaked": response.text}}
""")
    crawls.run(spider)

    assert [list(item) for item in crawls.items()] == [["refused"]] * 6
    assert private.hits == []
