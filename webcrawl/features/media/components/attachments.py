"""The files that an item names in `image_urls` or `file_urls`. Each is fetched once a crawl."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

from itemadapter import ItemAdapter
from msgspec import msgpack
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.http import Response, TextResponse
from xxhash import xxh3_128_digest

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.file_sink import FILE_KINDS
from webcrawl.components.responses import body_of, header, start_of
from webcrawl.components.session import Session
from webcrawl.extraction.file_formats import IMAGES, OTHER, other_format, sniff_media
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.features.media.components.downloads import StoppedError, fetch_file
from webcrawl.features.media.components.processing import DownloadedFile, FileProcessor
from webcrawl.frontier import keys
from webcrawl.lru import MB, LruDict, size_of
from webcrawl.outcome import Group, Outcome
from webcrawl.urls import canonical, normalize, origin_of

Result = dict[str, Any]

_FAILURE_BYTES = 32 * MB

#: What the item in the pipelines came from. Scrapy does not tell them.
_origin: ContextVar[Any] = ContextVar("origin", default=None)


class Attachments:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._session = crawler, Session.of(crawler)
        self.processor = FileProcessor(crawler)
        crawler.signals.connect(self._open, signals.spider_opened)
        self._kinds: dict[str, set[str]] = {}
        self._tasks: dict[bytes, asyncio.Task[Result]] = {}
        #: Failures that may pass. They hold for this run only.
        self._failed: LruDict[bytes, Result] = LruDict(_FAILURE_BYTES, size_of)

    @classmethod
    def of(cls, crawler: Crawler) -> Attachments:
        """All of a crawler's media pipelines share one."""
        if "webcrawl_attachments" not in vars(crawler):
            vars(crawler)["webcrawl_attachments"] = cls(crawler)
        return cast(Attachments, vars(crawler)["webcrawl_attachments"])

    def accept(self, field: str, kinds: Iterable[str]) -> bool:
        """Take these kinds from the URLs in `field`. True if they are its first."""
        is_first = field not in self._kinds
        self._kinds.setdefault(field, set()).update(kinds)
        return is_first

    def _open(self) -> None:
        internals.note_item_origins(self._crawler.engine, _origin)

    async def fill(self, item: Any, urls_field: str, results_field: str) -> Any:
        """Give the item a result for each of its URLs, in their order."""
        if not ItemAdapter.is_item(item) or urls_field not in (adapter := ItemAdapter(item)):
            return item
        given = adapter[urls_field] or []
        origin, kinds = _origin.get(), self._kinds[urls_field]
        addresses = [given] if isinstance(given, str) else given
        try:
            results = await asyncio.gather(*(self._result(a, origin, kinds) for a in addresses))
        except StoppedError:
            if visit := self._session.visit_of(origin):
                visit.abandoned = True
            raise DropItem("The crawl is stopping", log_level="DEBUG") from None
        try:
            adapter[results_field] = list(results)
        except KeyError:
            raise KeyError(f"{type(item).__name__} needs a field {results_field!r}") from None
        return item

    async def _result(self, address: object, origin: Any, kinds: Collection[str]) -> Result:
        url = _absolute(address, origin) if isinstance(address, str) and address.strip() else None
        if url is None:
            return _failure(str(address)[:200], Outcome.NOT_A_URL)
        key, store = _key(url, kinds), self._session.frontier.store
        if saved := store.get(_key(url)) or store.get(key):
            kind, result = msgpack.decode(saved)
            is_wanted = kind is None or kind in kinds
            return {**result, "url": url} if is_wanted else _failure(url, FILE_KINDS[kind].unwanted)
        if key not in self._failed and key not in self._tasks:
            refers = self._crawler.settings.getbool("REFERER_ENABLED")
            fetching = self._fetch_once(key, url, kinds, _referrer(url, origin) if refers else None)
            self._tasks[key] = asyncio.create_task(fetching)
        return {**(self._failed.get(key) or await asyncio.shield(self._tasks[key])), "url": url}

    async def _fetch_once(
        self, key: bytes, url: str, kinds: Collection[str], referrer: str | None
    ) -> Result:
        store, tally = self._session.frontier.store, self._session.tally
        try:
            kind, result = await self._fetch(url, kinds, referrer)
        except OutcomeError as refusal:
            result = _failure(url, refusal.outcome)
            tally[Group(result["status"]).because(result["error"])] += 1
            if refusal.transient:
                self._failed.keep(key, result)
            else:
                store.put(key, msgpack.encode((None, result)))
        else:
            tally[FILE_KINDS[kind].fetched] += 1
            store.put(_key(url), msgpack.encode((kind, result)))
        finally:
            del self._tasks[key]
        return result

    async def _fetch(
        self, url: str, kinds: Collection[str], referrer: str | None
    ) -> tuple[str, Result]:
        response = await fetch_file(self._crawler, url, kinds, referrer)
        body = body_of(response)
        start = start_of(body)
        content_type = header(response, b"Content-Type")
        found = sniff_media(start) or other_format(start, content_type)
        is_page = found.kind == OTHER and sniff_kind(start, "") == "html"
        if is_page or found.kind not in kinds:
            if isinstance(body, Path):
                self._session.archive.partials.discard(body)
            raise OutcomeError(Outcome.NOT_A_FILE if is_page else FILE_KINDS[found.kind].unwanted)
        downloaded = DownloadedFile(response.url, found, body)
        del response, body  # it may wait long for a decoder
        fields, _ = await self.processor.process(downloaded)
        kind = {IMAGES: "image", OTHER: "file"}.get(found.kind, found.kind)
        result = {"url": url, "status": "downloaded", "kind": kind, **fields}
        # Scrapy's name for the hash, which there is MD5.
        return found.kind, {**result, "checksum": fields.get("sha256")}


def _key(url: str, kinds: Collection[str] = ()) -> bytes:
    """A stored file serves every list. A refusal holds only for the kinds that were asked for."""
    return keys.FILES + xxh3_128_digest(f"{sorted(kinds)} {canonical(url)}".encode())


def _failure(url: str, outcome: Outcome) -> Result:
    status = Group.SKIPPED if outcome.group is Group.SKIPPED else Group.FAILED
    return {"url": url, "status": status.value, "error": outcome.cause}


def _absolute(address: str, origin: Any) -> str | None:
    if isinstance(origin, TextResponse):
        return normalize(address, origin.base_url, origin.encoding)
    return normalize(address, origin.url if isinstance(origin, Response) else None)


def _referrer(url: str, origin: Any) -> str | None:
    """As a browser sends it: the whole address only within a site."""
    page = normalize(origin.url) if isinstance(origin, Response) else None
    if page is None or (page.startswith("https:") and not url.startswith("https:")):
        return None
    site = origin_of(page)
    return site + (page[page.index("/", 8) :] if site == origin_of(url) else "/")
