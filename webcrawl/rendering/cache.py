"""Answers that pages share. Requests for one that is on its way wait for it together."""

from __future__ import annotations

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from webcrawl import clock
from webcrawl.rendering.needs import Answer

#: Charged for each entry besides its body, which may be empty.
_OVERHEAD = 4096


class SharedAnswers:
    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._kept: OrderedDict[Hashable, tuple[float, Answer]] = OrderedDict()
        self._coming: dict[Hashable, asyncio.Task[Answer]] = {}
        self._waiting: Counter[Hashable] = Counter()

    async def get(
        self, key: Hashable, lifetime: float, fetch: Callable[[], Coroutine[Any, Any, Answer]]
    ) -> Answer:
        if (kept := self._kept.get(key)) and clock.now() < kept[0]:
            self._kept.move_to_end(key)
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
            self._keep(key, clock.now() + lifetime, answer)
        return answer

    def _keep(self, key: Hashable, until: float, answer: Answer) -> None:
        if earlier := self._kept.pop(key, None):
            self._room += len(earlier[1].body) + _OVERHEAD
        self._kept[key] = until, answer
        self._room -= len(answer.body) + _OVERHEAD
        while self._room < 0:
            _, (_, oldest) = self._kept.popitem(last=False)
            self._room += len(oldest.body) + _OVERHEAD
