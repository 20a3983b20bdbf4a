"""scrapy-mock's `response` fixture, with the status, headers, final URL and charset kept.

Import it into a test module or a conftest.py, and give the test a `url` parameter.
"""

from __future__ import annotations

from typing import Any

import pytest
import requests
from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy_mock import slugify
from xxhash import xxh3_64_hexdigest

from webcrawl import __version__

_LONGEST_NAME = 200
_TIMEOUT = 60


@pytest.fixture
def response(request: pytest.FixtureRequest, vcr_settings: Any, url: str) -> Response:
    name = slugify(request)
    if len(name.encode()) > _LONGEST_NAME:  # an escaped Persian URL is too long for a file's name
        name = f"{name[:40]}-{xxh3_64_hexdigest(name.encode())}"
    with vcr_settings.use_cassette(f"{name}.yaml"):
        return fetch(url)


def fetch(url: str) -> Response:
    """Follows redirects, as a crawl does before it calls the spider."""
    sent = {"User-Agent": f"webcrawl/{__version__} (a web crawler)", "Accept-Encoding": "gzip"}
    answer = requests.get(url, headers=sent, timeout=_TIMEOUT)
    headers = Headers(encoding="latin-1")
    for name, value in answer.raw.headers.iteritems():
        if name.lower() != "content-encoding":  # the body is already inflated
            headers.appendlist(name, value)
    meta = {"redirect_urls": [hop.url for hop in answer.history]} if answer.history else {}
    kind = responsetypes.from_args(headers=headers, url=answer.url, body=answer.content)
    return kind(
        answer.url,
        status=answer.status_code,
        headers=headers,
        body=answer.content,
        request=Request(answer.url, meta=meta),
    )
