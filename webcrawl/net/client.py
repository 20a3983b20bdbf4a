"""An HTTP/1.1 and HTTP/2 client that gives each response as it crossed the wire.

It follows no redirect, decodes no content and looks up no origin's name. A response head may
have 300 kB, in lines of 100 kB (libcurl's limits), or 1 MiB when it is read leniently.
"""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from time import monotonic

import pycurl

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.lru import LruDict
from webcrawl.net.call import Call, WireRequest
from webcrawl.net.download import Download
from webcrawl.net.errors import FetchError
from webcrawl.net.lenient import send_and_read
from webcrawl.net.multi import Multi
from webcrawl.net.proxies import Proxy, read_proxy
from webcrawl.net.transfer import Transfer

#: Seconds to wait for a connection while there is another address to try.
_CONNECT_SECONDS = 5.0
_REMEMBERED_FAILURES = 4096
#: For lenient reads. Each holds a parsed copy of the CA file.
_SPARE_MULTIS = 8


class HttpClient:
    """Keeps up to `connections` open for reuse. The caller bounds the requests in flight."""

    def __init__(self, *, connections: int, verify: bool = True) -> None:
        self._connections = max(connections, 1)
        self._trusted = _certificate_file() if verify else None
        self._multi: Multi | None = None
        self._spare: list[Transfer] = []
        self._spare_multis: list[Multi] = []
        self._lenient_tasks: set[asyncio.Task[Exchange]] = set()
        self._unreachable: LruDict[str, None] = LruDict(_REMEMBERED_FAILURES)

    async def fetch(self, call: Call) -> Exchange:
        """Raises FetchError if no head arrives. A body that stops early is marked `truncated`."""
        download = Download(call, WireRequest(call))
        if call.proxy:
            proxy = read_proxy(call.proxy, call.proxy_authorization)
            return await self._through_proxy(download, proxy)
        if not call.addresses:
            raise FetchError("dns", f"no address to connect to for {call.url}")
        seconds = call.timeout
        if len(call.addresses) == 1:
            return await self._attempt(download, call.addresses[0], seconds, seconds)

        deadline = monotonic() + seconds
        *others, last = sorted(call.addresses, key=self._unreachable.__contains__)
        for address in others:
            connect_seconds = min(seconds / 2, _CONNECT_SECONDS)
            try:
                return await self._attempt(download, address, seconds, connect_seconds)
            except FetchError:
                if download.sent_at:  # the server may have seen it
                    raise
            self._unreachable.keep(address, None)
            seconds = deadline - monotonic()
        return await self._attempt(download, last, seconds, seconds)

    async def close(self) -> None:
        """Cancel the requests in flight and close every connection."""
        for task in self._lenient_tasks:
            task.cancel()
        await asyncio.gather(*self._lenient_tasks, return_exceptions=True)
        while self._spare_multis:
            self._spare_multis.pop().close()
        if self._multi is not None:
            self._multi.close()
            self._multi = None
        while self._spare:
            self._spare.pop().curl.close()

    def _transfer_for(self, call: Call) -> Transfer:
        if self._spare:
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
        if download.call.lenient:
            # In a task, so that `close` can stop it before its socket goes.
            task = asyncio.create_task(self._lenient(download, route, seconds, connect_seconds))
            self._lenient_tasks.add(task)
            task.add_done_callback(self._lenient_tasks.discard)
            return await task
        if self._multi is None:
            self._multi = Multi(self._connections)
        multi, transfer = self._multi, self._transfer_for(download.call)
        try:
            transfer.set_route(download, route, seconds, connect_seconds)
            transfer.write_request()
            outcome = multi.start(transfer.curl)
            if download.call.sink:
                multi.time_out(transfer.curl, download)
            return transfer.result(*await outcome)
        finally:
            multi.release(transfer.curl)
            transfer.clear()
            if multi is self._multi and len(self._spare) < self._connections:
                self._spare.append(transfer)
            else:
                transfer.curl.close()

    async def _lenient(
        self, download: Download, route: Proxy | str, seconds: float, connect_seconds: float
    ) -> Exchange:
        # In the shared pool this connection would look idle, and libcurl might close it.
        multi = self._spare_multis.pop() if self._spare_multis else Multi(connections=1)
        transfer = Transfer(self._trusted, download.call.bind_address)
        deadline, curl = monotonic() + seconds, transfer.curl
        try:
            transfer.set_route(download, route, seconds, connect_seconds)
            curl.setopt(pycurl.CONNECT_ONLY, 1)
            curl.setopt(pycurl.FRESH_CONNECT, 1)
            curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
            code, message = await multi.start(curl)
            if code or not transfer.confirm(curl.getinfo(pycurl.PRIMARY_IP)):
                raise transfer.failure(code or pycurl.E_ABORTED_BY_CALLBACK, message)
            proxy_line = None
            if isinstance(route, Proxy) and route.forwards(download.request.origin):
                proxy_line = route.authorization
            return await send_and_read(curl, download, proxy_line, deadline - monotonic())
        finally:
            multi.release(curl)
            curl.close()
            if len(self._spare_multis) < _SPARE_MULTIS:
                self._spare_multis.append(multi)
            else:
                multi.close()


def _certificate_file() -> str:
    if chosen := os.environ.get("SSL_CERT_FILE"):
        if not Path(chosen).is_file():
            raise UserError(f"SSL_CERT_FILE names {chosen}, which is not a file")
        return chosen
    import certifi

    return certifi.where()
