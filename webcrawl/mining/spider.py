"""The base of spiders that turn pages into rows: it follows links, and leaves them the rows."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from itemadapter import ItemAdapter, is_item
from scrapy.http import Response

from webcrawl.bounds import Bounds
from webcrawl.components.responses import header
from webcrawl.components.seeded import SeededSpider
from webcrawl.components.session import Session
from webcrawl.display import printable
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.frontier.visit import Visit
from webcrawl.lru import LruDict
from webcrawl.mining.context import PageTooCostlyError
from webcrawl.mining.responses import source_of
from webcrawl.outcome import Group, Outcome
from webcrawl.urls import resolve_all

if TYPE_CHECKING:
    from webcrawl.mining.source import Source

logger = logging.getLogger(__name__)

_EXAMPLES_LOGGED = 3
_ROWS_REMEMBERED = 50_000


class MiningSpider(SeededSpider):
    """Override `parse_page`, and perhaps `links`. Both also work with no crawl running."""

    default_scope = "domain"
    #: Values for the `-a` arguments that are not given, such as {"seeds": "https://…"}.
    defaults: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        super().__init__(name, **{**self.defaults, **arguments})
        self._page_options: dict[str, Any] = {}
        self.given = set(arguments)
        self._rows: LruDict[int, None] = LruDict(_ROWS_REMEMBERED)
        self.text_extractor = "fast"

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        # An argument that an earlier run was given holds, even where there is a default.
        for key in self.defaults.keys() & (saved or {}).keys() - self.given:
            del self.arguments[key]
        return super().configure(saved)

    def open(self) -> None:
        self._page_options = {
            "limits": self.page_limits,
            "agent": self.session.preflight.robots.agent,
        }
        super().open()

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
        return (
            "" if self.text_extractor == "none" else self.page(response).text(self.text_extractor)
        )

    def parse(self, response: Response, **kwargs: Any) -> Any:
        visit = self.visit_of(response)
        claimed = self.offer(visit, response) if visit else None
        return self._mine(visit, response) if claimed is None else claimed

    def _mine(self, visit: Visit | None, response: Response) -> Iterator[Any]:
        if not 200 <= response.status < 300:
            return
        if sniff_kind(response.body, header(response, b"Content-Type")) != "html":
            if visit:
                visit.outcome = Outcome.OTHER_FILE
            return
        page = self.page(response)
        try:
            if page.truncated == "nesting":
                raise PageTooCostlyError("nested too deeply")
            if visit is None:
                yield from self.parse_page(response) or ()
                return
            links = self._resolved(self.links(response), page)
            follows_all = links is page.links
            try:
                for row in self.parse_page(response) or ():
                    visit.is_novel = visit.is_novel or self._is_new(row, response.url) or None
                    yield row
            finally:  # a fault in reading a page does not cut off those behind it
                self.show(visit, response, page)
                self.follow(visit, page.links if follows_all else links)
        except PageTooCostlyError as error:
            if visit is None:
                raise
            visit.outcome = Group.FAILED.because(error)
            self.follow(visit, page.links)
        count_unreadable(self.session, visit, page)

    def _is_new(self, row: Any, url: str) -> bool:
        """A page with a new row is no trap, however much its text is like the others'."""
        fields = row if type(row) is dict else ItemAdapter(row) if is_item(row) else {"": row}
        digest = hash(repr([value for value in fields.values() if value != url]))
        is_new = digest not in self._rows
        self._rows.keep(digest, None)
        return is_new

    def visit_of(self, response: Response) -> Visit | None:
        """None in a unit test, where no crawl is running."""
        return self.session.visit_of(response) if self._page_options else None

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
    visit.counts += [f"unreadable/{field}" for field in page.unreadable.elements()]
    page.unreadable.clear()
    page.examples.clear()
