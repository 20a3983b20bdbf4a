"""Sites on loopback addresses, served from a background thread."""

from __future__ import annotations

import asyncio
import socket
import threading
import zlib
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote

from webcrawl.testing.prose import prose
from webcrawl.testing.server import Handler, Hit, Reply, serve_connection

if TYPE_CHECKING:
    from webcrawl.testing.certificates import Authority

_NOT_FOUND = Reply("<!DOCTYPE html><title>Not found</title><h1>Not found</h1>", 404)


def free_port() -> int:
    """For programs that cannot choose their own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


class Site:
    """One host. Its pages may be added or replaced at any time."""

    def __init__(self, scheme: str, host: str, port: int, number: int) -> None:
        #: An IP address, without the port.
        self.host = host
        self.port = port
        self.origin = f"{scheme}://{host}:{port}"
        self.number = number
        self.hits: list[Hit] = []
        #: Answers for every target that was not added. None gives a 404.
        self.fallback: Handler | None = None
        self._routes: dict[str, Reply | Handler] = {}

    def url(self, target: str = "/") -> str:
        return self.origin + target

    def add(self, target: str, reply: Reply | Handler) -> str:
        """Serve `target`, a path with its query if it has one. Returns its URL."""
        self._routes[target] = reply
        return self.url(target)

    def page(
        self,
        target: str,
        title: str | None = None,
        text: str | None = None,
        links: Iterable[str] = (),
        *,
        head: str = "",
        body: str = "",
        language: str = "en",
        delay: float = 0.0,
    ) -> str:
        """Serve HTML. `head` and `body` are markup; a blank line in `text` starts a paragraph."""
        title = escape(f"Page {target}" if title is None else title)
        if text is None:
            text = prose(f"{self.number} {target}", language=language)
        paragraphs = "".join(f"<p>{escape(part)}</p>\n" for part in text.split("\n\n"))
        anchors = "".join(f'<li><a href="{escape(link)}">Read on</a></li>' for link in links)
        direction = "rtl" if language == "fa" else "ltr"
        markup = (
            f'<!DOCTYPE html>\n<html lang="{language}" dir="{direction}">\n'
            f'<head><meta charset="utf-8"><title>{title}</title>{head}</head>\n'
            f"<body><main><h1>{title}</h1>\n{paragraphs}{body}</main>\n"
            f"<nav><ul>{anchors}</ul></nav></body></html>\n"
        )
        return self.add(target, Reply(markup, delay=delay))

    def file(self, target: str, data: bytes, content_type: str = "application/octet-stream") -> str:
        """Serve bytes with an ETag, so that a download can be continued."""
        headers = {"Content-Type": content_type, "ETag": f'"{zlib.crc32(data):x}"'}
        return self.add(target, Reply(data, headers=headers))

    def redirect(self, target: str, location: str, status: int = 301) -> str:
        return self.add(target, Reply(b"", status, {"Location": location}))

    def robots(self, rules: str) -> str:
        plain_text = {"Content-Type": "text/plain; charset=utf-8"}
        return self.add("/robots.txt", Reply(rules, headers=plain_text))

    def requested(self) -> list[str]:
        """The target of every request so far, in order of arrival."""
        return [hit.target for hit in self.hits]

    def answer(self, hit: Hit) -> Reply:
        routes = self._routes
        found = routes.get(hit.target) or routes.get(unquote(hit.target)) or self.fallback
        return found(hit) if callable(found) else found or _NOT_FOUND


class Web:
    """Use as a context manager. An exception in a handler is raised when the block ends."""

    def __init__(self, *, tls: bool = False) -> None:
        self.sites: list[Site] = []
        self.hits: list[Hit] = []
        self._tls = tls
        self._authority: Authority | None = None
        self._servers: list[asyncio.Server] = []
        self._writers: set[asyncio.StreamWriter] = set()
        self._handler_error: Exception | None = None

    def __enter__(self) -> Self:
        if self._tls:
            from webcrawl.testing.certificates import Authority

            self._folder = TemporaryDirectory(prefix="webcrawl-web-")
            self._authority = Authority(Path(self._folder.name))
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._tls:
            self._folder.cleanup()
        if self._handler_error is not None:
            raise self._handler_error

    @property
    def certificate(self) -> Path:
        """The CA file that makes this web's sites trusted, as SSL_CERT_FILE."""
        if self._authority is None:
            raise RuntimeError("only a running Web(tls=True) has a certificate")
        return self._authority.certificate

    def site(self) -> Site:
        number = len(self.sites)
        try:
            address = f"127.{1 + number // 62_500}.{number // 250 % 250}.{1 + number % 250}"
            listener = socket.create_server((address, 0))
        except OSError:  # macOS answers only on 127.0.0.1
            listener = socket.create_server(("127.0.0.1", 0))
        address, port = listener.getsockname()
        site = Site("https" if self._tls else "http", address, port, number)
        self._run(self._listen(site, listener))
        self.sites.append(site)
        return site

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, site: Site, listener: socket.socket) -> None:
        def answer(hit: Hit) -> Reply:
            self.hits.append(hit)
            site.hits.append(hit)
            return site.answer(hit)

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._writers.add(writer)
            try:
                # Without this, a reply in several pieces waits for delayed acknowledgements.
                with suppress(OSError):
                    peer = writer.get_extra_info("socket")
                    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await serve_connection(site.origin, answer, reader, writer)
            except asyncio.CancelledError:
                pass  # asyncio 3.11 would log a cancelled connection as an error
            except Exception as error:
                self._handler_error = self._handler_error or error
            finally:
                self._writers.discard(writer)
                writer.close()

        context = self._authority.server_context(site.host) if self._authority else None
        self._servers.append(
            await asyncio.start_server(
                serve, sock=listener, ssl=context, backlog=4096, limit=1 << 20
            )
        )

    async def _shut_down(self) -> None:
        for server in self._servers:
            server.close()
        for writer in self._writers:
            writer.transport.abort()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.sleep(0)  # lets the transports close their sockets
