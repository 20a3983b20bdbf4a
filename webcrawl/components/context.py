"""Parts that all of a crawler's media pipelines use together."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from scrapy.crawler import Crawler

_T = TypeVar("_T")


def shared(crawler: Crawler, part: Callable[[Crawler], _T]) -> _T:
    """The crawler's only one, made on first use."""
    parts: dict[object, _T] = vars(crawler).setdefault("webcrawl_shared", {})
    if part not in parts:
        parts[part] = part(crawler)
    return parts[part]
