"""The main job: follow every link from the seeds, and keep each document."""

from __future__ import annotations

from typing import Any

from scrapy.http import Response
from scrapy.settings import BaseSettings

from webcrawl.components.internals.engine import next_stage
from webcrawl.components.responses import header
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.frontier.versions import CHANGED, NEW
from webcrawl.frontier.visit import Links, Visit
from webcrawl.items import Page
from webcrawl.outcome import Outcome
from webcrawl.storage.links import LinkLog


class BroadSpider(SeededSpider):
    name = "broad"
    keeps_documents = True

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        settings.set("ITEM_PIPELINES_BASE", {"webcrawl.pipelines.html.HtmlPipeline": 100}, "spider")
        settings.set("DOWNLOAD_KEEP_TRUNCATED", True, "spider")

    def open(self) -> None:
        self._link_log = LinkLog(self.session.outputs)
        self.session.hooks.admit_links.append(self._log_links)
        self.session.hooks.save.append(self._link_log.flush)
        super().open()

    def _log_links(self, visit: Visit, links: Links) -> None:
        # An unchanged page's links are on record, and a transient visit will come again.
        if visit.change in (NEW, CHANGED) and not visit.transient:
            self._link_log.append(visit.lease.entry.url, *links)

    def parse(self, response: Response) -> Any:
        if (visit := self.session.visit_of(response)) is None:
            return ()
        if (claimed := self.offer(visit, response)) is not None:
            return claimed
        if visit.outcome != Outcome.PAGE:
            return ()
        content_type = header(response, b"Content-Type")
        if sniff_kind(response.body, content_type) is None:
            visit.outcome = Outcome.OTHER_FILE
            return ()
        return self.read_page(visit, response, content_type)

    async def read_page(self, visit: Visit, response: Response, content_type: str) -> tuple[Page]:
        headers, limits = visit.exchange.headers if visit.exchange else {}, self.page_limits
        agent = self.session.preflight.robots.agent
        await next_stage()
        document = Document(response.url, response.body, content_type, limits, headers, agent)
        _ = document.link_texts  # now, while the parse is in the processor's cache
        await next_stage()
        if self.text_extractor != "none":
            document.text(self.text_extractor)  # features and the pipeline find it ready
            await next_stage()
        page = self.show(visit, response, document)
        visit.links.append(Links(document.links, document.link_texts))
        if (page.truncated or document.truncated) and not visit.revisit:
            visit.counts.append("marked/cut pages")
        return (page,)
