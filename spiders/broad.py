"""The main job: follow every link from the seeds, and keep each document."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document, PageLimits, sniff_kind
from webcrawl.features.base import Feature, Output, provenance
from webcrawl.frontier.ledger import PAGE, Visit
from webcrawl.items import Page
from webcrawl.pipelines.html import text_extractor
from webcrawl.policies.scope import Bounds

PIPELINES = {"webcrawl.pipelines.html.HtmlPipeline": 100}
FEATURES = {
    "webcrawl.features.sitemaps.Sitemaps": 300,
    "webcrawl.features.media.Media": 400,
    "webcrawl.features.novelty.Novelty": 500,
}


class BroadSpider(SeededSpider):
    name = "broad"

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
        text_extractor(settings)
        bounds = super().configure(saved)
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
        for feature in self.features:
            feature.open()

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
            agent=self.session.clearance.robots.agent,
        )
        page = Page(content_type=content_type, **provenance(visit, response))
        page.source = document
        for read in self._readers:
            read(visit, document, page)
        self.follow(visit, document.links)
        return page
