"""Decides whether a response is rendered, has that done, and puts the result in its place."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError
from webcrawl.components.responses import header
from webcrawl.components.session import Session
from webcrawl.components.startup.opening import Configurable
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange
from webcrawl.extraction.decoding import decode_page
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.extraction.substance import substance_of
from webcrawl.features.rendering.chromium import find_chromium
from webcrawl.features.rendering.components.page_requests import (
    FailedRequest,
    PageRequests,
    answer_of,
)
from webcrawl.features.rendering.records import AUTO, RENDER, RENDERED, Count, Renderings
from webcrawl.features.rendering.shells import application_of, has_gained, is_shell
from webcrawl.features.rendering.tab import Job, Limits, RenderError
from webcrawl.frontier import keys
from webcrawl.frontier.records import Archived
from webcrawl.frontier.versions import CHANGED, UNCHANGED
from webcrawl.frontier.visit import Visit
from webcrawl.lru import MB, LruDict, size_of
from webcrawl.outcome import Group, Outcome
from webcrawl.storage.warc_http import archived_url
from webcrawl.storage.warc_records import RENDERED_TYPE, rendering_request
from webcrawl.urls import host_of, normalize, route_of

if TYPE_CHECKING:
    from webcrawl.features.rendering.browser import Browser

logger = logging.getLogger(__name__)

_SHELL_BYTES, _LARGEST_SHELL_KEPT = 32 * MB, MB // 2


class _Shell(NamedTuple):
    """The document that all of an application's hash routes share."""

    response: Response
    exchange: Exchange | None
    archived: Archived | None


def _weigh(address: str, shell: _Shell) -> int:
    """The exchange has the head and the body again."""
    return 2 * size_of(address, shell.response.body, shell.response.headers)


class Renderer:
    """A page that a stop or a missing browser cuts short stays in the frontier."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._session = crawler, Session.of(crawler)
        self._renderings = Renderings(self._session.frontier.store)
        self._requests = PageRequests(crawler)
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE") or 2**30
        #: Our spiders keep a page that fails to render. Another's errback is told.
        self._is_ours = isinstance(crawler.spider, Configurable)
        self._shells = LruDict(_SHELL_BYTES, _weigh)
        #: One page of a host at a time: its requests come one by one, and tabs are few.
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    @cached_property
    def _browser(self) -> Browser:
        settings = self._crawler.settings
        program = find_chromium(settings["RENDER_BROWSER"])
        from webcrawl.features.rendering.browser import Browser

        seconds, requests = settings.getfloat("RENDER_TIMEOUT"), settings.getint("RENDER_REQUESTS")
        limits = Limits(seconds, requests, self._max_size)
        tabs = max(settings.getint("RENDER_TABS"), 1)
        browser = Browser(program, tabs, settings["USER_AGENT"], limits)
        self._crawler.signals.connect(browser.close, signals.spider_closed)
        return browser

    def before(self, request: Request) -> Response | None:
        """Fails before the request if there is no browser, and saves a hash route its download."""
        if not (self._is_ours or self._session.opening.replaying):
            try:
                _ = self._browser
            except UserError as error:
                raise self._give_up(self._session.by_request.get(request.id), error) from None
        if self._is_ours and (shell := self._shells.get(request.url.partition("#")[0])):
            visit = self._session.by_request.get(request.id)
            if visit and route_of(request.url) and not (visit.archived or visit.revisit):
                visit.exchange, visit.archived = shell.exchange, shell.archived
                return shell.response.replace(url=request.url)
        return None

    def _give_up(self, visit: Visit | None, error: UserError | None = None) -> OutcomeError:
        """The page stays in the frontier for the next run."""
        if visit:
            visit.abandoned = True
        if error:
            self._session.stop("error", str(error))
        return OutcomeError(Group.SKIPPED.because(error) if error else Outcome.STOPPING)

    async def after(self, request: Request, response: Response) -> Response:
        content_type = header(response, b"Content-Type")
        address = normalize(response.url)
        if address is None or sniff_kind(response.body, content_type) != "html":
            return response
        url, visit = address + route_of(request.url), self._session.by_request.get(request.id)
        body = self._from_archive(url) if self._session.opening.replaying else None
        if body is None and request.meta.get(RENDER):
            body = await self._consider(request, response, url, content_type)
        if body is None:
            return response
        if visit and self._is_ours and (b"#/" in body or b"#!" in body):
            self._keep_shell(address, response, visit)
        self._record(visit, url, body)
        headers = response.headers.copy()
        headers["Content-Type"] = RENDERED_TYPE
        headers.pop("Content-Length", None)
        flags = [*response.flags, RENDERED]
        return response.replace(
            cls=HtmlResponse, body=body, headers=headers, encoding="utf-8", flags=flags
        )

    def _from_archive(self, url: str) -> bytes | None:
        from webcrawl.components.replay import Replay

        replay = self._crawler.get_downloader_middleware(Replay)
        capture = replay and replay.captures.find(*rendering_request(url), 4 * self._max_size)
        return capture.exchange.body if capture else None

    async def _consider(
        self, request: Request, response: Response, url: str, content_type: str
    ) -> bytes | None:
        visit, is_auto = self._session.by_request.get(request.id), request.meta[RENDER] == AUTO
        html, encoding = decode_page(response.body, content_type, url, is_html=True)
        if is_auto and "#" not in url and not is_shell(html):
            return None
        host_id, application = keys.host_id(host_of(url)), application_of(html)
        document = answer_of(response)
        media_type = "application/xhtml+xml" if "xhtml" in content_type else "text/html"
        document.headers["content-type"] = f"{media_type}; charset={encoding}"
        failures: set[FailedRequest] = set()
        fetch = partial(self._requests.fetch, request, url, failures)
        job = Job(archived_url(url).decode(), document, fetch, self._is_stopping)
        async with self._locks.setdefault(host_id, asyncio.Lock()):
            if is_auto and not self._renderings.is_worthwhile(host_id, application):
                self._count(visit, Count.NOT_WORTHWHILE)
                return None
            body = await self._render(visit, job)
            if is_auto:
                before = Document(url, response.body, content_type)
                gained = body is not None and has_gained(before, Document(url, body, RENDERED_TYPE))
                # An outage says nothing of what rendering would add.
                if gained or not any(failure.may_pass for failure in failures):
                    self._renderings.learn(host_id, application, gained=gained)
        if failures and body is not None:
            if visit and self._is_ours:
                _set_aside_if_empty(visit, body, failures)
            outcomes = {failure.outcome for failure in failures}
            causes = ", ".join(sorted(outcome.cause for outcome in outcomes))
            logger.info("Rendered %s without some of its requests (%s)", job.url, causes)
            self._count(
                visit, Count.FORBIDDEN if Outcome.ROBOTS_TXT in outcomes else Count.WITHHELD
            )
        return body

    def _is_stopping(self) -> bool:
        return internals.is_closing(self._crawler.engine)

    async def _render(self, visit: Visit | None, job: Job) -> bytes | None:
        try:
            body = (await self._browser.render(job)).encode(errors="replace")
        except UserError as error:
            raise self._give_up(visit, error) from None
        except RenderError as error:
            if self._is_stopping():
                raise self._give_up(visit) from None
            if not self._is_ours:
                raise OutcomeError(Group.FAILED.because(f"rendering: {error}")) from None
            logger.info("Cannot render %s (%s)", job.url, error)
            self._count(visit, Count.UNRENDERED)
            return None
        if self._is_stopping():  # the stop may have cut off some of its requests
            raise self._give_up(visit)
        return body

    def _keep_shell(self, address: str, response: Response, visit: Visit) -> None:
        if len(response.body) <= _LARGEST_SHELL_KEPT:
            self._shells.keep(address, _Shell(response.replace(), visit.exchange, visit.archived))

    def _record(self, visit: Visit | None, url: str, body: bytes) -> None:
        if visit and self._is_ours and not self._has_news(visit, url, body):
            return
        if visit and visit.archived:  # pages that share a shell are not thereby duplicates
            visit.archived = visit.archived._replace(
                duplicate_of=self._renderings.first_to_show(url, body)
            )
        original = visit.archived.position if visit and visit.archived else None
        _once(visit, partial(self._session.archive.add_conversion, url, body, original))
        self._count(visit, Count.RENDERED)

    def _has_news(self, visit: Visit, url: str, body: bytes) -> bool:
        """A revisit goes by the rendered page, as the shell is the same whatever it shows."""
        substance, _ = substance_of(url, body, RENDERED_TYPE)
        if visit.revisit and visit.exchange and visit.change in ("", CHANGED, UNCHANGED):
            same = substance == self._renderings.substance(visit.key)
            visit.change = UNCHANGED if same else CHANGED
            if same:
                return False
        visit.deferred.append(partial(self._renderings.keep_substance, visit.key, substance))
        return True

    def _count(self, visit: Visit | None, name: str) -> None:
        _once(visit, partial(self._session.tally.update, (name,)))


def _set_aside_if_empty(visit: Visit, body: bytes, failures: set[FailedRequest]) -> None:
    """A page that its own site's outage has left empty is tried once more, later."""
    has_outage = any(failure.may_pass and failure.is_own_site for failure in failures)
    if has_outage and not visit.lease.entry.times_set_aside and is_shell(body.decode()):
        raise OutcomeError(Outcome.SCRIPTS_FAILED)


def _once(visit: Visit | None, step: Callable[[], object]) -> None:
    if visit:
        visit.deferred.append(step)
    else:
        step()
