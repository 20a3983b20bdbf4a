"""An HTTP/1.1 and HTTP/2 client that gives each response as it crossed the wire.

It follows no redirect, decodes no content and looks up no origin's name. A response head may
have 300 kB, in lines of 100 kB (libcurl's limits), or 1 MiB when it is read leniently.
"""

from __future__ import annotations

import os
from collections import OrderedDict
from pathlib import Path
from time import monotonic

import pycurl

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.net.call import Call, WireRequest
from webcrawl.net.download import Download
from webcrawl.net.errors import FetchError
from webcrawl.net.lenient import converse
from webcrawl.net.multi import Multi
from webcrawl.net.proxies import Proxy, read_proxy
from webcrawl.net.transfer import Transfer

__all__ = ["Call", "HttpClient"]

#: Seconds to wait for a connection while there is another address to try.
_CONNECT_PATIENCE = 5.0
_REMEMBERED_FAILURES = 4096


class HttpClient:
    """Keeps up to `connections` open for reuse. The caller bounds the requests in flight."""

    def __init__(self, *, connections: int, verify: bool = True) -> None:
        self._connections = max(connections, 1)
        self._trusted = _certificate_file() if verify else None
        self._multi: Multi | None = None
        self._spare: list[Transfer] = []
        self._unreachable: OrderedDict[str, None] = OrderedDict()

    async def fetch(self, call: Call) -> Exchange:
        """Raises FetchError if no head arrives. A body that stops early is marked `truncated`."""
        download = Download(call, WireRequest(call))
        if call.proxy:
            return await self._through_proxy(
                download, read_proxy(call.proxy, call.proxy_authorization)
            )
        if not call.addresses:
            raise FetchError("dns", f"no address to connect to for {call.url}")
        seconds = call.timeout
        if len(call.addresses) == 1:
            return await self._attempt(download, call.addresses[0], seconds, seconds)

        deadline = monotonic() + seconds
        *others, last = sorted(call.addresses, key=self._unreachable.__contains__)
        for address in others:
            patience = min(seconds / 2, _CONNECT_PATIENCE)
            try:
                return await self._attempt(download, address, seconds, patience)
            except FetchError:
                if download.sent_at:  # the server may have seen it
                    raise
            self._unreachable[address] = None
            if len(self._unreachable) > _REMEMBERED_FAILURES:
                self._unreachable.popitem(last=False)
            seconds = deadline - monotonic()
        return await self._attempt(download, last, seconds, seconds)

    async def close(self) -> None:
        """Cancel the requests in flight and close every connection."""
        if self._multi is not None:
            self._multi.close()
            self._multi = None
        while self._spare:
            self._spare.pop().curl.close()

    def _transfer_for(self, call: Call) -> Transfer:
        if self._spare and not call.lenient:
            transfer = self._spare.pop()
            if transfer.bind_address == call.bind_address:
                return transfer
            transfer.curl.close()
        return Transfer(self._trusted, call.bind_address)

    async def _through_proxy(self, download: Download, proxy: Proxy) -> Exchange:
        request, seconds = download.request, download.call.timeout
        forwarded = proxy.forwards(request.origin)
        if forwarded:
            request.target = request.origin + request.target
        exchange = await self._attempt(download, proxy, seconds, seconds)
        if forwarded and exchange.status == 407:
            raise FetchError("proxy", "the proxy asks for other credentials (407)")
        return exchange

    async def _attempt(
        self, download: Download, route: Proxy | str, seconds: float, connect_seconds: float
    ) -> Exchange:
        if self._multi is None:
            self._multi = Multi(self._connections)
        multi, lenient = self._multi, download.call.lenient
        transfer = self._transfer_for(download.call)
        try:
            transfer.aim(download, route, seconds, connect_seconds)
            if lenient:
                return await _read_leniently(multi, transfer, download, route, seconds)
            transfer.write_request()
            return transfer.result(*await multi.start(transfer.curl))
        finally:
            multi.release(transfer.curl)
            transfer.clear()
            if lenient or multi is not self._multi or len(self._spare) >= self._connections:
                transfer.curl.close()
            else:
                self._spare.append(transfer)


async def _read_leniently(
    multi: Multi, transfer: Transfer, download: Download, route: Proxy | str, seconds: float
) -> Exchange:
    deadline, curl = monotonic() + seconds, transfer.curl
    curl.setopt(pycurl.CONNECT_ONLY, 1)
    curl.setopt(pycurl.FRESH_CONNECT, 1)
    curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
    code, message = await multi.start(curl)
    if code or not transfer.confirm(curl.getinfo(pycurl.PRIMARY_IP)):
        raise transfer.failure(code or pycurl.E_ABORTED_BY_CALLBACK, message)
    proxy_line = None
    if isinstance(route, Proxy) and route.forwards(download.request.origin):
        proxy_line = route.authorization
    return await converse(curl, download, proxy_line, deadline - monotonic())


def _certificate_file() -> str:
    if chosen := os.environ.get("SSL_CERT_FILE"):
        if not Path(chosen).is_file():
            raise UserError(f"SSL_CERT_FILE names {chosen}, which is not a file")
        return chosen
    import certifi

    return certifi.where()
