"""Counts empty shells and, with `-a render=auto|always`, has pages drawn in a browser."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakSet

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from webcrawl.arguments import choice
from webcrawl.components.seeded import SeededSpider
from webcrawl.display import counted
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature
from webcrawl.features.rendering.chromium import find_chromium
from webcrawl.features.rendering.records import AUTO, RENDER, RENDERED, Count, Renderings
from webcrawl.features.rendering.shells import MOST_TEXT, is_shell
from webcrawl.frontier.visit import Visit
from webcrawl.items import Page
from webcrawl.urls import route_of

_MODES: dict[str, str | bool] = {"off": False, "auto": AUTO, "always": True}
#: Where no text is extracted, a page with more links than this is not looked at.
_MOST_LINKS = 8
_OUTCOMES = {
    Count.NOT_WORTHWHILE: "left unrendered where rendering added nothing",
    Count.UNRENDERED: "hung or crashed, and kept as sent",
    Count.FORBIDDEN: "lacked a script or data that robots.txt forbids",
    Count.WITHHELD: "had a request fail or refused",
}


class Rendering(Feature):
    argument_names = ("render",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        settings, self._given = spider.settings, self.arguments.get("render")
        self._mode = _MODES[choice("render", self._given or "off", _MODES)]
        self._extractor = spider.text_extractor if spider.keeps_documents else "none"
        if self._mode:
            find_chromium(settings["RENDER_BROWSER"])
            if not settings.getfloat("RENDER_TIMEOUT"):
                raise UserError("RENDER_TIMEOUT must be more than 0")

    @classmethod
    def update_settings(cls, settings: BaseSettings, spider: type[object]) -> None:
        # It sees a response after retries, redirects and decompression, and before most others.
        middleware = f"{__package__}.components.middleware.RenderMiddleware"
        settings["DOWNLOADER_MIDDLEWARES_BASE"][middleware] = 545

    def open(self) -> None:
        self._renderings = Renderings(self.session.frontier.store)
        self._replays = self.session.opening.replaying and not self._given
        self._rendered: WeakSet[Visit] = WeakSet()

    def prepare(self, visit: Visit, request: Request) -> None:
        entry = visit.lease.entry
        if not self._mode:
            # A redirect or a retry may have been queued by a run that rendered.
            is_ours = self._given or (entry.request and self.spider.keeps_documents)
            if is_ours and not self._replays:
                request.meta[RENDER] = False
        elif entry.is_page:
            request.meta[RENDER] = self._mode
            if visit.revisit and self._renderings.substance(visit.key) is not None:
                for name in "If-None-Match", "If-Modified-Since":  # they speak only of the shell
                    request.headers.pop(name, None)

    def claim(self, visit: Visit, response: Response) -> None:
        if RENDERED in response.flags:
            self._rendered.add(visit)

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if self._mode or self._replays:
            page.rendered = visit in self._rendered
            if not document.nofollow:
                document.add_links(_hash_routes(document))
            return
        if self._extractor == "none":
            is_sparse = len(document.links) <= _MOST_LINKS
        else:
            is_sparse = len(document.text(self._extractor)) <= MOST_TEXT
        if is_sparse and not visit.revisit and is_shell(document.html):
            visit.counts.append(Count.SHELLS)

    def report(self) -> Iterator[tuple[str, str]]:
        tally = self.session.total().tally
        if self._mode or tally.get(Count.RENDERED):
            rendered = tally.get(Count.RENDERED, 0)
            others = [f"; {tally[k]:,} {words}" for k, words in _OUTCOMES.items() if tally.get(k)]
            yield "Rendered", counted(rendered, "page") + "".join(others)
        if (shells := tally.get(Count.SHELLS)) and not self._mode:
            seen = "empty shells; -a render=auto renders them"
            seen = seen if shells > 1 else "an empty shell; -a render=auto renders it"
            yield "Scripts", f"{counted(shells, 'page')} looked like {seen}"


def _hash_routes(document: Document) -> Iterator[str]:
    for href in document.hrefs:
        if "#" in href and (route := route_of(href)) and (address := document.resolve(href)):
            yield address + route
