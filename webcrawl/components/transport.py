"""Between Scrapy's requests and responses and the HTTP client's calls and exchanges."""

from __future__ import annotations

import shutil
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, cast

from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import BodyFileResponse, Headers, Response
from scrapy.responsetypes import responsetypes
from twisted.python.failure import Failure

from webcrawl import clock
from webcrawl.components.bodies import share_of_memory
from webcrawl.components.file_sink import KEEP, FileSink, size_limits
from webcrawl.components.internals import has_receivers
from webcrawl.components.responses import SpooledResponse, body_of, start_of
from webcrawl.components.session import Session
from webcrawl.components.startup.options import socket_limits
from webcrawl.exchange import Exchange
from webcrawl.extraction.file_formats import KINDS, OTHER
from webcrawl.lru import memoized
from webcrawl.net.call import Call
from webcrawl.net.client import HttpClient
from webcrawl.net.encodings import decode_content
from webcrawl.net.errors import FetchError

_SCRAPY_ERRORS: dict[str, type[Exception]] = {
    "dns": exceptions.CannotResolveHostError,
    "refused": exceptions.DownloadConnectionRefusedError,
    "timeout": exceptions.DownloadTimeoutError,
}
_UNLIMITED = 2**62
#: In `meta`: the StopDownload that a signal's receiver has raised.
_STOP = "stop_download"
_parse_address = lru_cache(4096)(ip_address)
_class_for_type = memoized(2**20)(responsetypes.from_content_type)


def scrapy_error(error: FetchError) -> Exception:
    """The exception that Scrapy's own handlers would raise, which errbacks and retries expect."""
    return _SCRAPY_ERRORS.get(error.cause, exceptions.DownloadFailedError)(str(error))


class Transport:
    """Gives the responses and the exceptions that Scrapy's own handlers would."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._client = HttpClient(
            connections=socket_limits(settings)[1],
            verify=settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"),
        )
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._bind_address = settings["DOWNLOAD_BIND_ADDRESS"]
        self._decompress = settings.getbool("COMPRESSION_ENABLED")
        self._keep_truncated = settings.getbool("DOWNLOAD_KEEP_TRUNCATED")
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._retries = settings.getint("RETRY_TIMES") * settings.getbool("RETRY_ENABLED")
        self._size_limits, self._spill_at = size_limits(crawler), share_of_memory(settings)
        self._session = Session.of(crawler)
        self._session.hooks.close.append(self._client.close)
        #: By request id, from `fetch` to `check_whole`.
        self._errors: dict[int, Exception] = {}

    async def fetch(
        self, request: Request, url: str, addresses: tuple[str, ...], *, lenient: bool
    ) -> Exchange:
        meta = request.meta
        proxy = meta.get("proxy")
        bind_address = meta.get("bindaddress") or self._bind_address
        call = Call(
            url=url.partition("#")[0],  # a rendered page's URL may keep its hash route
            method=request.method,
            headers=_lines(request.headers),
            body=request.body,
            addresses=addresses,
            proxy=proxy,
            proxy_authorization=request.headers.get(b"Proxy-Authorization") if proxy else None,
            timeout=float(meta.get("download_timeout") or self._timeout),
            max_bytes=self._limit(meta),
            bind_address=bind_address[0] if isinstance(bind_address, tuple) else bind_address,
            lenient=lenient,
            spill_to=self._session.archive.partials.scratch,
            spill_at=self._spill_at,
        )
        if has_receivers(self._crawler, signals.headers_received):
            call.on_head = lambda _, headers: self._announce(
                signals.headers_received,
                request,
                headers=_headers(headers),
                body_length=_content_length(headers),
            )
        if has_receivers(self._crawler, signals.bytes_received):
            call.on_data = lambda data: self._announce(signals.bytes_received, request, data=data)
        if meta.get("body_file"):
            meta[KEEP] = [*KINDS, OTHER]
        try:
            if KEEP not in meta:
                return await self._client.fetch(call)
            return await self._fetch_through(
                FileSink(self._crawler, self._size_limits, request, call), request, call
            )
        except OSError as error:  # the network's errors are FetchErrors, so this is the disk's
            self._session.fail(error)
            raise

    async def _fetch_through(self, sink: FileSink, request: Request, call: Call) -> Exchange:
        try:
            exchange = await self._client.fetch(call)
        except BaseException:
            sink.abandon()
            raise
        exchange = sink.finish(exchange)
        if sink.error:
            self._errors[request.id] = sink.error
        return exchange

    def _limit(self, meta: dict[str, Any]) -> int:
        return int(meta.get("download_maxsize", self._max_size)) or _UNLIMITED

    def _announce(self, signal: object, request: Request, **details: Any) -> bool:
        """Send a signal whose receivers may stop the download."""
        for _, result in self._crawler.signals.send_catch_log(
            signal, request=request, spider=self._crawler.spider, **details
        ):
            if isinstance(result, Failure) and isinstance(result.value, exceptions.StopDownload):
                request.meta[_STOP] = result.value
                return True
        return False

    def check_whole(self, request: Request, truncated: str | None, stalled: bool = False) -> None:
        """Raise what Scrapy raises for an incomplete body, unless the spider takes those."""
        meta = request.meta
        if self._errors and (error := self._errors.pop(request.id, None)):
            raise error
        if truncated is None or _STOP in meta:
            return
        keep = meta.get("download_keep_truncated", self._keep_truncated)
        retries = meta.get("max_retry_times", self._retries) if self._retries else 0
        last_try = meta.get("dont_retry") or meta.get("retry_times", 0) >= retries
        if truncated == "disconnect":
            strict = meta.get("download_fail_on_dataloss", self._fail_on_dataloss)
            if strict and not (keep and last_try):
                raise exceptions.ResponseDataLossError("The response was cut short")
        elif truncated == "time" and (not keep or (stalled and not last_try)):
            raise exceptions.DownloadTimeoutError("The response took too long")
        elif not keep:
            raise exceptions.DownloadCancelledError(
                f"The response is larger than {self._limit(meta)} bytes (DOWNLOAD_MAXSIZE)"
            )

    def response(self, request: Request, exchange: Exchange) -> Response:
        body, headers, flags = exchange.body, _headers(exchange.headers), []
        encodings = exchange.headers.get(b"content-encoding")
        if self._decompress and not exchange.body_file and encodings:
            body, too_large = decode_content(body, encodings, self._limit(request.meta))
            dict.pop(headers, b"Content-Encoding")
            if too_large:
                self.check_whole(request, "length")
                flags.append("truncated")
        if exchange.truncated:
            flags += ["truncated", "dataloss"] if exchange.truncated != "length" else ["truncated"]
        kind = Response
        if self._decompress:
            kind = _class_for_type(exchange.header(b"content-type") or b"")
        if exchange.body_file:
            kind, body = SpooledResponse, start_of(exchange.body_file)
        elif kind is Response:
            kind = responsetypes.from_args(headers, request.url, body=body)
        response = kind(
            request.url,
            status=exchange.status,
            body=body,
            flags=flags,
            ip_address=_parse_address(exchange.address) if exchange.address else None,
            protocol=exchange.protocol,
        )
        response.headers = headers
        if exchange.body_file:
            cast(SpooledResponse, response).path = exchange.body_file
            request.meta["dont_cache"] = True
        if target := request.meta.get("body_file"):
            response = self._in_file(response, Path(target))
        if stop := request.meta.pop(_STOP, None):
            response.flags.append("download_stopped")
            if stop.fail:
                stop.response = response
                raise stop
        return response

    def _in_file(self, response: Response, target: Path) -> Response:
        """Honour Scrapy's `body_file` meta key."""
        if isinstance(body := body_of(response), Path):
            shutil.move(body, target)
            self._session.archive.partials.discard(body)
        else:
            target.write_bytes(body)
        names = (name for name in Response.attributes if name != "body")
        return BodyFileResponse(body_file=target, **{n: getattr(response, n) for n in names})


def _headers(by_name: dict[bytes, list[bytes]]) -> Headers:
    headers = Headers()
    # Scrapy's own update takes time in the square of the number of headers.
    dict.update(headers, {name.title(): list(values) for name, values in by_name.items()})
    return headers


def _content_length(headers: dict[bytes, list[bytes]]) -> int | None:
    value = headers.get(b"content-length", [b""])[-1]
    return int(value) if value.isdigit() and len(value) < 20 else None


def exchange_of(request: Request, url: str, response: Response, sent_at: float) -> Exchange:
    """What can be told of a download that one of the user's own handlers made."""
    target = url[url.index("/", 8) :]
    latency = request.meta.get("download_latency", clock.now() - clock.from_monotonic(sent_at))
    return Exchange(
        url=url,
        status=response.status,
        request_head=_head(f"{request.method} {target} HTTP/1.1", request.headers),
        head=_head(f"HTTP/1.1 {response.status} ", response.headers),
        headers={name.lower(): list(values) for name, values in response.headers.items()},
        body=response.body,
        fetched_at=clock.from_monotonic(sent_at),
        request_body=request.body,
        sent_at=sent_at,
        latency=latency,
    )


def _lines(headers: Headers) -> list[bytes]:
    return [name + b": " + value for name, values in dict.items(headers) for value in values]


def _head(first_line: str, headers: Headers) -> bytes:
    return b"\r\n".join([first_line.encode(), *_lines(headers), b"", b""])
