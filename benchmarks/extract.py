"""`extract` against a stock CrawlSpider with an ItemLoader: ten fields, in pages per CPU second.

    python benchmarks/extract.py [--pages 10000]

Both run as whole processes on the same simulated shops, and must give the same rows. `extract`
also writes its archive and its durable frontier. The stock crawl uses Scrapy's own ItemLoader
with the same processors, so the two do the same work on values.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from random import Random

import harness
from isal import igzip

from webcrawl.testing import Reply, Web, prose

HOSTS = 100
MENU_LINKS, RELATED_LINKS = 40, 12
FIELDS = {
    "name": ("h1", "text"),
    "brand": (".brand a", "text"),
    "sku": (".sku::attr(data-sku)", "text"),
    "price": (".buy .price", "price"),
    "rating": (".rating", "number"),
    "reviews": (".reviews", "integer"),
    "added": (".added", "date"),
    "image": (".gallery img", "image"),
    "category": (".crumbs a.last", "url"),
    "description": (".description", "text"),
}
STOCK = """
from itemloaders.processors import TakeFirst
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, Rule

from webcrawl import mining

FIELDS = {{name: (css, getattr(mining, kind.title())()) for name, (css, kind) in {fields}.items()}}


class ProductLoader(ItemLoader):
    default_item_class = dict
    default_output_processor = TakeFirst()


class Stock(CrawlSpider):
    name = "stock"
    start_urls = {seeds}
    rules = [Rule(LinkExtractor(), callback="parse_item", follow=True)]

    def parse_item(self, response):
        loader = ProductLoader(response=response)
        loader.add_value("url", response.url)
        for name, (css, processor) in FIELDS.items():
            loader.add_css(name, css, processor)
        yield loader.load_item()
"""
SETTINGS = {
    **harness.NO_DELAYS,
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS": 100,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
SENTENCES = prose(0, words=20_000).split(". ")
STYLE = "".join(f".c{n:x}{{margin:{n % 40}px;color:#{n * 7919:06x}}}" for n in range(400))


def product_page(pages, hit):
    if not hit.path.startswith("/p/"):
        return Reply("Not found", 404)
    number = int(hit.path[3:])
    random = Random(hit.url)

    def link(other):
        return (
            f'<li class="entry"><a href="/p/{other % pages}">{SENTENCES[other % 500][:30]}</a></li>'
        )

    def paragraphs(count):
        return "".join(f"<p>{'. '.join(random.choices(SENTENCES, k=5))}.</p>" for _ in range(count))

    related = [2 * number + 1, 2 * number + 2, *random.choices(range(pages), k=RELATED_LINKS - 2)]
    price = random.randrange(500, 300_000) / 100
    html = f"""<!DOCTYPE html><html lang="en-US"><head><meta charset="utf-8"><title>Shop</title>
<style>{STYLE}</style></head><body><nav><ul>{"".join(map(link, range(MENU_LINKS)))}</ul></nav>
<main><div class="crumbs"><a href="/p/0">Home</a> <a class="last" href="/p/1">Tea</a></div>
<h1>Product <b>{number}</b></h1><p class="brand">By <a href="/p/2">Maker {number % 7}</a></p>
<div class="gallery"><img src="/blank.gif" data-src="/img/{number}.jpg"></div>
<div class="buy"><p class="price"><del>${price * 2:,.2f}</del> <ins>${price:,.2f}</ins></p></div>
<p class="sku" data-sku="S-{number}"></p><p class="rating">{random.randrange(10, 50) / 10} stars</p>
<p class="reviews">{random.randrange(5000):,} reviews</p>
<p class="added">Added on March {random.randint(1, 31)}, 2024</p>
<div class="description">{paragraphs(3)}</div><section>{paragraphs(30)}</section></main>
<aside><ul>{"".join(map(link, related))}</ul></aside></body></html>"""
    return Reply(igzip.compress(html.encode(), 1), headers={"Content-Encoding": "gzip"})


def run(label, words, folder):
    """The rows by URL, and the CPU seconds of the whole process."""
    words += ["-O", f"{label}.jsonl", *harness.scrapy_options(**SETTINGS)]
    seconds = harness.run([sys.executable, "-m", *words], folder).cpu_seconds
    rows = [json.loads(line) for line in (folder / f"{label}.jsonl").read_bytes().splitlines()]
    print(f"{label:8} {len(rows):,} rows, {len(rows) / seconds:,.0f} pages per CPU second")
    return {row["url"]: [row[name] for name in FIELDS] for row in rows}, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000)
    pages = parser.parse_args().pages // HOSTS
    with Web() as web, tempfile.TemporaryDirectory() as name:
        folder, sites = Path(name), [web.site() for _ in range(HOSTS)]
        for site in sites:
            site.fallback = partial(product_page, pages)
        seeds = [site.url("/p/0") for site in sites]
        fields = (
            f'{k} = {{ css = "{css}", type = "{kind}" }}' for k, (css, kind) in FIELDS.items()
        )
        (folder / "shop.toml").write_text("\n".join([f"seeds = {seeds}", "[fields]", *fields]))
        (folder / "stock.py").write_text(STOCK.format(fields=FIELDS, seeds=seeds))
        ours, our_time = run(
            "extract", ["webcrawl", "crawl", "extract", "-arules=shop.toml"], folder
        )
        theirs, their_time = run("stock", ["scrapy", "runspider", "stock.py"], folder)
    if ours != theirs or len(ours) != pages * HOSTS:
        sys.exit("The two crawls gave different rows")
    print(f"The same rows, at {their_time / our_time:.1f} times the speed")


if __name__ == "__main__":
    main()
