"""Runs one page until it has settled, and answers its requests.

The page runs on Chromium's virtual clock, which stands still while a request is open and otherwise
jumps to the next timer. So a host's delay sets off none of the page's own timeouts, and its
timers cost no waiting.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from webcrawl.features.rendering.needs import Answer, Ask, is_needed
from webcrawl.urls import normalize, origin_of

if TYPE_CHECKING:
    from playwright.async_api import Page, Request, Route

#: Milliseconds on the page's clock. Each is used only if the one before ended with new requests.
_VIRTUAL_BUDGETS = (5000, 1000, 1000, 1000)
#: Real seconds, in which a frame is drawn and a worker can answer.
_TICK = 0.1
#: With the time for which its requests are open, a page may take so many times `Limits.seconds`.
_WAITING_FACTOR = 10
#: Ends polling and endless scrolling.
_REQUESTS_PER_PATH = 20
_BYTES_PER_PAGE = 64 * 2**20
_MOST_DESTINATIONS = 10
#: Layout does not change the text, but applications wait for their styles to load.
_EMPTY_STYLE = Answer(200, {"content-type": "text/css"}, b"")
#: The answer that makes a browser stay on the page that it has.
_STAY = Answer(204, {}, b"")
#: Gives the page as HTML, cut at `limit` characters, or null if it is no longer that page.
_SNAPSHOT = """([url, destinations, limit]) => {
  if (!location.protocol.startsWith("http")) return null;
  // In a document with no window, copies run no constructors and load nothing.
  const inert = document.implementation.createHTMLDocument("");
  const flatten = (node) => {
    const copy = inert.importNode(node, node.localName === "template");
    const slotted = node.assignedNodes?.() ?? [];
    for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) {
      copy.appendChild(flatten(child));
    }
    return copy;
  };
  const root = flatten(document.documentElement);
  const add = (parent, name, href) => {
    const element = inert.createElement(name);
    element.setAttribute("href", href);
    (root.querySelector(parent) ?? root).prepend(element);
  };
  // pushState moves what relative links are relative to.
  if (document.baseURI.split("#")[0] !== url.split("#")[0]) add("head", "base", document.baseURI);
  if (document.characterSet !== "UTF-8") {
    // A query is sent in the page's own encoding, which the copy loses.
    const resolver = document.createElement("a");
    for (const link of root.querySelectorAll("a[href*='?']")) {
      resolver.href = link.getAttribute("href");
      link.setAttribute("href", resolver.href);
    }
    for (const meta of root.querySelectorAll("meta[charset], meta[content*='charset=' i]")) {
      meta.remove();
    }
  }
  for (const destination of destinations) add("body", "a", destination);
  return ("<!DOCTYPE html>" + root.outerHTML).slice(0, limit).toWellFormed();
}"""


class RenderError(Exception):
    """It gave no page. The message is the cause, in a word or two."""


class Limits(NamedTuple):
    #: Not counting the time for which a request is open.
    seconds: float
    requests: int
    characters: int


class Job(NamedTuple):
    url: str
    document: Answer
    #: Gives None for a request that was kept out or has failed.
    fetch: Callable[[Ask], Coroutine[Any, Any, Answer | None]]
    is_cancelled: Callable[[], bool]


class Tab:
    """One page in the browser. Its requests reach the network only through `Job.fetch`."""

    def __init__(self, page: Page, job: Job, limits: Limits) -> None:
        self._page, self._job, self._limits = page, job, limits
        self._open: set[asyncio.Task[Answer | None]] = set()
        self._requests: Counter[str] = Counter()
        self._failed_paths: set[str] = set()
        self._received = 0
        self._has_document = self._has_crashed = self._is_finished = False
        #: Where its scripts tried to go. They become links.
        self._destinations: list[str] = []

    async def render(self) -> str:
        self._page.on("crash", lambda _: setattr(self, "_has_crashed", True))
        try:
            with suppress(TimeoutError):  # a page that is only busy still has something to show
                await self._run_within(self._settle(), self._limits.seconds)
        finally:
            self._is_finished = True
            for task in self._open:
                task.cancel()
        arguments = [self._job.url, self._destinations, self._limits.characters]
        try:
            seconds = self._limits.seconds / 3
            html = await self._run_within(self._page.evaluate(_SNAPSHOT, arguments), seconds)
        except TimeoutError:
            raise RenderError("hung") from None
        if not isinstance(html, str):
            raise RenderError("left the page")
        return html[: self._limits.characters]

    async def _run_within(self, work: Coroutine[Any, Any, Any], seconds: float) -> Any:
        """Time is counted in ticks, so a stall of the crawler is not charged to the page."""
        task, running, elapsed = asyncio.create_task(work), 0.0, 0.0
        try:
            while not (await asyncio.wait([task], timeout=_TICK))[0]:
                if self._has_crashed or self._job.is_cancelled():
                    raise RenderError("crashed" if self._has_crashed else "called off")
                running, elapsed = running + _TICK * (not self._open), elapsed + _TICK
                if running > seconds or elapsed > seconds * _WAITING_FACTOR:
                    raise TimeoutError
            return task.result()
        finally:
            task.cancel()

    async def _settle(self) -> None:
        page, expired = self._page, asyncio.Event()
        await page.goto(self._job.url, wait_until="commit", timeout=0)
        devtools = self._devtools = await page.context.new_cdp_session(page)
        devtools.on("Emulation.virtualTimeBudgetExpired", lambda _: expired.set())
        page.on("close", lambda _: expired.set())
        for budget in _VIRTUAL_BUDGETS:
            expired.clear()
            policy = {
                "policy": "pauseIfNetworkFetchesPending",
                "budget": budget,
                "maxVirtualTimeTaskStarvationCount": 1000,
            }
            await devtools.send("Emulation.setVirtualTimePolicy", policy)
            await expired.wait()
            before = self._requests.total()
            await asyncio.sleep(_TICK)
            if not self._open and before == self._requests.total():
                return
            while self._open:
                await asyncio.wait(self._open)

    async def close(self) -> None:
        storage = {"origin": origin_of(self._job.url), "storageTypes": "all"}
        await self._devtools.send("Storage.clearDataForOrigin", storage)
        await self._page.close()

    async def route(self, route: Route) -> None:
        answer = None
        try:
            answer = await self._answer(route.request)
        finally:
            if answer is None:
                await route.abort()
        if answer:
            await route.fulfill(status=answer.status, headers=answer.headers, body=answer.body)

    async def _answer(self, request: Request) -> Answer | None:
        if request.frame.page is not self._page:  # a pop-up, or the page before
            return None
        if request.is_navigation_request():
            return self._navigate(request)
        if request.resource_type == "stylesheet":
            return _EMPTY_STYLE
        if self._is_finished or (url := normalize(request.url)) is None:
            return None
        body = request.post_data_buffer or b""
        ask = Ask(url, request.resource_type, request.method, request.headers, body)
        if not is_needed(ask) or not self._count_request(path := url.partition("?")[0]):
            return None
        self._open.add(task := asyncio.create_task(self._job.fetch(ask)))
        task.add_done_callback(self._open.discard)
        await asyncio.wait([task])
        if task.cancelled() or (answer := task.result()) is None:
            self._failed_paths.add(path)
            return None
        self._received += len(answer.body)
        return answer if self._received <= _BYTES_PER_PAGE else None

    def _navigate(self, request: Request) -> Answer:
        """Only the page's own document is loaded. A frame's is a link in it already."""
        if not self._has_document:
            self._has_document = True
            return self._job.document
        is_link = request.method == "GET" and request.frame is self._page.main_frame
        if is_link and len(self._destinations) < _MOST_DESTINATIONS:
            self._destinations.append(request.url)
        return _STAY

    def _count_request(self, path: str) -> bool:
        """False, and not counted, if it would pass one of the page's limits."""
        if (
            path in self._failed_paths
            or self._requests[path] >= _REQUESTS_PER_PATH
            or self._requests.total() >= self._limits.requests
            or self._received > _BYTES_PER_PAGE
        ):
            return False
        self._requests[path] += 1
        return True
