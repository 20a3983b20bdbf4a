"""Each article of a news site or a blog: its headline, author, date and text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scrapy.http import Response

from webcrawl import mining

AUTHOR_TAGS = ["author", "article:author", "dc.creator", "byl"]
AUTHORS = ["[itemprop=author]", "[rel~=author]", "[class*=byline] .author", ".author-name"]
DATE_TAGS = ["article:published_time", "date", "dc.date", "dcterms.created", "pubdate"]
DATES = ["[itemprop=datePublished]", "[class*=publish][class*=date]", "article time", ".post-date"]


class ArticlesSpider(mining.MiningSpider):
    name = "articles"

    def parse_page(self, response: Response) -> Iterator[dict[str, Any]]:
        # Imported here, as every spider's module is loaded whenever a command starts.
        from webcrawl.mining.articles import Byline, is_article, without_site_name

        page = self.page(response)
        if not is_article(page):
            return
        # For each field, the first source that gives a value wins.
        loader = mining.Loader(response=response)
        loader.add_value("url", response.url)
        loader.add_data("headline", "Article.headline")
        loader.add_meta("headline", "og:title")
        loader.add_css("headline", ["article h1", "title", "h1"])
        loader.add_data("author", "Article.author", Byline())
        for name in AUTHOR_TAGS:
            loader.add_meta("author", name, Byline())
        loader.add_css("author", AUTHORS, Byline(first=True))
        loader.add_data("date", "Article.datePublished", mining.DateTime())
        for name in DATE_TAGS:
            loader.add_meta("date", name, mining.DateTime())
        loader.add_css("date", DATES, mining.DateTime())
        loader.add_value("text", self.main_text(response), mining.Text(lines=True))
        loader.add_value("language", page.language)
        article = loader.load_item()
        headings = loader.get_xpath("(//h1)[position() < 4]", mining.Text(all=True))
        article["headline"] = without_site_name(article["headline"], next(iter(headings), None))
        yield article
