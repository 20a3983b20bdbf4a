"""Fetch a file on an item's behalf, outside the scheduler but on its host's clock."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from webcrawl.components import internals
from webcrawl.components.failures import OutcomeError, judge_error, judge_status
from webcrawl.components.file_sink import KEEP
from webcrawl.outcome import Outcome


class StoppedError(Exception):
    """The crawl is stopping. Whatever needed the file has to run again."""


async def fetch_file(
    crawler: Crawler,
    url: str,
    kinds: Collection[str],
    referrer: str | None = None,
    **meta: Any,
) -> Response:
    """A whole answer with status 200. Raises OutcomeError or StoppedError."""
    headers = {"Accept": "*/*", "Accept-Encoding": "identity"}
    if referrer:
        headers["Referer"] = referrer
    # What a page embeds is part of it, wherever it is served from.
    meta |= {KEEP: list(kinds), "allow_offsite": True, "download_keep_truncated": False}
    request = Request(url, NO_CALLBACK, headers=headers, meta={**meta, "verbatim_url": True})
    try:
        response = await crawler.engine.download_async(request)
    except (Exception, asyncio.CancelledError) as error:
        if internals.is_closing(crawler.engine):
            raise StoppedError from None
        if not isinstance(error, Exception):
            raise
        raise OutcomeError(*judge_error(error)) from error
    if response.status != 200:
        raise OutcomeError(Outcome.http_error(response.status), judge_status(response.status)[1])
    return response
