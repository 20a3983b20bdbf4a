"""Spares a CrawlSpider the work that cannot change its results: it has met most links before."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import Any
from urllib.parse import urljoin

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from scrapy.link import Link
from scrapy.linkextractors import lxmlhtml
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor, _collect_string_content
from scrapy.spiders import CrawlSpider, crawl
from scrapy.utils.misc import rel_has_nofollow
from w3lib.html import HTML5_WHITESPACE
from w3lib.url import safe_url_string

from webcrawl.lru import MB, LruDict, key_length, memoized

_PLAIN_BASE = re.compile(r"((https?://)[\w.:-]+/)((?:[\w%~-][\w%~.-]*/)*)[\w%~.-]*(?:\?.*)?")
#: The group that matches says how much of the base matters: scheme, host or folder.
_HREF = re.compile(r"(https?://\w)|(/[\w%])|([\w%.][^:]*$)")


def _join(base: str, href: str, encoding: str, page: str) -> str | None:
    try:
        url = safe_url_string(urljoin(base, href), encoding=encoding)
    except ValueError:
        return None
    return urljoin(page, url)


@memoized(32 * MB)
def _join_again(link: tuple[str, str, str]) -> str | None:
    base, href, encoding = link
    return _join(base, href, encoding, base)


class QuickLinkExtractor(LxmlLinkExtractor):
    """Gives the links that the extractor it is made from would give."""

    __slots__ = ("_attributes", "_filters", "_tags", "_verdicts")

    def __init__(self, stock: LxmlLinkExtractor) -> None:
        self.__dict__ = vars(stock)  # a spider may change its filters as it goes
        parser: Any = stock.link_extractor
        (tags, denied_tags), (attributes, denied) = parser.scan_tag.args, parser.scan_attr.args
        self._tags = [
            namespace + tag
            for tag in tags - denied_tags
            for namespace in ("", f"{{{lxmlhtml.XHTML_NAMESPACE}}}")
        ]
        self._attributes = attributes - denied
        self._filters: list[tuple[object, ...]] = []
        self._verdicts: LruDict[str, bool] = LruDict(16 * MB, key_length)

    @staticmethod
    def can_replace(stock: Any) -> bool:
        if type(stock) is not LxmlLinkExtractor or any(map(callable, vars(stock).values())):
            return False
        parser: Any = stock.link_extractor
        if type(parser) is not lxmlhtml.LxmlParserLinkExtractor:
            return False
        tags: Any = getattr(parser.scan_tag, "args", ())
        attributes: Any = getattr(parser.scan_attr, "args", ())
        return (
            len(tags) == len(attributes) == 2
            and bool(tags[0] - tags[1])
            and all(name.isalnum() for name in tags[0])
            and "*" not in attributes[0]
            and parser.strip
            and parser.process_attr is lxmlhtml._identity
        )

    def _extract_links(self, selector: Any, page: str, encoding: str, base: str) -> list[Link]:
        plain = _PLAIN_BASE.fullmatch(base)
        if not (plain and page.startswith(plain[1])):
            return self.link_extractor._extract_links(selector, page, encoding, base)
        root = plain[1]
        shortened = ["", f"{plain[2]}host/", root, root + plain[3]]
        links: list[Link] = []
        for element in selector.root.iter(*self._tags):
            for name, href in element.items():
                if name not in self._attributes:
                    continue
                href = href.strip(HTML5_WHITESPACE)
                if kind := _HREF.match(href):
                    url = _join_again((shortened[kind.lastindex or 0], href, encoding))
                else:
                    url = _join(base, href, encoding, page)
                if url is not None:
                    text: Any = _collect_string_content(element) if len(element) else element.text
                    links.append(Link(url, text or "", "", rel_has_nofollow(element.get("rel"))))
        return self.link_extractor._deduplicate_if_needed(links)

    def _process_links(self, links: list[Link], schemes: Any) -> list[Link]:
        if self.restrict_text or self.canonicalize:
            return super()._process_links(links, schemes)
        by_name = self.allow_res, self.deny_res, self.deny_extensions
        filters = list(map(tuple, (*by_name, self.allow_domains, self.deny_domains, schemes)))
        if filters != self._filters:
            self._filters = filters
            self._verdicts.clear()
        verdicts, allowed = self._verdicts, []
        for link in links:
            if (verdict := verdicts.get(link.url)) is None:
                verdict = verdicts.keep(link.url, self._link_allowed(link, schemes))
            if verdict:
                allowed.append(link)
        return allowed


def take_shortcuts(crawler: Crawler, known_urls: Container[str]) -> None:
    """A plain GET for one of `known_urls` would be dropped by the scheduler."""
    spider = crawler.spider
    if not isinstance(spider, CrawlSpider):
        return
    for rule in spider._rules:  # these are the spider's own copies
        if QuickLinkExtractor.can_replace(rule.link_extractor):
            rule.link_extractor = QuickLinkExtractor(rule.link_extractor)
    if _only_scrapy_handles_links(crawler, spider):
        _drop_duplicates_early(crawler, spider, known_urls)


def _only_scrapy_handles_links(crawler: Crawler, spider: CrawlSpider) -> bool:
    """Whether nothing of the user's could see or change a request on its way to the scheduler."""
    steps = "_build_request", "_requests_to_follow", "parse_with_rules", "_callback", "_parse"
    outputs = crawler.engine.scraper.spidermw.methods["process_spider_output"]
    settings = crawler.settings
    return (
        all(
            getattr(getattr(spider, name), "__func__", None) is getattr(CrawlSpider, name)
            for name in steps
        )
        and all(
            type(getattr(method, "__self__", None)).__module__.startswith("scrapy.")
            for method in filter(None, outputs)
        )
        and not settings.getbool("DEPTH_STATS_VERBOSE")
        and not settings.getlist("STICKY_META_KEYS")
    )


def _has_listeners(crawler: Crawler) -> bool:
    return any(
        type(getattr(receiver, "__self__", None)) is not OffsiteMiddleware
        for signal in (signals.request_scheduled, signals.request_dropped)
        for receiver in liveReceivers(getAllReceivers(crawler, signal))
    )


def _drop_duplicates_early(
    crawler: Crawler, spider: CrawlSpider, known_urls: Container[str]
) -> None:
    build, follow = spider._build_request, spider._requests_to_follow
    duplicate: Any = object()
    is_watched = False

    def build_request(rule_index: int, link: Link) -> Any:
        is_plain = spider._rules[rule_index].process_request is crawl._identity_process_request
        if is_plain and not is_watched and link.url in known_urls:
            return duplicate
        return build(rule_index, link)

    def requests_to_follow(response: Response) -> Iterator[Request | None]:
        nonlocal is_watched
        is_watched, dropped = _has_listeners(crawler), 0
        for request in follow(response):
            if request is duplicate:
                dropped += 1
            else:
                yield request
        if dropped:
            crawler.stats.inc_value("dupefilter/filtered", dropped)

    vars(spider).update(_build_request=build_request, _requests_to_follow=requests_to_follow)
