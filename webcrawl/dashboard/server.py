"""The dashboard's routes, and the server that answers them on loopback."""

from __future__ import annotations

import asyncio
import errno
import socket
import sys
from collections.abc import Callable
from functools import partial
from importlib import resources
from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from webcrawl.dashboard import access, document, text, views
from webcrawl.dashboard.files import Files
from webcrawl.dashboard.folders import Folders, Totals
from webcrawl.dashboard.views import Query
from webcrawl.errors import UserError
from webcrawl.outcome import by_cause
from webcrawl.reading import Crawl

_View = Callable[[Folders, Totals, Query], views.Variables]

DEFAULT_PORT = 8077
_VIEWS: dict[str, _View] = {
    "/": views.overview,
    "/hosts": views.hosts,
    "/problems": views.problems,
    "/search": views.search,
    "/gallery": views.gallery,
    "/url": document.document,
}
_STATIC = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
#: A URL of 8,000 characters grows to three times that as a parameter.
_LONGEST_REQUEST_LINE = 32_768


class Dashboard:
    def __init__(self, crawl: Crawl, token: str) -> None:
        self._token = token
        self._folders, self._files = Folders(crawl), Files(crawl)
        self._templates = templates = Environment(
            loader=PackageLoader("webcrawl.dashboard"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        formats = text.number, text.size, text.duration, text.moment, text.direction
        for show in *formats, text.url_parts, text.summary, by_cause:
            templates.filters[show.__name__] = show
        templates.filters["page_of"] = lambda url: f"/url?{urlencode({'url': url})}"
        templates.globals |= {"files": self._files, "crawl_name": self._folders.name}

    def application(self) -> web.Application:
        locked = partial(self._render, "locked", Query("/", {}, False), None, {}, 403)
        ask_for_token = access.require_token(self._token, locked)
        app = web.Application(middlewares=[access.refuse_other_sites, ask_for_token])
        app.on_response_prepare.append(access.add_headers)
        for path in *_VIEWS, "/source":
            app.router.add_get(path, self._handle)
        app.router.add_get("/stored/{folder}/{name:.+}", self._files.serve)
        app.router.add_get("/static/{name}", _static, name="static")
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        query = Query(request.path, dict(request.query), "X-Refresh" not in request.headers)
        return await asyncio.to_thread(self._answer, query)

    def _answer(self, query: Query) -> web.Response:
        totals = None
        try:
            if query.path == "/source":
                body = document.source(self._folders, query).encode(errors="replace")
                return web.Response(body=body, content_type="text/plain", charset="utf-8")
            view, totals = _VIEWS[query.path], self._folders.totals()
            variables = view(self._folders, totals, query)
        except (UserError, OSError) as error:
            status = 400 if isinstance(error, UserError) else 500
            return self._render("error", query, totals, {"error": error}, status)
        return self._render(view.__name__, query, totals, variables)

    def _render(
        self,
        name: str,
        query: Query,
        totals: Totals | None,
        variables: views.Variables,
        status: int = 200,
    ) -> web.Response:
        nonce, policy = access.page_policy()
        markup = self._templates.get_template(f"{name}.html").render(
            {"live": False, "query": query, "totals": totals, "nonce": nonce, **variables}
        )
        return web.Response(
            body=markup.encode(errors="replace"),
            status=status,
            content_type="text/html",
            charset="utf-8",
            headers={"Content-Security-Policy": policy, "Cache-Control": "no-cache"},
        )


async def _static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _STATIC:
        raise web.HTTPNotFound
    body = resources.files("webcrawl.dashboard").joinpath("static").joinpath(name).read_bytes()
    return web.Response(body=body, content_type=_STATIC[name], charset="utf-8")


def listen(port: int | None) -> socket.socket:
    """With no `port`: the usual one, or any other if that is taken."""
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        raise UserError(f"Cannot listen on port {port or DEFAULT_PORT}: {error.strerror}") from None


def serve(crawl: Crawl, listener: socket.socket, token: str) -> None:
    """Until SIGINT or SIGTERM."""
    # A view releases the GIL at each read, and must soon get it back from a busy thread.
    sys.setswitchinterval(0.0005)
    web.run_app(
        Dashboard(crawl, token).application(),
        sock=listener,
        print=None,
        access_log=None,
        shutdown_timeout=1,
        max_line_size=_LONGEST_REQUEST_LINE,
    )
