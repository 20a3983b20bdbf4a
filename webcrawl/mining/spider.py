"""The base of spiders that turn pages into rows: it follows links, and leaves them the rows."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy.http import Response
from scrapy.settings import BaseSettings

from webcrawl.arguments import choice
from webcrawl.components.responses import header
from webcrawl.components.seeded import SeededSpider
from webcrawl.components.session import Session
from webcrawl.display import printable
from webcrawl.extraction.page import PageLimits
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.extraction.text import find_extractor
from webcrawl.frontier.scope import Bounds
from webcrawl.frontier.visits import Visit
from webcrawl.mining.context import PageTooCostlyError
from webcrawl.mining.responses import source_of
from webcrawl.urls import resolve_all

if TYPE_CHECKING:
    from webcrawl.mining.source import Source

logger = logging.getLogger(__name__)

_EXAMPLES_LOGGED = 3


class MiningSpider(SeededSpider):
    """Override `parse_page`, and perhaps `links`. Both also work with no crawl running."""

    default_scope = "domain"
    #: Values for the `-a` arguments that are not given, such as {"seeds": "https://…"}.
    defaults: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        # A refresh is one more link, and the page that holds it is mined.
        settings.set("METAREFRESH_ENABLED", False, "spider")
        super().update_settings(settings)

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        super().__init__(name, **{**self.defaults, **arguments})
        self._page_options: dict[str, Any] = {}
        self._given = set(arguments)
        self._extractor = "fast"

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        # An argument that an earlier run was given holds, even where there is a default.
        for key in self.defaults.keys() & (saved or {}).keys() - self._given:
            del self.arguments[key]
        extractors = "fast", "precise", "none"
        self._extractor = choice("TEXT_EXTRACTOR", self.settings["TEXT_EXTRACTOR"], extractors)
        if self._extractor != "none":
            find_extractor(self._extractor)  # fail now if its library is missing
        return super().configure(saved)

    def open(self) -> None:
        limits = (self.settings.getint(name) for name in ("PAGE_MAX_LINKS", "PAGE_MAX_NESTING"))
        agent = self.session.preflight.robots.agent
        self._page_options = {"limits": PageLimits(*limits), "agent": agent}

    def parse_page(self, response: Response) -> Iterable[Any]:
        """The items of one HTML page that came with a 2xx status."""
        raise NotImplementedError

    def links(self, response: Response) -> Iterable[str]:
        """The addresses to follow, which may be relative. By default, all the page's links."""
        return self.page(response).links

    def page(self, response: Response) -> Source:
        """The page's links, language and structured data."""
        return source_of(response, **self._page_options)

    def main_text(self, response: Response) -> str:
        """Without menus and footers, by the TEXT_EXTRACTOR setting."""
        return "" if self._extractor == "none" else self.page(response).text(self._extractor)

    def parse(self, response: Response, **kwargs: Any) -> Iterable[Any]:
        visit = self.visit_of(response)
        if not 200 <= response.status < 300:
            return
        if sniff_kind(response.body, header(response, b"Content-Type")) != "html":
            if visit:
                visit.outcome = "fetched/other files"
            return
        page = self.page(response)
        try:
            if page.truncated == "nesting":
                raise PageTooCostlyError("nested too deeply")
            # Links go first, so that a fault in reading a page does not cut off those behind it.
            if visit:
                self.follow(visit, self._resolved(self.links(response), page))
            yield from self.parse_page(response) or ()
        except PageTooCostlyError as error:
            if visit is None:
                raise
            visit.outcome = f"failed/{error}"
            self.follow(visit, page.links)
        if visit:
            count_unreadable(self.session, visit, page)

    def visit_of(self, response: Response) -> Visit | None:
        """None in a unit test, where no crawl is running."""
        return self.session.trips.visit_of(response) if self._page_options else None

    @staticmethod
    def _resolved(links: Iterable[str], page: Source) -> list[str]:
        if links is page.links or page.nofollow:
            return page.links
        return resolve_all(
            [*links, *page.refreshes], page.context.base or page.url, page.context.encoding
        )


def count_unreadable(session: Session, visit: Visit, page: Source) -> None:
    """Count the page's unreadable values so far, and log the first few of each field."""
    if not page.unreadable:
        return
    for field, text, reason in page.examples:
        if session.tally[f"unreadable/{field}"] < _EXAMPLES_LOGGED:
            shown = printable(text)
            logger.info("Cannot read %s from “%s” (%s): %s", field, shown, reason, page.url)
    counts = {f"unreadable/{field}": count for field, count in page.unreadable.items()}
    visit.deferred.append(partial(session.tally.update, counts))
    page.unreadable.clear()
    page.examples.clear()
