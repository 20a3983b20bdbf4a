"""An ordinary CrawlSpider in a fresh project, with and without the add-on, per CPU second.

    python benchmarks/addon.py [--hosts 50] [--pages 100]

Both run as whole processes on the same simulated news sites, and must give the same items.
With the add-on, the crawl also writes its archive and its durable frontier.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import harness

from webcrawl.testing import Web, news_web

SPIDER = """
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class News(CrawlSpider):
    name = "news"
    start_urls = {seeds}
    allowed_domains = {hosts}
    rules = [Rule(LinkExtractor(), callback="parse_item", follow=True)]

    def parse_item(self, response):
        yield {{
            "url": response.url,
            "title": response.css("title::text").get(),
            "lead": response.css("p::text").get(),
        }}
"""
SETTINGS = {
    **harness.NO_DELAYS,
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
ADDONS = '-sADDONS={"webcrawl.addon.Addon": 0}'
SCRAPY = [sys.executable, "-m", "scrapy"]


def run(label, folder, *words):
    """The items, and the CPU seconds of the whole process."""
    options = harness.scrapy_options(**SETTINGS)
    command = [*SCRAPY, "crawl", "news", "-O", f"{label}.jsonl", *options, *words]
    seconds = harness.run(command, folder).cpu_seconds
    items = [json.loads(line) for line in (folder / f"{label}.jsonl").read_bytes().splitlines()]
    print(f"{label:7} {len(items):,} items, {len(items) / seconds:,.0f} pages per CPU second")
    return sorted(items, key=repr), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--pages", type=int, default=100, help="on each host")
    options = parser.parse_args()
    with Web() as web, tempfile.TemporaryDirectory() as name:
        folder, seeds = Path(name), news_web(web, options.hosts, options.pages)
        hosts = [seed.split("/")[2].partition(":")[0] for seed in seeds]
        harness.run([*SCRAPY, "startproject", "press", "."], folder)
        (folder / "press/spiders/news.py").write_text(SPIDER.format(seeds=seeds, hosts=hosts))
        ours, our_time = run("add-on", folder, ADDONS)
        theirs, their_time = run("stock", folder)
    if not ours or ours != theirs:
        sys.exit("The two crawls gave different items")
    print(f"The same items, at {their_time / our_time:.1f} times the speed")


if __name__ == "__main__":
    main()
