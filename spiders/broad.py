"""The main job: follow every link from the seeds, and keep each document."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from scrapy.http import Response

from webcrawl.arguments import choice
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document, sniff_kind
from webcrawl.frontier.ledger import PAGE, Visit
from webcrawl.items import Page
from webcrawl.policies.scope import Bounds

MEDIA_KINDS = ("images", "video", "pdf")


class BroadSpider(SeededSpider):
    name = "broad"
    argument_names = (*SeededSpider.argument_names, "media")
    custom_settings = {  # noqa: RUF012
        "ITEM_PIPELINES_BASE": {"webcrawl.pipelines.html.HtmlPipeline": 100},
        "DOWNLOAD_KEEP_TRUNCATED": True,
        # Links go to the frontier in batches, and admission does what these would do.
        "SPIDER_MIDDLEWARES_BASE": dict.fromkeys(
            f"scrapy.spidermiddlewares.{name}"
            for name in (
                "start.StartSpiderMiddleware",
                "httperror.HttpErrorMiddleware",
                "referer.RefererMiddleware",
                "urllength.UrlLengthMiddleware",
                "depth.DepthMiddleware",
                "metacopy.MetaCopyDetectionMiddleware",
                "stickymeta.StickyMetaParamsMiddleware",
            )
        ),
        "DOWNLOADER_MIDDLEWARES_BASE": {
            "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None
        },
        "REFERER_ENABLED": False,
        "METAREFRESH_ENABLED": False,
        "WARN_ON_GENERATOR_RETURN_VALUE": False,
    }

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        bounds = super().configure(saved)
        wanted = self.arguments.get("media", ",".join(MEDIA_KINDS)).split(",")
        self.media = {choice("media", kind, (*MEDIA_KINDS, "none")) for kind in wanted} - {"none"}
        return bounds

    def parse(self, response: Response) -> Iterator[Page]:
        visit = self.session.trips.visit_of(response)
        if visit is None or visit.outcome != PAGE:
            return
        headers = response.headers
        content_type = (headers.get(b"Content-Type") or b"").decode("latin-1")
        if sniff_kind(response.body, content_type) is None:
            visit.outcome = "fetched/other files"
            return
        document = Document(
            response.url,
            response.body,
            content_type,
            refresh=headers.get(b"Refresh"),
            robots_tags=headers.getlist(b"X-Robots-Tag"),
            agent=self.session.clearance.robots.agent,
        )
        self.follow(visit, document.links)
        page = Page(content_type=content_type, **_provenance(response, visit))
        page.source = document
        yield page


def _provenance(response: Response, visit: Visit) -> dict[str, Any]:
    """The fields that every kind of document has."""
    exchange, archived = visit.exchange, visit.archived
    fetched_at = datetime.fromtimestamp(exchange.fetched_at, UTC) if exchange else datetime.now(UTC)
    fields = {
        "url": response.url,
        "status": response.status,
        "fetched_at": fetched_at.isoformat(timespec="seconds").replace("+00:00", "Z"),
        "depth": visit.lease.entry.depth,
    }
    if "truncated" in response.flags:
        fields["truncated"] = (exchange and exchange.truncated) or "length"
    if archived:
        fields["warc_file"], fields["warc_offset"], fields["warc_length"] = archived.position
        fields["duplicate_of"] = archived.duplicate_of
    return fields
