"""One Chromium, started when first needed and again if it dies, with a bounded number of tabs.

It is driven over pipes, and exits when they close. So it cannot outlive a crawl that is killed.
"""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress

from playwright import async_api as playwright

from webcrawl.errors import UserError
from webcrawl.features.rendering.chromium import FLAGS
from webcrawl.features.rendering.tab import Job, Limits, RenderError, Tab

#: Tall, so that what loads as it scrolls into view is in view.
_VIEWPORT: playwright.ViewportSize = {"width": 1280, "height": 4000}
_CLOSING_SECONDS = 15
#: Playwright keeps some memory for each request until its context closes.
_PAGES_PER_CONTEXT = 100
#: Runs before the page's own scripts.
_PREPARE = """(() => {
  // Frames are drawn in real time, which hardly passes while the page's clock runs ahead.
  window.requestAnimationFrame = (step) => setTimeout(() => step(performance.now()), 16);
  window.cancelAnimationFrame = (id) => clearTimeout(id);
  window.requestIdleCallback = (step) =>
    setTimeout(() => step({ didTimeout: false, timeRemaining: () => 50 }), 16);
  window.cancelIdleCallback = (id) => clearTimeout(id);
  window.open = () => null;
  window.print = () => {};
  const attach = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    return attach.call(this, { ...options, mode: "open" });
  };
})()"""


class _Context:
    """A browser context, which shares no process or storage with another, for a page at a time.

    Opening one costs more than most pages do, so it is used again.
    """

    def __init__(self) -> None:
        self.context: playwright.BrowserContext | None = None
        self.tab: Tab | None = None
        self._pages_left = _PAGES_PER_CONTEXT

    async def open_page(
        self, chromium: playwright.Browser, user_agent: str | None
    ) -> playwright.Page:
        if self.context is None:
            self.context = await chromium.new_context(
                user_agent=user_agent,
                viewport=_VIEWPORT,
                service_workers="block",
                accept_downloads=False,
                bypass_csp=True,
            )
            await self.context.route("**/*", self._route)
            await self.context.add_init_script(_PREPARE)
            await self.context.new_page()  # a window closes with its last tab
        return await self.context.new_page()

    async def _route(self, route: playwright.Route) -> None:
        # The page may close at any moment, and then there is no one to answer.
        with suppress(Exception):
            await (self.tab.route(route) if self.tab else route.abort())

    async def clean_up(self) -> bool:
        """Whether it is fit for another page, with nothing left of the last."""
        tab, self.tab, self._pages_left = self.tab, None, self._pages_left - 1
        with suppress(Exception):
            if tab and self.context and self._pages_left:
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await tab.close()
                    await self.context.clear_cookies()
                return len(self.context.pages) == 1
        return False


class Browser:
    """Renders pages. None sees the cookies or the storage that another has left."""

    def __init__(self, program: str, tabs: int, user_agent: str | None, limits: Limits) -> None:
        self._program, self._user_agent, self._limits = program, user_agent, limits
        self._tabs, self._starting = asyncio.Semaphore(tabs), asyncio.Lock()
        self._driver: playwright.Playwright | None = None
        self._chromium: playwright.Browser | None = None
        self._idle: list[_Context] = []

    async def render(self, job: Job) -> str:
        """The page's HTML. Raises RenderError, or UserError if Chromium cannot be started."""
        async with self._tabs:
            # A browser that dies takes every open page with it, so each has a second try.
            for _ in range(2):
                if job.is_cancelled():
                    raise RenderError("called off")
                chromium = await self._launched()
                try:
                    return await self._render_in(chromium, job)
                except RenderError:
                    if chromium is self._chromium:
                        raise
        raise RenderError("the browser crashed")

    async def _render_in(self, chromium: playwright.Browser, job: Job) -> str:
        reusable, is_clean = self._idle.pop() if self._idle else _Context(), False
        try:
            async with asyncio.timeout(_CLOSING_SECONDS + self._limits.seconds):
                page = await reusable.open_page(chromium, self._user_agent)
            reusable.tab = Tab(page, job, self._limits)
            html = await reusable.tab.render()
            is_clean = await reusable.clean_up()
            return html
        except RenderError:
            raise
        except Exception as error:  # Playwright raises a bare Exception if its driver has died
            raise RenderError("crashed") from error
        finally:
            if is_clean and chromium is self._chromium:
                self._idle.append(reusable)
            elif not await _close(reusable.context) or not chromium.is_connected():
                await self._discard(chromium)

    async def _launched(self) -> playwright.Browser:
        async with self._starting:
            if self._chromium is None:
                await self._stop_driver()
                try:
                    self._driver = await playwright.async_playwright().start()
                    self._chromium = await self._driver.chromium.launch(
                        executable_path=self._program,
                        args=FLAGS,
                        chromium_sandbox=os.geteuid() != 0,  # as root, it will not start in one
                        handle_sigint=False,
                        handle_sigterm=False,
                    )
                except playwright.Error as error:
                    cause = " ".join(error.message.split())[:600]
                    raise UserError(f"Cannot start {self._program}: {cause}") from None
            return self._chromium

    async def _discard(self, chromium: playwright.Browser) -> None:
        if chromium is self._chromium:
            self._chromium, self._idle = None, []
            await _close(chromium)

    async def _stop_driver(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            with suppress(Exception):
                await asyncio.wait_for(driver.stop(), 3 * _CLOSING_SECONDS)

    async def close(self) -> None:
        async with self._starting:
            if self._chromium:
                await self._discard(self._chromium)
            await self._stop_driver()


async def _close(part: playwright.Browser | playwright.BrowserContext | None) -> bool:
    """False if it did not answer."""
    with suppress(Exception):
        if part:
            await asyncio.wait_for(part.close(), _CLOSING_SECONDS)
            return True
    return False
