"""Takes a scheduled request through the engine's steps in one task.

Scrapy does the same steps with four tasks and a dozen Deferreds, which costs as much as
extracting the page's text. The engine still decides when to start a request and when to stop.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from inspect import iscoroutine
from typing import Any

from scrapy import Request, signals
from scrapy.core import scraper as scraper_module
from scrapy.core.engine import ExecutionEngine
from scrapy.http import Response
from scrapy.http.request import _active_crawler
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.log import logformatter_adapter
from scrapy.utils.spider import iterate_spider_output
from twisted.python.failure import Failure

logger = logging.getLogger("scrapy.core.engine")

_SPIDER_HOOKS = ("process_spider_input", "process_spider_output", "process_spider_exception")


def _next_stage() -> Awaitable[None]:
    """Let sockets be read, and the other responses catch up.

    Responses that came together then pass each stage together, which keeps that stage's code in
    the processor's cache.
    """
    return asyncio.sleep(0)


class OneTaskTrips:
    def __init__(
        self, engine: ExecutionEngine, download: Callable[[Request], Awaitable[Response | Request]]
    ) -> None:
        assert engine._slot is not None
        self._engine, self._slot, self._download = engine, engine._slot, download
        self._scraper = engine.scraper
        methods = self._scraper.spidermw.methods
        self._has_spider_middlewares = any(any(methods[name]) for name in _SPIDER_HOOKS)
        self._create_task = asyncio.get_running_loop().create_task
        #: The loop keeps only weak references to tasks.
        self._tasks: dict[Request, asyncio.Task[None]] = {}
        engine._start_scheduled_request = self._start  # type: ignore[method-assign]

    def _start(self) -> bool:
        if (request := self._slot.scheduler.next_request()) is None:
            self._engine.signals.send_catch_log(signals.scheduler_empty)
            return False
        self._slot.add_request(request)
        self._engine.downloader.active.add(request)
        self._tasks[request] = self._create_task(self._run(request))
        return True

    async def _run(self, request: Request) -> None:
        engine, slot = self._engine, self._slot
        _active_crawler.set(engine.crawler)
        try:
            result: Response | Request | Failure
            try:
                result = await self._download(request)
            except Exception:
                result = Failure()  # type: ignore[no-untyped-call]
            slot.nextcall.schedule()
            if isinstance(result, Request):
                engine.crawl(result)
            else:
                await _next_stage()
                await self._scrape(result, request)
        except asyncio.CancelledError:  # a fast stop
            pass
        except Exception:
            logger.exception("Error while handling %s", request)
        finally:
            self._tasks.pop(request, None)
            slot.remove_request(request)
            slot.nextcall.schedule()

    async def _scrape(self, result: Response | Failure, request: Request) -> None:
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
            if iscoroutine(output):
                output = await output
        except Exception as error:
            scraper._handle_spider_error(error, request, response)
            return
        if type(output) is tuple and len(output) == 1 and not isinstance(output[0], Request):
            await _next_stage()
            await scraper._process_spidermw_output_async(output[0], response)
            await _next_stage()
        elif output:
            stream = as_async_generator(iterate_spider_output(output))
            stream = scraper_module._aset_parent_id(stream, request.id)  # type: ignore[assignment]
            await scraper.handle_spider_output_async(stream, request, response)
