"""Tells articles from a site's other pages, and authors' names from the words around them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from webcrawl.mining.context import Complain, Context
from webcrawl.mining.source import Source
from webcrawl.mining.structured import is_a
from webcrawl.mining.values import Reader, Text

_LEAD_IN = re.compile(
    r"^(?:(?:written |posted )?by|author|von|par|por|نویسنده|خبرنگار|نوشته|به قلم)(?: ?: ?| )",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(r"^(?:https?:|www\.|[@/#])|^[\W\d]*$")
_SITE_NAME = re.compile(r" [|–—·»:-]+ ")
_LONGEST_NAME = 150
_LISTINGS = ("CollectionPage", "ProfilePage", "SearchResultsPage", "Product")
_ARTICLE_ELEMENT = re.compile(r"<article[\s>]", re.IGNORECASE)
#: Running text has paragraphs this long, and an article has this much of it.
_PARAGRAPH, _PROSE = 150, 600
_NAMES = Text(all=True)


def is_article(page: Source) -> bool:
    """By what the page says it is. One that does not say must have a title and running text."""
    data = page.data
    is_front = page.url.count("/") == 3 and page.url.endswith("/")
    articles = data.of_kind("Article", data.json_ld) or data.of_kind("Article", data.microdata)
    headlines = {headline for node in articles for headline in data.values(node, "headline")}
    kind = next(iter(data.meta("og:type")), "").strip().lower()
    if articles and len(headlines) <= 1:
        return bool(headlines) or not is_front
    # Common plug-ins call every page but the front one an article.
    if is_front or any(is_a(node, name) for node in data.json_ld for name in _LISTINGS):
        return False
    if data.meta("article:published_time"):
        return True
    if kind != "article" and (headlines or len(_ARTICLE_ELEMENT.findall(page.html)) > 3):
        return False
    lines = [len(line) for line in page.text().split("\n")]
    prose = sum(length for length in lines if length >= _PARAGRAPH)
    return prose >= _PROSE and (kind == "article" or prose * 2 > sum(lines))


def without_site_name(headline: str | None, headings: list[str] | None) -> str | None:
    """A title such as "Tea | The Daily" is cut back to the heading that the page shows."""
    for heading in headings or ():
        rest = headline.removeprefix(heading) if headline else ""
        if rest != headline and _SITE_NAME.match(rest) and len(heading) > len(rest) / 2:
            return heading
    return headline


@dataclass(frozen=True, kw_only=True)
class Byline(Reader):
    """Authors' names, joined by commas, without "By" and without links to their profiles."""

    #: Later matches are other articles' authors.
    first: bool = False

    def read(self, matches: Iterable[Any], context: Context, complain: Complain) -> str | None:
        texts = _NAMES.read(islice(matches, 50), context, complain) or ()
        names = [_LEAD_IN.sub("", text) for text in texts if len(text) <= _LONGEST_NAME]
        names = [name for name in dict.fromkeys(names) if not _NOT_A_NAME.search(name)]
        return ", ".join(names[:1] if self.first else names) or None
