"""Keeps out other users (by a token) and other sites, and keeps crawled content from running."""

from __future__ import annotations

import re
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

#: Any port, so that a tunnel works. No site can have one of these names, or rebind to it.
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
#: For all but the dashboard's own pages: nothing runs, and nothing else is loaded.
_INERT = "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads"
#: Scripts go by nonce, since 'self' would take in the crawled files.
_FOR_PAGES = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_ALWAYS = {
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@web.middleware
async def refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = request.headers
    if not _LOOPBACK.fullmatch(headers.get("Host", "")):
        raise web.HTTPForbidden(text="The dashboard answers only to localhost and 127.0.0.1.\n")
    # Another site may link here, but not fetch or embed: even a search's timing tells something.
    is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_foreign and headers.get("Sec-Fetch-Dest") != "document":
        raise web.HTTPForbidden(text="The dashboard does not answer other sites' pages.\n")
    return await handler(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_ALWAYS)
    response.headers.setdefault("Content-Security-Policy", _INERT)


def page_policy() -> tuple[str, str]:
    """A nonce for a page's script, and the Content-Security-Policy that goes with it."""
    nonce = secrets.token_urlsafe(16)
    return nonce, _FOR_PAGES.format(nonce=nonce)


def new_token() -> str:
    return secrets.token_hex(24)


def require_token(token: str, refuse: Callable[[], web.Response]) -> Middleware:
    """Lets in a request that has the token in its query or in its cookie."""

    def is_right(given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, token)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Browsers share cookies among ports, so the name has the port that the browser asked for.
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
        # With Strict, it would not be sent in a tab that a link or --open has led here.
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
