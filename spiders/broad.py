"""The main job: follow every link from the seeds, and keep each document."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from webcrawl import clock
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document, PageLimits
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.base import Feature, Output, provenance
from webcrawl.features.ordering.arguments import ORDER_ARGUMENTS, read_order
from webcrawl.features.ordering.feature import Ordering
from webcrawl.frontier.scope import Bounds
from webcrawl.frontier.visits import PAGE, Visit
from webcrawl.items import Page
from webcrawl.pipelines.html import text_extractor

PIPELINES = {
    "webcrawl.pipelines.html.HtmlPipeline": 100,
    "webcrawl.pipelines.images.ImagesPipeline": 110,
    "webcrawl.pipelines.video.VideoPipeline": 120,
    "webcrawl.pipelines.pdf.PdfPipeline": 130,
}
FEATURES = {
    "webcrawl.features.revisits.feature.Revisits": 100,
    "webcrawl.features.sitemaps.feature.Sitemaps": 300,
    "webcrawl.features.forms.feature.Forms": 350,
    "webcrawl.features.media.feature.Media": 400,
    "webcrawl.features.rendering.feature.Rendering": 450,
    "webcrawl.features.traps.feature.Novelty": 500,
}


class BroadSpider(SeededSpider):
    name = "broad"
    argument_names = (*SeededSpider.argument_names, *ORDER_ARGUMENTS)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        settings.set("ITEM_PIPELINES_BASE", PIPELINES, "spider")
        settings.set("DOWNLOAD_KEEP_TRUNCATED", True, "spider")
        # A refresh is one more link, and the page that holds it is kept.
        settings.set("METAREFRESH_ENABLED", False, "spider")

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        settings = self.settings
        paths = build_component_list({**FEATURES, **settings.getdict("BROAD_FEATURES")})
        kinds: list[type[Feature]] = [load_object(path) for path in paths]
        self.argument_names += tuple(name for kind in kinds for name in kind.argument_names)
        extractor, given = text_extractor(settings), self.arguments
        self._topic_extractor = "fast" if extractor == "none" else extractor
        bounds = super().configure(saved)
        self._order = read_order(self.arguments, given)
        self.features: list[Feature] = []
        for kind in kinds:
            with suppress(NotConfigured):
                self.features.append(kind(self))
        self._preparers, self._claimants, self._readers = map(
            self._hooks, ("prepare", "claim", "read_page")
        )
        self._limits = PageLimits(
            settings.getint("PAGE_MAX_LINKS"), settings.getint("PAGE_MAX_NESTING")
        )
        return bounds

    def _hooks(self, name: str) -> list[Any]:
        unchanged = getattr(Feature, name)
        return [getattr(f, name) for f in self.features if getattr(type(f), name) is not unchanged]

    def open(self) -> None:
        self._ordering = Ordering(self.session.state, self._order)
        if self.session.team:
            self._pages_elsewhere: int | None = None
            self.session.savers.append(self._note_progress_elsewhere)
        for feature in self.features:
            feature.open()

    def _note_progress_elsewhere(self) -> None:
        """A domain's share is of the whole crawl, even if a worker has nothing else to fetch."""
        team, shares = self.session.team, self.session.frontier.shares
        if team and shares and (board := team.node.board):
            pages = sum(m.pages for name, m in board.members.items() if name != team.node.name)
            if self._pages_elsewhere is not None:
                shares.note_fetches_elsewhere(pages - self._pages_elsewhere, clock.now())
            self._pages_elsewhere = pages

    def follow(self, visit: Visit, urls: Iterable[str]) -> None:
        links = list(dict.fromkeys(urls))
        self._follow(visit, links, [""] * len(links), 0.0)

    def _follow(self, visit: Visit, links: list[str], anchors: list[str], relevance: float) -> None:
        # Deferred, as each page must vote, and enter the link graph, only once.
        follow = self._ordering.follow
        visit.deferred.append(partial(follow, visit, links, anchors, relevance, clock.now()))

    def prepare(self, visit: Visit, request: Request) -> None:
        for prepare in self._preparers:
            prepare(visit, request)

    def parse(self, response: Response) -> Output:
        if (visit := self.session.trips.visit_of(response)) is None:
            return ()
        for claim in self._claimants:
            output: Output | None = claim(visit, response)
            if output is not None:
                return output
        if visit.outcome != PAGE:
            return ()
        content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
        if sniff_kind(response.body, content_type) is None:
            visit.outcome = "fetched/other files"
            return ()
        return (self.read_page(visit, response, content_type),)

    def read_page(self, visit: Visit, response: Response, content_type: str) -> Page:
        headers = visit.exchange.headers if visit.exchange else {}
        document = Document(
            response.url,
            response.body,
            content_type,
            self._limits,
            refresh=headers.get(b"refresh", [b""])[-1],
            robots_tags=headers.get(b"x-robots-tag", ()),
            agent=self.session.preflight.robots.agent,
        )
        page = Page(content_type=content_type, **provenance(visit, response))
        page.source = document
        for read in self._readers:
            read(visit, document, page)
        relevance = 0.0
        if topic := self._order.topic:
            relevance = topic.read(document.title, document.text(self._topic_extractor))
        self._follow(visit, document.links, document.link_texts, relevance)
        if (page.truncated or document.truncated) and not visit.revisit:
            visit.deferred.append(partial(self.session.tally.update, ["marked/cut pages"]))
        return page
