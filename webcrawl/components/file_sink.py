"""Decides, from its first bytes, whether a body is a page, a file to keep, or not worth having."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from scrapy import Request, exceptions
from scrapy.crawler import Crawler

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.responses import start_of
from webcrawl.components.session import Session
from webcrawl.exchange import Exchange
from webcrawl.extraction.file_formats import IMAGES, OTHER, PDF, SNIFFED_BYTES, VIDEO, sniff_media
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.net.call import TAKE, Call
from webcrawl.net.encodings import decode_content
from webcrawl.net.heads import Head
from webcrawl.net.spool import SPILL_AT, Spool, stated_length
from webcrawl.outcome import Outcome

#: The meta key that lists the kinds of file that a request is to keep. Those stream to disk.
KEEP = "keep_files"
_NEVER = 2**62
#: The size that the longest attempt at a request has reached.
_REACHED = "download_reached"
#: An attempt that gets this much further does not count as a failed one.
_PROGRESS = 4096
#: A download this near its end is let finish when the crawl stops.
_WORTH_FINISHING = 4 * SPILL_AT


class FileKind(NamedTuple):
    fetched: Outcome
    unwanted: Outcome
    max_size: str


FILE_KINDS = {
    IMAGES: FileKind(Outcome.IMAGE, Outcome.UNWANTED_IMAGE, "IMAGES_MAX_SIZE"),
    VIDEO: FileKind(Outcome.VIDEO, Outcome.UNWANTED_VIDEO, "VIDEO_MAX_SIZE"),
    PDF: FileKind(Outcome.PDF, Outcome.UNWANTED_PDF, "PDF_MAX_SIZE"),
    OTHER: FileKind(Outcome.OTHER_FILE, Outcome.UNWANTED_FILE, "FILES_MAX_SIZE"),
}


def size_limits(crawler: Crawler) -> dict[str, int]:
    return {name: crawler.settings.getint(k.max_size) or _NEVER for name, k in FILE_KINDS.items()}


class FileSink:
    """Takes the body of one attempt at one request, and streams a wanted file to disk."""

    def __init__(
        self, crawler: Crawler, limits: dict[str, int], request: Request, call: Call
    ) -> None:
        self._crawler, self._limits, self._request, self._url = crawler, limits, request, call.url
        self._spool: Spool | None = None
        self._earlier: Spool | None = None
        self._limit, self._received = _NEVER, 0
        #: Why there is no response to give.
        self.error: Exception | None = None
        call.sink = self
        partials = Session.of(crawler).archive.partials
        if partials.resumable and (earlier := Spool.left_of(partials, call.url)):
            self._earlier = earlier
            kept = [line for line in call.headers if not line.startswith(b"Accept-Encoding:")]
            call.headers = [*kept, b"Accept-Encoding: identity", *earlier.range_lines()]

    def inspect(self, start: bytes, read_head: Callable[[], Head]) -> int:
        if self._earlier and read_head().status == 206:
            return self._continue(self._earlier, read_head())
        kinds: Collection[str] = self._request.meta[KEEP]
        if found := sniff_media(start):
            return self._take(found.kind, kinds, read_head())
        if len(start) < SNIFFED_BYTES:
            return len(start) + 1 if len(start) < 512 else SNIFFED_BYTES
        if OTHER in kinds and b"content-encoding" not in read_head().headers:
            return self._take(OTHER, kinds, read_head())
        return SPILL_AT if len(start) < SPILL_AT else self._judge_large(start, kinds, read_head())

    def _take(self, kind: str, kinds: Collection[str], head: Head) -> int:
        if head.status != 200:
            return _NEVER
        self._forget_earlier()
        if self._admits(kind, kinds, stated_length(head.headers)):
            self._spool = Spool(Session.of(self._crawler).archive.partials, self._url, head)
        return TAKE

    def _continue(self, earlier: Spool, head: Head) -> int:
        assert earlier.path is not None
        found, kinds = sniff_media(start_of(earlier.path)), self._request.meta[KEEP]
        if earlier.is_continued_by(head):
            self._spool, self._earlier = earlier, None
            self._admits(found.kind if found else OTHER, kinds, earlier.total)
        return TAKE

    def _admits(self, kind: str, kinds: Collection[str], size: int | None) -> bool:
        self._limit = self._request.meta.get("download_maxsize", self._limits[kind]) or _NEVER
        if kind not in kinds:
            self.error = OutcomeError(FILE_KINDS[kind].unwanted)
        elif (size or 0) > self._limit:
            self.error = OutcomeError(Outcome.FILE_TOO_LARGE)
        return self.error is None

    def _judge_large(self, start: bytes, kinds: Collection[str], head: Head) -> int:
        """Look under any compression. Text may be a page or a sitemap, and has their limit."""
        headers, request = head.headers, self._request
        plain, _ = decode_content(start, headers.get(b"content-encoding", ()), SPILL_AT)
        found = sniff_media(plain)
        kind = found.kind if found else OTHER
        if head.status != 200:
            return _NEVER
        if kind in kinds:
            if request.headers.get("Accept-Encoding") == b"identity" or not self._can_retry():
                return _NEVER
            # Only plain bytes can be streamed to disk and continued.
            request.headers["Accept-Encoding"] = "identity"
            request.meta["retry_times"] = 0
            self.error = exceptions.ResponseDataLossError("Asking again, without compression")
            return TAKE
        inner, _ = decode_content(plain, [b"gzip"], SNIFFED_BYTES)
        content_type = headers.get(b"content-type", [b""])[-1].decode("latin-1")
        is_text = sniff_kind(plain, content_type) or sniff_kind(inner, "text/plain")
        if is_text and not found:
            return _NEVER
        self.error = OutcomeError(FILE_KINDS[kind].unwanted)
        return TAKE

    def _can_retry(self) -> bool:
        settings = self._crawler.settings
        return settings.getbool("RETRY_ENABLED") and settings.getint("RETRY_TIMES") > 0

    def write(self, chunk: bytes) -> str | None:
        if (spool := self._spool) is None or self.error:
            return "length"
        if spool.size + len(chunk) > self._limit:
            self.error = OutcomeError(Outcome.FILE_TOO_LARGE)
            return "length"
        spool.write(chunk)
        self._received += len(chunk)
        if spool.path:
            far_from_end = (spool.total or _NEVER) - spool.size > _WORTH_FINISHING
            if far_from_end and internals.is_closing(self._crawler.engine) and self._can_retry():
                self._request.meta["retry_times"] = 0  # the next run goes on from here
                return "disconnect"
        return None

    def finish(self, exchange: Exchange) -> Exchange:
        """The exchange with its whole body. If there is none, `error` is set."""
        if self._earlier:
            self._settle_earlier(exchange)
        if (spool := self._spool) is None:
            return exchange
        if spool.path or exchange.truncated:  # the downloader counts a body in memory
            Session.of(self._crawler).tally["bytes"] += self._received
        if self.error:
            spool.discard()
        elif exchange.truncated or spool.size < (spool.total or 0):
            self._note_cut(spool, exchange.truncated)
        else:
            return spool.finish(exchange)
        return exchange

    def abandon(self) -> None:
        """No response came, or the crawl has stopped waiting for it."""
        if spool := self._spool or self._earlier:
            spool.set_aside()

    def _settle_earlier(self, exchange: Exchange) -> None:
        status = exchange.status
        if status == 206 and exchange.truncated in ("disconnect", "time"):
            self._spool = self._earlier  # cut again, before its first byte
            return
        if status in (206, 416):
            self.error = exceptions.ResponseDataLossError("The rest does not fit the part")
        if status in (200, 206, 404, 410, 416):
            self._forget_earlier()
        else:
            self.abandon()

    def _forget_earlier(self) -> None:
        if self._earlier:
            self._earlier.discard()
            self._earlier = None

    def _note_cut(self, spool: Spool, cause: str | None) -> None:
        spool.set_aside()
        meta = self._request.meta
        if spool.is_resumable and spool.size >= meta.get(_REACHED, 0) + _PROGRESS:
            meta[_REACHED], meta["retry_times"] = spool.size, 0
        if cause == "time":
            self.error = exceptions.DownloadTimeoutError("The download stalled")
        else:
            self.error = exceptions.ResponseDataLossError("The download was cut short")
