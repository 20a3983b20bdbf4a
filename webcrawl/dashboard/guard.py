"""Keeps other sites from reading the dashboard, and crawled content from running on it."""

from __future__ import annotations

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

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
async def refuse_strangers(request: web.Request, handler: Handler) -> web.StreamResponse:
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
