"""Sends a rendered page's requests through the crawler's downloader, and so past all its guards."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from webcrawl import clock
from webcrawl.bounds import prefix_of
from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError, judge_error
from webcrawl.components.responses import location_of
from webcrawl.components.session import Session
from webcrawl.features.rendering.needs import Answer, Ask, is_needed
from webcrawl.frontier.records import MEDIA, Entry
from webcrawl.lru import LruDict, size_of
from webcrawl.outcome import Outcome
from webcrawl.politeness.delays import strike_for_status
from webcrawl.urls import host_of, origin_of, registered_domain

logger = logging.getLogger(__name__)

_CACHE_BYTES = 64 * 2**20
#: Seconds for which an answer is shared.
_SCRIPT_LIFETIME, _DATA_LIFETIME = 3600, 30
_REDIRECTS = 5
_INHERITED = (*internals.PROXY_KEYS, "bindaddress", "cookiejar")
#: The crawler speaks for itself.
_NOT_SENT = (
    *("user-agent", "cookie", "host", "accept-encoding", "accept-language", "content-length"),
    *("connection", "if-", "sec-", "proxy-"),
)
#: These describe bytes that the browser does not get, or would send it elsewhere. Playwright
#: writes CORS headers for the page that asks, as a shared answer's would name another.
_NOT_SHOWN = (
    *("content-encoding", "content-length", "transfer-encoding", "content-disposition"),
    *("link", "refresh", "alt-svc", "nel", "report", "access-control-allow-", "cross-origin-"),
)


class FailedRequest(NamedTuple):
    """A request that a page had to do without."""

    outcome: Outcome
    may_pass: bool
    is_own_site: bool


def _is_same_site(url: str, other: str) -> bool:
    return registered_domain(host_of(url)) == registered_domain(host_of(other))


def answer_of(response: Response) -> Answer:
    headers = {
        name: b"\n".join(values).decode("latin-1")
        for raw_name, values in response.headers.items()
        if not (name := raw_name.decode("latin-1").lower()).startswith(_NOT_SHOWN)
    }
    return Answer(response.status, headers, response.body)


class SharedAnswers:
    """Answers that pages share. Requests for one that is on its way wait for it together."""

    def __init__(self, max_bytes: int) -> None:
        self._kept: LruDict[Hashable, tuple[float, Answer]] = LruDict(max_bytes, size_of)
        self._coming: dict[Hashable, asyncio.Task[Answer]] = {}
        self._waiting: Counter[Hashable] = Counter()

    async def get(
        self, key: Hashable, lifetime: float, fetch: Callable[[], Coroutine[Any, Any, Answer]]
    ) -> Answer:
        if (kept := self._kept.recall(key)) and clock.now() < kept[0]:
            return kept[1]
        if key not in self._coming:
            self._coming[key] = asyncio.create_task(fetch())
        self._waiting[key] += 1
        try:
            answer = await asyncio.shield(self._coming[key])
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]
                self._coming.pop(key).cancel()
        if answer.status < 500 and answer.status not in (408, 429):
            self._kept.keep(key, (clock.now() + lifetime, answer))
        return answer


class PageRequests:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._session = crawler, Session.of(crawler)
        self._timeout = crawler.settings.getfloat("RENDER_TIMEOUT")
        self._shared = SharedAnswers(_CACHE_BYTES)

    async def fetch(
        self, page: Request, page_url: str, failures: set[FailedRequest], ask: Ask
    ) -> Answer | None:
        """Follows redirects, as the browser would not ask for them. Notes what goes wrong."""
        try:
            for _ in range(_REDIRECTS + 1):
                await self._check(page, page_url, ask.url)
                answer = await self._share(page, page_url, ask)
                if strike_for_status(answer.status):
                    outcome = Outcome.http_error(answer.status)
                    failures.add(FailedRequest(outcome, True, _is_same_site(ask.url, page_url)))
                if not 300 <= answer.status < 400:
                    return answer
                if (onward := _redirected(ask, answer)) is None:
                    break
                ask = onward
        except Exception as error:
            failures.add(FailedRequest(*judge_error(error), _is_same_site(ask.url, page_url)))
            logger.debug("No answer for %s, which %s asked for: %r", ask.url, page.url, error)
        return None

    async def _check(self, page: Request, page_url: str, url: str) -> None:
        session = self._session
        host = session.frontier.hosts[host_of(url)]
        # Like an image, a script is part of its page wherever it is served from.
        if refusal := session.admission.refusal(host, Entry(url, 1, lane=MEDIA)):
            raise OutcomeError(refusal)
        if session.opening.replaying or not host.seeded or origin_of(url) == origin_of(page_url):
            return
        # The downloader lets anything through to a seed's host. A script gets less: no other
        # port than the seed's, and nothing at all unless its own page is private too.
        site = prefix_of(origin_of(url) + "/")
        is_seed = any(prefix.startswith(site) for prefix in host.prefixes)
        if await self._is_private(page, url) and not (
            is_seed and await self._is_private(page, page_url)
        ):
            raise OutcomeError(Outcome.PRIVATE_ADDRESS)

    async def _is_private(self, page: Request, url: str) -> bool:
        host = self._session.frontier.hosts[host_of(url)]
        found = await self._session.preflight.addresses(host, proxied=bool(page.meta.get("proxy")))
        return not all(map(self._session.preflight.address_rule.permits, found))

    async def _share(self, page: Request, page_url: str, ask: Ask) -> Answer:
        # Another site's script must not act on, or read, a session that the crawl has there.
        with_cookies = _is_same_site(ask.url, page_url) and not page.meta.get("dont_merge_cookies")
        headers = {k: v for k, v in ask.headers.items() if not k.startswith(_NOT_SENT)}
        download = partial(self._download, page, ask._replace(headers=headers), with_cookies)
        key = ask.url, with_cookies and repr(page.meta.get("cookiejar"))
        if ask.kind == "script":
            return await self._shared.get(key, _SCRIPT_LIFETIME, download)
        telling = frozenset(pair for pair in headers.items() if pair[0] != "referer")
        return await self._shared.get(
            (key, ask.method, ask.body, telling), _DATA_LIFETIME, download
        )

    async def _download(self, page: Request, ask: Ask, with_cookies: bool) -> Answer:
        meta = {key: page.meta[key] for key in _INHERITED if key in page.meta} | {
            "verbatim_url": True,
            "dont_redirect": True,
            "allow_offsite": True,
            "dont_merge_cookies": not with_cookies,
            "download_timeout": self._timeout,
            "download_keep_truncated": False,
            "render": False,
            # Like a redirect's target, it is the site's choice, and must not pass for a seed.
            "redirect_urls": [],
        }
        request = Request(ask.url, NO_CALLBACK, ask.method, ask.headers, ask.body, meta=meta)
        if credentials := page.headers.get("Proxy-Authorization"):
            request.headers["Proxy-Authorization"] = credentials
        response = await self._crawler.engine.download_async(request)
        answer = answer_of(response)
        if "location" in answer.headers:
            answer.headers["location"] = location_of(response) or ""
        return answer


def _redirected(ask: Ask, answer: Answer) -> Ask | None:
    if not (target := answer.headers.get("location")):
        return None
    if origin_of(target) != origin_of(ask.url):
        ask = ask._replace(headers={k: v for k, v in ask.headers.items() if k != "authorization"})
    if ask.method == "POST" and answer.status not in (307, 308):
        ask = ask._replace(method="GET", body=b"")
    ask = ask._replace(url=target)
    return ask if is_needed(ask) else None
