"""Scrapy's cookies, bounded for each site and committed with the crawl, so logins outlast it."""

from __future__ import annotations

from functools import cached_property
from http.cookiejar import Cookie
from typing import Any

from msgspec import msgpack
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from webcrawl.components import internals
from webcrawl.components.session import Component
from webcrawl.frontier import keys
from webcrawl.lru import MB, LruDict, size_of
from webcrawl.urls import host_of, normalize, registered_domain

#: The least that RFC 6265 asks a browser to keep.
MAX_COOKIES_PER_SITE, MAX_COOKIE_BYTES = 50, 4096
_JAR_BYTES = 32 * MB
#: Of one response. Each may get a copy of a long URL as its path.
_LINES_READ = 10 * MAX_COOKIES_PER_SITE
_FIELDS = (
    *("version", "name", "value", "port", "port_specified", "domain", "domain_specified"),
    *("domain_initial_dot", "path", "path_specified", "secure", "expires", "discard"),
    *("comment", "comment_url"),
)

_Owner = tuple[str, Any]  # a registered domain, and the `cookiejar` meta key


class CookiesMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        super().__init__(crawler)
        self._jars = LruDict(_JAR_BYTES, _weigh)
        self._session.hooks.shards_changed.append(lambda shards: self._jars.clear())

    @cached_property
    def _stock(self) -> Any:
        return internals.stock_cookies_middleware().from_crawler(self._crawler)

    def process_request(self, request: Request) -> None:
        if (owner := self._owner(request)) is None:
            return
        jar = self._jar(owner)
        if jar is None and not request.cookies:
            return
        jar = self._use_jar(owner, jar)
        self._stock.process_request(request)
        if request.cookies:
            self._save(owner, jar)

    def process_response(self, request: Request, response: Response) -> Response:
        if b"Set-Cookie" in response.headers and (owner := self._owner(request)):
            jar = self._use_jar(owner, self._jar(owner))
            # Nothing else is shown: Python reads the obsolete Set-Cookie2 in quadratic time.
            lines = response.headers.getlist(b"Set-Cookie")[-_LINES_READ:]
            self._stock.process_response(
                request, Response(response.url, response.status, {b"Set-Cookie": lines})
            )
            self._save(owner, jar)
        return response

    def _owner(self, request: Request) -> _Owner | None:
        meta = request.meta
        url = request.url if "verbatim_url" in meta else normalize(request.url)
        if meta.get("dont_merge_cookies") or not url or not url.startswith("http"):
            return None
        return registered_domain(host_of(url)), meta.get("cookiejar")

    def _jar(self, owner: _Owner) -> CookieJar | None:
        if owner in self._jars:
            return self._jars.recall(owner)
        saved = self._session.frontier.store.get(_key(owner))
        return self._jars.keep(owner, _jar_of(msgpack.decode(saved)) if saved else None)

    def _use_jar(self, owner: _Owner, jar: CookieJar | None) -> CookieJar:
        """Have Scrapy's middleware work on this site's jar."""
        jar = CookieJar() if jar is None else jar
        self._stock.jars = {owner[1]: jar}
        return jar

    def _save(self, owner: _Owner, jar: CookieJar) -> None:
        cookies = sorted(jar, key=internals.cookie_age_rank)
        kept = list(filter(_fits, cookies))[-MAX_COOKIES_PER_SITE:]
        rows = [[_storable(getattr(cookie, name)) for name in _FIELDS] for cookie in kept]
        self._session.frontier.store.put(_key(owner), msgpack.encode(rows))
        # A new jar, as the old one keeps a dict for every path that has ever had a cookie.
        self._jars.keep(owner, _jar_of(rows))


def _fits(cookie: Cookie) -> bool:
    return len(cookie.name) + len(cookie.value or "") <= MAX_COOKIE_BYTES and (
        _length(cookie) <= 2 * MAX_COOKIE_BYTES
    )


def _length(cookie: Cookie) -> int:
    """With its attributes."""
    return sum(len(value) for value in vars(cookie).values() if type(value) is str)


def _weigh(owner: _Owner, jar: CookieJar | None) -> int:
    return size_of(owner) + (0 if jar is None else 1000 + sum(1000 + _length(c) for c in jar))


def _jar_of(rows: list[list[Any]]) -> CookieJar:
    jar = CookieJar()
    for values in rows:
        jar.set_cookie(Cookie(**dict(zip(_FIELDS, values, strict=True)), rest={}))
    return jar


def _storable(value: Any) -> Any:
    return max(-(2**62), min(value, 2**62)) if type(value) is int else value  # a huge Max-Age


def _key(owner: _Owner) -> bytes:
    return keys.COOKIES + keys.host_id(owner[0]) + keys.digest(repr(owner[1]))
