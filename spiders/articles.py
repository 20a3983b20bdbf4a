"""Each article of a news site or a blog: its headline, author, date and text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scrapy.http import Response

from webcrawl import mining


class ArticlesSpider(mining.MiningSpider):
    name = "articles"

    def parse_page(self, response: Response) -> Iterator[dict[str, Any]]:
        from webcrawl.mining.articles import Byline, is_article

        page = self.page(response)
        if not is_article(page):
            return
        # For each field, the first source that gives a value wins.
        article = mining.Loader(response=response)
        article.add_value("url", response.url)
        article.add_data("headline", "Article.headline")
        article.add_meta("headline", "og:title")
        article.add_css("headline", ["article h1", "h1", "title"])
        article.add_data("author", "Article.author", Byline())
        for name in "author", "article:author", "dc.creator", "byl":
            article.add_meta("author", name, Byline())
        article.add_css(
            "author", ["[rel~=author]", ".byline .author", ".author-name"], Byline(first=True)
        )
        article.add_data("date", "Article.datePublished", mining.DateTime())
        for name in "article:published_time", "date", "dc.date", "dcterms.created", "pubdate":
            article.add_meta("date", name, mining.DateTime())
        article.add_css("date", ["[itemprop=datePublished]", "article time"], mining.DateTime())
        extractor = self.settings["TEXT_EXTRACTOR"] if hasattr(self, "settings") else "fast"
        article.add_value("text", page.text(extractor), mining.Text(lines=True))
        article.add_value("language", page.language)
        yield article.load_item()
