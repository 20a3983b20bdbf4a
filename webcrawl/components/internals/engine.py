"""Takes a scheduled request through the engine's steps in one task.

Scrapy does the same steps with four tasks and a dozen Deferreds, which costs as much as
extracting the page's text. The engine still decides when to start a request and when to stop.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any

from scrapy import Request, signals
from scrapy.core import scraper as scraper_module
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import _active_crawler
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.log import logformatter_adapter
from scrapy.utils.spider import iterate_spider_output
from twisted.python.failure import Failure

from webcrawl.components.internals import has_receivers, wake

logger = logging.getLogger("scrapy.core.engine")

_SPIDER_HOOKS = ("process_spider_input", "process_spider_output", "process_spider_exception")


def next_stage() -> Awaitable[None]:
    """Let sockets be read, and the other responses catch up.

    Responses that came together then pass each stage together, which keeps that stage's code in
    the processor's cache.
    """
    return asyncio.sleep(0)


class Alarm:
    """Wakes the engine at a time. It has no such call of its own."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._at = crawler, 0.0
        self._timer: asyncio.TimerHandle | None = None

    def set(self, at: float | None, now: float) -> None:
        if at is not None and not (self._timer and self._at <= at):
            self.cancel()
            # The loop's timers are rounded to milliseconds, and one that rings early is wasted.
            delay = at - now + 0.0005
            self._at, self._timer = at, asyncio.get_running_loop().call_later(delay, self._ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _ring(self) -> None:
        self._timer = None
        wake(self._crawler.engine)


class EngineSteps:
    """From now on the engine has `run` deal with each scheduled request, as a task."""

    def __init__(
        self, engine: ExecutionEngine, run: Callable[[Request, EngineSteps], Awaitable[None]]
    ) -> None:
        assert engine._slot is not None
        self._engine, self._slot, self._run = engine, engine._slot, run
        self._scraper, methods = engine.scraper, engine.scraper.spidermw.methods
        self._has_spider_middlewares = any(any(methods[name]) for name in _SPIDER_HOOKS)
        self._create_task = asyncio.get_running_loop().create_task
        #: The loop keeps only weak references to tasks.
        self._tasks: dict[Request, asyncio.Task[None]] = {}
        engine._start_scheduled_request = self._start  # type: ignore[method-assign]

    def _start(self) -> bool:
        if (request := self._slot.scheduler.next_request()) is None:
            if has_receivers(self._engine.crawler, signals.scheduler_empty):
                self._engine.signals.send_catch_log(signals.scheduler_empty)
            return False
        self._slot.add_request(request)
        self._engine.downloader.active.add(request)
        self._tasks[request] = self._create_task(self._in_progress(request))
        return True

    async def _in_progress(self, request: Request) -> None:
        _active_crawler.set(self._engine.crawler)
        try:
            await self._run(request, self)
        except asyncio.CancelledError:  # a fast stop
            pass
        except Exception:
            logger.exception("Error while handling %s", request)
        finally:
            self._tasks.pop(request, None)
            self._slot.remove_request(request)
            self._slot.nextcall.schedule()

    async def hand_to_spider(self, result: Response | Request | Failure, request: Request) -> None:
        """Returns when the callback or errback, and the pipelines of its items, have all ended."""
        self._slot.nextcall.schedule()
        if isinstance(result, Request):
            self._engine.crawl(result)
            return
        await next_stage()
        scraper = self._scraper
        assert scraper.slot is not None
        scraper.slot.active.add(request)
        try:
            if isinstance(result, Response):
                self._announce(result, request)
                if not self._has_spider_middlewares:
                    await self._call_spider(result, request)
                    return
            await scraper._scrape(result, request)
        finally:
            scraper.slot.finish_response(request)
            scraper._check_if_closing()

    def _announce(self, response: Response, request: Request) -> None:
        engine = self._engine
        if response.request is None:
            response.request = request
        if entry := engine.logformatter.crawled(response.request, response, engine.spider):  # type: ignore[arg-type]
            logger.log(*logformatter_adapter(entry), extra={"spider": engine.spider})
        engine.signals.send_catch_log(
            signals.response_received,
            response=response,
            request=response.request,
            spider=engine.spider,
        )

    async def _call_spider(self, response: Response, request: Request) -> None:
        scraper, spider = self._scraper, self._engine.spider
        assert spider is not None
        try:
            output: Any = (request.callback or spider._parse)(response, **request.cb_kwargs)
            if isawaitable(output):  # the `parse` command's callback gives a Deferred
                output = await ensure_awaitable(output)
        except Exception as error:
            scraper._handle_spider_error(error, request, response)
            return
        if type(output) is tuple and len(output) == 1 and not isinstance(output[0], Request):
            await next_stage()
            await scraper._process_spidermw_output_async(output[0], response)
        elif output:
            stream = as_async_generator(iterate_spider_output(output))
            stream = scraper_module._aset_parent_id(stream, request.id)  # type: ignore[assignment]
            await scraper.handle_spider_output_async(stream, request, response)
