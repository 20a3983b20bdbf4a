"""Queues what pages embed, and hands each file that comes to its pipeline."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace
from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings

from webcrawl.components.file_sink import FILE_KINDS, KEEP
from webcrawl.components.responses import body_of, header
from webcrawl.components.seeded import SeededSpider, provenance
from webcrawl.errors import UserError
from webcrawl.extraction.directives import robots_directives
from webcrawl.extraction.file_formats import IMAGES, PDF, VIDEO, Format, sniff_media
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.base import Feature, Output
from webcrawl.features.media.components.pipeline import Download
from webcrawl.features.media.components.processing import DownloadedFile
from webcrawl.features.media.components.referrers import Referrers
from webcrawl.features.media.embeds import embed_entries, wanted_kinds
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import MEDIA, PAGES, Entry
from webcrawl.frontier.visit import Visit
from webcrawl.items import Image, MediaItem, Page, Pdf, Video
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.outcome import Outcome
from webcrawl.urls import resolve_all

_ITEMS: dict[str, type[MediaItem]] = {IMAGES: Image, VIDEO: Video, PDF: Pdf}
_PIPELINES = {
    "webcrawl.pipelines.images.ImagesPipeline": 110,
    "webcrawl.pipelines.video.VideoPipeline": 120,
    "webcrawl.pipelines.pdf.PdfPipeline": 130,
}
_CUTS = {"time": Outcome.TIMEOUT, "disconnect": Outcome.CONNECTION_LOST}


class Media(Feature):
    argument_names = ("media",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._wanted = wanted_kinds(self.arguments.get("media"))
        if not spider.keeps_documents:
            if self._wanted and "media" in self.arguments:
                raise UserError(
                    f"Files would be mixed with the rows of {spider.name}, so media must be none: "
                    "give a row's files as its image_urls or file_urls, and add their pipeline"
                )
            raise NotConfigured
        # Apart from admission's: a URL that was out of scope as a link is still wanted as an embed.
        self._recent: LruDict[str, None] = LruDict(4 * MB, key_length)

    @classmethod
    def update_settings(cls, settings: BaseSettings, spider: type[object]) -> None:
        if issubclass(spider, SeededSpider) and spider.keeps_documents:
            settings["ITEM_PIPELINES_BASE"].update(_PIPELINES, "spider")

    def open(self) -> None:
        self._referrers = Referrers(self.session)

    def shards_changed(self, shards: set[int]) -> None:
        self._recent.clear()  # what was admitted here may not have reached a shard's new owner

    def forwarded(self, entry: Entry) -> None:
        self._referrers.add_to(entry)

    def wants_file(self, kind: str) -> bool:
        return kind in self._wanted

    def refuse(self, host: Host, entry: Entry) -> Outcome | None:
        """A resume may want less than was queued."""
        kind = entry.hints.get("media") if entry.hints and entry.lane == MEDIA else None
        return FILE_KINDS[kind].unwanted if kind and kind not in self._wanted else None

    def prepare(self, visit: Visit, request: Request) -> None:
        request.meta[KEEP] = self._wanted
        if visit.lease.entry.lane == MEDIA:
            request.headers.update({"Accept": "*/*", "Accept-Encoding": "identity"})

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if self.session.admission.router:  # or the document would be kept for nothing
            reading = visit.key, document
            visit.deferred.append(partial(setattr, self._referrers, "reading", reading))
        depth = visit.lease.entry.depth + 1
        for entry in embed_entries(document, self._wanted, depth, visit.key, self._recent):
            self._recent.keep(entry.url, None)
            self.session.admission.admit(entry)

    def claim(self, visit: Visit, response: Response) -> Output | None:
        if visit.outcome != Outcome.PAGE:
            return None
        if found := sniff_media(response.body):
            return self._read_file(visit, response, found)
        if visit.lease.entry.lane == PAGES:
            return None
        content_type = header(response, b"Content-Type")
        if sniff_kind(response.body, content_type) == "html" and self._take_as_page(visit):
            return None
        if not self._note_cut(visit, response):
            visit.outcome = Outcome.NOT_MEDIA
        return ()

    def _read_file(self, visit: Visit, response: Response, found: Format) -> Output:
        if found.kind not in self._wanted:
            visit.outcome = FILE_KINDS[found.kind].unwanted
            return ()
        if self._note_cut(visit, response):
            return ()
        visit.outcome = FILE_KINDS[found.kind].fetched
        referrer, alt = self._referrers.of(visit.lease.entry)
        tags = [tag.decode("latin-1") for tag in response.headers.getlist("X-Robots-Tag")]
        directives = robots_directives(tags, self.session.preflight.robots.agent.lower())
        item = _ITEMS[found.kind](
            content_type=found.content_type,
            referrer=referrer,
            alt=alt,
            noindex="noindex" in directives,
            **provenance(visit, response),
        )
        downloaded = DownloadedFile(response.url, found, body_of(response))
        if visit.archived and visit.exchange and b"content-encoding" not in visit.exchange.headers:
            downloaded.digest = visit.archived.checksum
        follow = None if "nofollow" in directives else partial(self._follow, visit, response.url)
        item.source = Download(downloaded, visit, follow)
        return (item,)

    def _follow(self, visit: Visit, base: str, links: list[str]) -> None:
        self.spider.follow(visit, resolve_all(links, base))

    @staticmethod
    def _note_cut(visit: Visit, response: Response) -> bool:
        """Part of a page is worth keeping, but part of a file is not."""
        if response.status == 206:
            cause = "disconnect"
        elif "truncated" in response.flags:
            cause = (visit.exchange and visit.exchange.truncated) or "length"
        else:
            return False
        visit.outcome, visit.transient = _CUTS.get(cause, Outcome.FILE_TOO_LARGE), cause in _CUTS
        return True

    def _take_as_page(self, visit: Visit) -> bool:
        """Its URL is now seen, so no link will bring it again. It passes a page's tests here."""
        session, (host, _, entry) = self.session, visit.lease
        bounds, visits = session.opening.bounds, session.visits
        budgets = (
            (bounds.max_pages, session.tally[Outcome.PAGE] + visits.open_pages),
            (bounds.max_pages_per_host, host.pages + host.open_pages),
        )
        if any(limit is not None and spent >= limit for limit, spent in budgets):
            return False
        if session.admission.refusal(host, replace(entry, lane=PAGES, hints=None)):
            return False

        visits.count_page(visit, 1)
        visit.deferred.append(partial(visits.count_page, visit, -1))
        return True
