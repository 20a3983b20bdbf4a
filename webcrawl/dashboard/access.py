"""The token that keeps the machine's other users out of the dashboard."""

from __future__ import annotations

import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware


def new_token() -> str:
    return secrets.token_hex(24)


def requiring(token: str, refuse: Callable[[], web.Response]) -> Middleware:
    """Lets in a request that has the token in its query or in its cookie."""

    def is_right(given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, token)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Browsers share cookies among ports. The port is the browser's, which a tunnel changes.
        cookie = f"webcrawl-{request.host.rpartition(']')[2].partition(':')[2] or 80}"
        is_public = request.match_info.route.name == "static"
        if not is_right(request.query.get("token", "")):
            has_cookie = is_right(request.cookies.get(cookie, ""))
            return await handler(request) if has_cookie or is_public else refuse()
        address = request.rel_url.without_query_params("token")
        response: web.StreamResponse
        if "text/html" in request.headers.get("Accept", ""):  # take it out of the address bar
            location = "/" + address.raw_path_qs.lstrip("/")
            response = web.Response(status=303, headers={"Location": location})
        else:
            response = await handler(request.clone(rel_url=address))
        # Strict would hold it back from a tab that a link or --open has led here.
        response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    return check


@contextmanager
def open_in_browser(address: str) -> Iterator[None]:
    """Through a private file, since any user can read the browser's command line."""
    with TemporaryDirectory(prefix="webcrawl-") as folder:
        page, target = Path(folder, "dashboard.html"), escape(address)
        page.write_text(
            f'<!DOCTYPE html><meta http-equiv="refresh" content="0; url={target}">'
            f'<title>webcrawl</title><a href="{target}">Open the dashboard</a>'
        )
        # A text browser does not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
