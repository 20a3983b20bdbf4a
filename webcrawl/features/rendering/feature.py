"""Counts empty shells and, with `-a render=auto|always`, has pages drawn in a browser."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from scrapy import Request
from scrapy.http import Response

from webcrawl.arguments import choice
from webcrawl.components.seeded import SeededSpider
from webcrawl.display import counted
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature
from webcrawl.features.rendering.chromium import find_chromium
from webcrawl.features.rendering.middleware import (
    AUTO,
    FORBIDDEN,
    NOT_WORTHWHILE,
    PAGES_RENDERED,
    RENDER,
    RENDERED,
    UNRENDERED,
    WITHHELD,
)
from webcrawl.features.rendering.records import Renderings
from webcrawl.features.rendering.shells import MOST_TEXT, is_shell
from webcrawl.frontier.records import PAGES, SITEMAP
from webcrawl.frontier.visits import Visit
from webcrawl.items import Page
from webcrawl.urls import route_of

SHELLS = "rendering/shells"

_MODES: dict[str, str | bool] = {"off": False, "auto": AUTO, "always": True}
#: Where no text is extracted, a page with more links than this is not looked at.
_MOST_LINKS = 8
_OUTCOMES = {
    NOT_WORTHWHILE: "left unrendered where rendering added nothing",
    UNRENDERED: "hung or crashed, and kept as sent",
    FORBIDDEN: "lacked a script or data that robots.txt forbids",
    WITHHELD: "had a request fail or refused",
}


class Rendering(Feature):
    argument_names = ("render",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        settings, self._given = spider.settings, spider.arguments.get("render")
        self._mode = _MODES[choice("render", self._given or "off", _MODES)]
        self._extractor: str = settings["TEXT_EXTRACTOR"]
        if self._mode:
            find_chromium(settings["RENDER_BROWSER"])
            if not settings.getfloat("RENDER_TIMEOUT"):
                raise UserError("RENDER_TIMEOUT must be more than 0")

    def open(self) -> None:
        self._session = session = self.spider.session
        self._renderings = Renderings(session.frontier.store)
        self._replays = session.opening.replaying and not self._given
        session.reporters.append(self._report)

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        if not self._mode:
            # A redirect or a retry may have been queued by a run that rendered.
            if (self._given or entry.request) and not self._replays:
                request.meta[RENDER] = False
        elif entry.lane == PAGES and not (entry.hints and SITEMAP in entry.hints):
            request.meta[RENDER] = self._mode
            if visit.revisit and self._renderings.substance(visit.key) is not None:
                for name in "If-None-Match", "If-Modified-Since":  # they speak only of the shell
                    request.headers.pop(name, None)

    def claim(self, visit: Visit, response: Response) -> None:
        self._flags = response.flags  # for `read_page`, which follows at once

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if self._mode or self._replays:
            page.rendered = RENDERED in self._flags
            if not document.nofollow:
                document.add_links(_hash_routes(document))
            return
        if self._extractor == "none":
            is_sparse = len(document.links) <= _MOST_LINKS
        else:
            is_sparse = len(document.text(self._extractor)) <= MOST_TEXT
        if is_sparse and not visit.revisit and is_shell(document.html):
            visit.deferred.append(partial(self._session.tally.update, (SHELLS,)))

    def _report(self) -> Iterator[tuple[str, str]]:
        tally = self._session.total().tally
        if self._mode or tally.get(PAGES_RENDERED):
            rendered = tally.get(PAGES_RENDERED, 0)
            others = [f"; {tally[k]:,} {words}" for k, words in _OUTCOMES.items() if tally.get(k)]
            yield "Rendered", counted(rendered, "page") + "".join(others)
        if (shells := tally.get(SHELLS)) and not self._mode:
            seen = (
                "pages looked like empty shells"
                if shells > 1
                else "page looked like an empty shell"
            )
            yield (
                "Scripts",
                f"{shells:,} {seen}; -a render=auto renders {'them' if shells > 1 else 'it'}",
            )


def _hash_routes(document: Document) -> Iterator[str]:
    for href in document.hrefs:
        if "#" in href and (route := route_of(href)) and (address := document.resolve(href)):
            yield address + route
