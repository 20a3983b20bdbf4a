"""The `Source` of a Scrapy response, which its spider, loaders and fill rates share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scrapy.http import Response, TextResponse

from webcrawl.components.responses import header
from webcrawl.exchange import parse_date
from webcrawl.lru import memoized

if TYPE_CHECKING:
    from webcrawl.mining.source import Source

sources: WeakKeyDictionary[Response, Source] = WeakKeyDictionary()
_moment = memoized(16_384)(parse_date)


def source_of(response: Response, **options: Any) -> Source:
    if (source := sources.get(response)) is None:
        from webcrawl.mining.source import Source

        content_type = header(response, b"Content-Type")
        if not content_type and isinstance(response, TextResponse):  # one made by hand
            content_type = f"text/html; charset={response.encoding}"
        source = sources[response] = Source(
            response.url,
            response.body,
            content_type,
            language=header(response, b"Content-Language"),
            served_at=_moment(header(response, b"Date")),
            robots_tags=response.headers.getlist(b"X-Robots-Tag"),
            **options,
        )
    return source
