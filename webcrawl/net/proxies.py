"""A call's proxy, in the terms that libcurl takes."""

from __future__ import annotations

from base64 import b64decode, b64encode
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from webcrawl.net.errors import FetchError

# With plain socks4 and socks5, libcurl would look up the origin's name itself.
_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks": "socks5h",
    "socks4": "socks4a",
    "socks4a": "socks4a",
    "socks5": "socks5h",
    "socks5h": "socks5h",
}


class Proxy(NamedTuple):
    #: Holds Basic credentials, so that libcurl shares no tunnel between two accounts.
    url: str
    #: Proxy-Authorization, as a whole line.
    authorization: bytes | None

    def forwards(self, origin: bytes) -> bool:
        """Whether the proxy reads requests for `origin`, rather than opening a tunnel."""
        return self.url.startswith("http") and origin.startswith(b"http:")


@lru_cache(maxsize=256)
def read_proxy(url: str, authorization: bytes | None) -> Proxy:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        scheme = _SCHEMES[parts.scheme]
        account, _, host = parts.netloc.rpartition("@")
        if not parts.hostname or "\0" in host:
            raise ValueError
        if parts.port is None and scheme == "http":
            host = host.removesuffix(":") + ":80"  # libcurl would assume 1080
        if account and not authorization:
            user, _, password = account.partition(":")
            authorization = b"Basic " + b64encode(unquote_to_bytes(f"{user}:{password}"))
        if not authorization:
            return Proxy(f"{scheme}://{host}", None)
        words = authorization.replace(b"\0", b"").split()
        if len(words) == 2 and words[0].lower() == b"basic":
            name, _, secret = b64decode(words[1], altchars=b"-_").partition(b":")
            host = f"{quote(name, safe='')}:{quote(secret, safe='')}@{host}"
        return Proxy(f"{scheme}://{host}", b" ".join([b"Proxy-Authorization:", *words]))
    except (KeyError, ValueError):
        # The URL is left out of the message, as it may hold a password.
        message = "the proxy is not an http, https or socks URL with valid credentials"
        raise FetchError("proxy", message, lasting=True) from None
