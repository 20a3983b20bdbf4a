"""Repeats calls to a hub that is unavailable."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from webcrawl import clock
from webcrawl.cluster.hub import HubUnavailableError
from webcrawl.errors import UserError

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_RETRY_AFTER = 0.25
_REMIND_AFTER = 30


class Retries:
    def __init__(self, is_stopping: Callable[[], bool], lease: float) -> None:
        self._is_stopping, self._lease = is_stopping, lease
        #: How many calls are being repeated. No request is started meanwhile.
        self.waiting = 0
        self._remind_at = 0.0

    async def until_done(self, purpose: str, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """Repeat a call until the hub answers. Raises UserError if the worker stops first."""
        failed = False
        try:
            while True:
                try:
                    return await self._attempt(call)
                except HubUnavailableError as error:
                    if self._is_stopping():
                        raise UserError(f"Cannot {purpose}. {error}") from None
                    if clock.now() > self._remind_at:
                        logger.warning("Waiting to %s. %s", purpose, error)
                        self._remind_at = clock.now() + _REMIND_AFTER
                self.waiting += not failed
                failed = True
                await asyncio.sleep(_RETRY_AFTER)
        finally:
            self.waiting -= failed
            if failed and not self.waiting and not self._is_stopping():
                logger.warning("Able to %s again", purpose)
                self._remind_at = 0.0

    async def _attempt(self, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """A hub that hangs delays a stop for one lease at most."""
        task, give_up_at = asyncio.create_task(call()), clock.now() + self._lease
        try:
            while not (await asyncio.wait([task], timeout=_RETRY_AFTER))[0]:
                if self._is_stopping() and clock.now() > give_up_at:
                    raise HubUnavailableError("Redis does not answer")
            return task.result()
        finally:
            task.cancel()
