"""URLs as browsers read them (WHATWG), and the keys that the crawler derives from them."""

import re
import string
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import repeat
from sys import getsizeof
from typing import TYPE_CHECKING
from urllib.parse import quote_from_bytes

import can_ada

from webcrawl.lru import MB, memoized

if TYPE_CHECKING:
    from tldextract.tldextract import ExtractResult

_SCHEMES = ("http://", "https://")
# No real host is this long, and Punycode takes quadratic time over one that is.
_MAX_HOST = 512
_ENDLESS_HOST = re.compile(
    rf"[\x00- ]*+(?:https?:[/\\]*+|[/\\]{{2,}}+)(?:[^/\\?#@]*+@)*+[^/\\?#]{{{_MAX_HOST}}}",
    re.IGNORECASE,
)
_IGNORED = re.compile(r"[\t\n\r]")
_ROOTED = ("/", *_SCHEMES)
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CHARACTER_REFERENCE = re.compile(r"&%23(\d+);")
_SAFE_IN_QUERY = string.punctuation.replace("#", "")
#: A percent-escape. For speed, it skips the commonest ones that are canonical already.
_ESCAPE = re.compile(r"%(?![89A-F][0-9A-F]|2[0-9A-CF])([0-9A-Fa-f]{2})?")
_UNRESERVED = {f"{ord(c):02X}": c for c in string.ascii_letters + string.digits + "-._~"}
_TOKEN = re.compile(
    r"[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}|(?=[0-9]*+[a-fA-F])(?=[a-fA-F]*+[0-9])[0-9a-fA-F]{8,}"
    r"|[0-9]{9,}|(?=\D*+\d++\D++\d)[0-9A-Za-z]{10,}|[A-Za-z]{24,}"
    r"|(?=[^A-Z]*+[A-Z])(?=\D*+\d++\D++\d)[\w.=%-]{20,}|\([A-Z]\([\w()-]{16,}\)\)"
)
_ESCAPED_LETTER = re.compile(r"%[89A-F]")


def normalize(url: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
    """The absolute http(s) form of `url` without its fragment, or None if it has none.

    `encoding` is the Python codec of the page that holds the link; browsers send the query in it.
    """
    if len(url) > _MAX_HOST and _ENDLESS_HOST.match(_IGNORED.sub("", url)):
        return None
    if not url.isascii():
        url = _encode_query(_SURROGATE.sub("\ufffd", url), encoding)
    try:
        href = (can_ada.parse(url) if base is None else can_ada.parse(base) + url).href
    except (ValueError, TypeError):
        href = None
    # can-ada is over twice as fast as ada-url, but has older rules for "^" and non-ASCII hosts.
    if href is None or "^" in href or "xn--" in href:
        href = _parse_with_current_ada(url, base)
    return href.partition("#")[0] if href.startswith(_SCHEMES) else None


def resolve_all(hrefs: Iterable[str], base: str, encoding: str = "utf-8") -> list[str]:
    """The distinct http(s) URLs that `hrefs` lead to, normalised, in order."""
    return distinct(resolve_each(list(hrefs), base, encoding).values())


def distinct(urls: Iterable[str | None]) -> list[str]:
    return list(filter(None, dict.fromkeys(urls)))


def resolve_each(hrefs: Sequence[str], base: str, encoding: str) -> dict[str, str | None]:
    """What `normalize` gives for each distinct href, in order."""
    known = _recent_links.of_site(base[: base.find("/", 8)] + encoding)
    found = dict(zip(hrefs, map(known.get, hrefs, repeat("")), strict=True))
    if new := [href for href, url in found.items() if url == ""]:
        urls = _resolve_plain(new, base, encoding) or [normalize(h, base, encoding) for h in new]
        resolved = dict(zip(new, urls, strict=True))
        _recent_links.learn(known, resolved)
        found.update(resolved)
    return found


class _RecentLinks:
    """Caches each site's absolute and root-relative links, which its menus repeat on every page."""

    _MOST_BYTES, _BYTES_BESIDES_TEXT = 16 * MB, 150

    def __init__(self) -> None:
        self._sites: dict[str, dict[str, str | None]] = {}
        self._size = 0

    def of_site(self, site: str) -> dict[str, str | None]:
        if self._size > self._MOST_BYTES:
            self._sites, self._size = {}, 0
        if (known := self._sites.get(site)) is None:
            known = self._sites[site] = {}
            self._size += len(site) + self._BYTES_BESIDES_TEXT
        return known

    def learn(self, known: dict[str, str | None], resolved: dict[str, str | None]) -> None:
        for href, url in resolved.items():
            if href.startswith(_ROOTED):
                known[href] = url
                self._size += getsizeof(href) + len(url or "") + self._BYTES_BESIDES_TEXT


_recent_links = _RecentLinks()


def _resolve_plain(hrefs: Collection[str], base: str, encoding: str) -> list[str | None] | None:
    """Resolve a batch against a base parsed once. None if any link needs `normalize`'s care."""
    if max(map(len, hrefs), default=0) > _MAX_HOST:
        return None
    if encoding != "utf-8" and not "".join(hrefs).isascii():
        return None
    try:
        parsed = can_ada.parse(base)
        urls = [(parsed + href).href.partition("#")[0] for href in hrefs]
    except (ValueError, TypeError):
        return None
    joined = "".join(urls)
    if "^" in joined or "xn--" in joined:
        return None
    return [url if url.startswith(_SCHEMES) else None for url in urls]


def _parse_with_current_ada(url: str, base: str | None) -> str:
    import ada_url

    try:
        if base is None:
            return ada_url.normalize_url(url)
        return ada_url.join_url(_SURROGATE.sub("\ufffd", base), url)
    except ValueError:
        return ""


def _encode_query(url: str, encoding: str) -> str:
    if encoding.lower().startswith("utf"):  # UTF-16 pages send UTF-8 too
        return url

    def escape(run: re.Match[str]) -> str:
        escaped = quote_from_bytes(run[0].encode(encoding, "xmlcharrefreplace"), _SAFE_IN_QUERY)
        return _CHARACTER_REFERENCE.sub(r"%26%23\1%3B", escaped)

    address, hash_mark, fragment = url.partition("#")
    path, question_mark, query = address.partition("?")
    try:
        return path + question_mark + _NON_ASCII.sub(escape, query) + hash_mark + fragment
    except (LookupError, ValueError):  # no such codec
        return url


def host_of(url: str) -> str:
    """The host name of a normalised URL: no port, no userinfo, IPv6 without brackets."""
    authority = url.split("/", 3)[2]
    if "@" in authority:
        authority = authority.rpartition("@")[2]
    if authority[0] == "[":
        return authority[1 : authority.index("]")]
    return authority.partition(":")[0]


def origin_of(url: str) -> str:
    """`scheme://host[:port]` of a normalised URL."""
    origin = url[: url.index("/", 8)]
    if "@" in origin:
        return origin[: origin.index("/") + 2] + origin.rpartition("@")[2]
    return origin


def is_token(value: str) -> bool:
    """Whether a parameter's value or a path segment looks random, as a session id does."""
    return len(value) >= 8 and bool(_TOKEN.fullmatch(value)) and not _ESCAPED_LETTER.search(value)


def canonical(url: str) -> str:
    """One spelling for the normalised URLs that name the same page. For the seen test only."""
    if "%" in url:
        url = _ESCAPE.sub(_canonical_escape, url)
    if "?" not in url:
        return url
    path, _, query = url.partition("?")
    if "&" in query:
        query = "&".join(sorted(query.split("&"), key=lambda pair: pair.partition("=")[0]))
    return f"{path}?{query}" if query else path


def _canonical_escape(escape: re.Match[str]) -> str:
    # A bare "%" is escaped, or it could join decoded characters into an escape that was not there.
    digits = (escape[1] or "25").upper()
    return _UNRESERVED.get(digits) or "%" + digits


@memoized(16 * MB)
def registered_domain(host: str) -> str:
    """The domain that one owner registered. An IP address or a single label is its own."""
    host = host.rstrip(".") or host
    labels = host.split(".")
    if len(labels) <= 2 or ":" in host or labels[-1].isdigit():
        return host
    parts = _suffix_splitter()(host)
    if not parts.suffix:
        return ".".join(labels[-2:])
    return parts.top_domain_under_public_suffix or host


@memoized(4 * MB)
def paid_domain(host: str) -> str:
    """The registered domain, except that a free subdomain counts as its provider's: github.io."""
    if (domain := registered_domain(host)).count(".") < 2 or domain[-1].isdigit():
        return domain
    return _suffix_splitter()(domain, False).top_domain_under_public_suffix or domain


@cache
def _suffix_splitter() -> Callable[..., "ExtractResult"]:
    from tldextract import TLDExtract

    # With no list URLs and no cache, tldextract reads only the list that it ships.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def route_of(url: str) -> str:
    """A single-page app's route, as in `#/a` or `#!a`. "" for its root and other fragments."""
    fragment = url.partition("#")[2].strip()
    if not fragment.startswith(("/", "!")) or not fragment.strip("/!"):
        return ""
    return can_ada.parse("http://host/#" + fragment.encode(errors="replace").decode()).hash
