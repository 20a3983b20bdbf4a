"""The points at which a feature takes part in a `broad` crawl."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from typing import Any, ClassVar

from scrapy import Request
from scrapy.http import Response

from webcrawl.components.seeded import SeededSpider
from webcrawl.display import timestamp
from webcrawl.extraction.page import Document
from webcrawl.frontier.visits import Visit
from webcrawl.items import Page

Output = Iterable[Any] | AsyncIterator[Any]


class Feature:
    """Override only what is needed: a method left as it is here is never called."""

    #: The `-a` arguments that it reads from `spider.arguments`.
    argument_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spider: SeededSpider) -> None:
        """Check arguments and settings. The crawl folder is not open yet.

        Raise UserError for a mistake, or NotConfigured to stay out of this crawl.
        """
        self.spider = spider

    def open(self) -> None:
        """`spider.session` is ready, and no seed has been admitted yet."""

    def prepare(self, visit: Visit, request: Request) -> None:
        """Adjust a request as it leaves the scheduler."""

    def claim(self, visit: Visit, response: Response) -> Output | None:
        """Deal with a response, of any status, or return None to leave it to the others.

        Set `visit.outcome` to say what it was: only "fetched/pages" spends the page budget.
        """
        return None

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        """Look at a page before its links are followed and its item goes to the pipelines."""


def provenance(visit: Visit, response: Response) -> dict[str, Any]:
    """The fields that every kind of document has."""
    exchange, archived = visit.exchange, visit.archived
    fields = {
        "url": response.url,
        "status": response.status,
        "fetched_at": timestamp(exchange.fetched_at if exchange else None),
        "depth": visit.lease.entry.depth,
        "change": visit.change,
    }
    if "truncated" in response.flags:
        fields["truncated"] = (exchange and exchange.truncated) or "length"
    if archived:
        fields["warc_file"], fields["warc_offset"], fields["warc_length"] = archived.position
        fields["duplicate_of"] = archived.duplicate_of
    return fields
