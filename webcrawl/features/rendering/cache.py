"""Answers that pages share. Requests for one that is on its way wait for it together."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from webcrawl import clock
from webcrawl.features.rendering.needs import Answer
from webcrawl.lru import LruDict, size_of


class SharedAnswers:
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
