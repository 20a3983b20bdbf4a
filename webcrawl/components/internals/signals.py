"""Scrapy's signals at a fraction of the cost: eight are sent for each page, mostly to nobody."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any

from pydispatch import dispatcher
from pydispatch.robustapply import robustApply
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.signalmanager import SignalManager
from scrapy.utils.defer import ensure_awaitable

logger = logging.getLogger("scrapy.utils.signal")

_Results = list[tuple[Callable[..., Any], Any]]
_NOBODY: dict[object, list[object]] = {}


def has_receivers(sender: object, signal: object) -> bool:
    for known in id(sender), id(dispatcher.Any):
        by_signal = dispatcher.connections.get(known, _NOBODY)
        if signal in by_signal or dispatcher.Any in by_signal:
            return True
    return False


def quicken_signals(crawler: Crawler) -> None:
    crawler.signals.__class__ = _QuickSignals


class _QuickSignals(SignalManager):
    def send_catch_log(self, signal: object, **kwargs: Any) -> _Results:
        if "sender" in kwargs or has_receivers(self.sender, signal):
            return super().send_catch_log(signal, **kwargs)
        return []

    async def send_catch_log_async(self, signal: object, **kwargs: Any) -> _Results:
        """For each item, Scrapy would start a task for each receiver. Few need one."""
        if signal is not signals.item_scraped:
            return await super().send_catch_log_async(signal, **kwargs)
        results: _Results = []
        pending = []
        for receiver in dispatcher.liveReceivers(dispatcher.getAllReceivers(self.sender, signal)):
            try:
                result = robustApply(receiver, signal=signal, sender=self.sender, **kwargs)
            except Exception as error:
                result = _logged(receiver, error)
            if result is not None and isawaitable(result):
                pending.append(_outcome(receiver, result))
            else:
                results.append((receiver, result))
        return results + await asyncio.gather(*pending) if pending else results


async def _outcome(
    receiver: Callable[..., Any], result: Awaitable[Any]
) -> tuple[Callable[..., Any], Any]:
    try:
        return receiver, await ensure_awaitable(result)
    except Exception as error:
        return receiver, _logged(receiver, error)


def _logged(receiver: Callable[..., Any], error: Exception) -> Exception:
    logger.error("Error caught on signal handler: %s", receiver, exc_info=error)
    return error
