"""Images, video and PDF in a `broad` crawl: finds them, and hands them to their pipelines."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace
from scrapy import Request
from scrapy.http import Response

from webcrawl import clock
from webcrawl.arguments import choice
from webcrawl.components.file_sink import KEEP, TOO_LARGE, body_of, unwanted
from webcrawl.components.responses import header
from webcrawl.components.seeded import SeededSpider
from webcrawl.errors import UserError
from webcrawl.extraction.directives import robots_directives
from webcrawl.extraction.file_formats import IMAGES, KINDS, PDF, VIDEO, Format, sniff_media
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.base import Feature, Output, provenance
from webcrawl.features.media.pipeline import Download
from webcrawl.features.media.processing import FETCHED, DownloadedFile
from webcrawl.features.media.referrers import Referrers
from webcrawl.frontier.records import MEDIA, PAGES, Entry
from webcrawl.frontier.visits import PAGE, Visit
from webcrawl.items import Image, MediaItem, Page, Pdf, Video
from webcrawl.lru import LruDict, key_length
from webcrawl.urls import resolve_all

_ITEMS: dict[str, type[MediaItem]] = {IMAGES: Image, VIDEO: Video, PDF: Pdf}
_RECENT_BYTES = 4 * 2**20
_CUTS = {"time": "failed/timeout", "disconnect": "failed/connection lost"}


def wanted_kinds(value: str | None) -> list[str]:
    if value is None:
        return list(KINDS)
    words = value.replace(",", " ").split() or [value]
    chosen = {choice("media", word, (*KINDS, "none")) for word in words}
    if "none" in chosen and len(chosen) > 1:
        raise UserError(f"media cannot be {value!r}: none goes with nothing else")
    return [kind for kind in KINDS if kind in chosen]


class Media(Feature):
    argument_names = ("media",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._wanted = wanted_kinds(spider.arguments.get("media"))
        # Apart from admission's: a URL that was out of scope as a link is still wanted as an embed.
        self._recent: LruDict[str, None] = LruDict(_RECENT_BYTES, key_length)

    def open(self) -> None:
        self._session = self.spider.session
        self._referrers = Referrers(self._session)
        # What was admitted here may not have reached a shard's new owner.
        self._session.state.shard_listeners.append(lambda _: self._recent.clear())
        if len(self._wanted) < len(KINDS):  # a resume may want less than was queued
            self._session.admission.rules.append(self._check_kind)

    def _check_kind(self, _: object, entry: Entry) -> str | None:
        kind = entry.hints.get("media") if entry.hints and entry.lane == MEDIA else None
        return unwanted(kind).partition("/")[2] if kind and kind not in self._wanted else None

    def prepare(self, visit: Visit, request: Request) -> None:
        request.meta[KEEP] = self._wanted
        if visit.lease.entry.lane == MEDIA:
            request.headers.update({"Accept": "*/*", "Accept-Encoding": "identity"})

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        visit.deferred.append(partial(setattr, self._referrers, "reading", (visit.key, document)))
        if not self._wanted or not (embeds := document.embeds):
            return
        depth, now = visit.lease.entry.depth + 1, int(clock.now())
        for url, (kind, alt) in embeds.items():
            if url not in self._recent and (kind is None or kind in self._wanted):
                self._recent.keep(url, None)
                hints = {"referrer": document.url, "alt": alt, "media": kind}
                entry = Entry(url, depth, -depth, visit.key, now, MEDIA, hints)
                self._session.admission.admit(entry)

    def claim(self, visit: Visit, response: Response) -> Output | None:
        if visit.outcome != PAGE:
            return None
        if found := sniff_media(response.body):
            return self._read_file(visit, response, found)
        if visit.lease.entry.lane == PAGES:
            return None
        content_type = header(response, b"Content-Type")
        if sniff_kind(response.body, content_type) == "html" and self._take_as_page(visit):
            return None
        if not self._note_cut(visit, response):
            visit.outcome = "skipped/not media"
        return ()

    def _read_file(self, visit: Visit, response: Response, found: Format) -> Output:
        if found.kind not in self._wanted:
            visit.outcome = unwanted(found.kind)
            return ()
        if self._note_cut(visit, response):
            return ()
        visit.outcome = FETCHED[found.kind]
        referrer, alt = self._referrers.of(visit.lease.entry)
        tags = [tag.decode("latin-1") for tag in response.headers.getlist("X-Robots-Tag")]
        directives = robots_directives(tags, self._session.preflight.robots.agent.lower())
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
        visit.outcome, visit.transient = _CUTS.get(cause, TOO_LARGE), cause in _CUTS
        return True

    def _take_as_page(self, visit: Visit) -> bool:
        """Its URL is now seen, so no link will bring it again. It passes a page's tests here."""
        session, (host, _, entry) = self._session, visit.lease
        bounds, visits = session.bounds, session.visits
        budgets = (
            (bounds.max_pages, session.tally[PAGE] + visits.open_pages),
            (bounds.max_pages_per_host, host.pages + host.open_pages),
        )
        if any(limit is not None and spent >= limit for limit, spent in budgets):
            return False
        if session.admission.refusal(host, replace(entry, lane=PAGES, hints=None)):
            return False

        def count_open(change: int) -> None:
            visits.open_pages += change
            host.open_pages += change

        count_open(1)
        visit.deferred.append(partial(count_open, -1))
        return True
