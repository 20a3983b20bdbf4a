"""Which of a page's requests are needed to render its content. The others are never sent."""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec import DecodeError, Struct, json

from webcrawl.urls import host_of, registered_domain

_NEEDED_KINDS = ("script", "xhr", "fetch")
_LARGEST_POST = 64 * 1024
#: Algolia's, Elasticsearch's, Meilisearch's and Typesense's names, and the plain word.
_SEARCH_ENDPOINTS = ("search", "_search", "_msearch", "multi-search", "multi_search", "queries")
_GRAPHQL_START = re.compile(r"\s*+(?:#[^\n]*+\s*+)*+(?:\{|query\b|fragment\b)")
#: A comment may hide what came before, so an operation could start after any.
_GRAPHQL_WRITE = re.compile(r"(?:^|\}|#[^#\r\n]*+)[\s,\ufeff]*+(?:mutation|subscription)\b")
#: A long poll would hold the host's one connection until it timed out.
_LONG_POLL = re.compile(r"[?&]transport=(?:polling|longPolling)|/sockjs|/cometd|/message-bus/")
#: Analytics and adverts. Every site uses them, so all would queue for these few hosts' turns.
_TRACKERS = frozenset(
    {
        *("google-analytics.com", "googletagmanager.com", "googlesyndication.com"),
        *("doubleclick.net", "googleadservices.com", "facebook.net", "hotjar.com", "clarity.ms"),
        *("cloudflareinsights.com", "scorecardresearch.com", "yektanet.com", "mediaad.org"),
    }
)


class Ask(NamedTuple):
    """A request that a page makes."""

    #: Normalised.
    url: str
    #: The browser's word for it, such as "script" or "xhr".
    kind: str
    method: str
    headers: dict[str, str]
    body: bytes


class Answer(NamedTuple):
    status: int
    #: By lower-case name, with repeats on lines of their own.
    headers: dict[str, str]
    #: Decompressed.
    body: bytes


class _Operation(Struct):
    query: str


def is_needed(ask: Ask) -> bool:
    if ask.kind not in _NEEDED_KINDS or registered_domain(host_of(ask.url)) in _TRACKERS:
        return False
    if ask.kind != "script" and (
        _LONG_POLL.search(ask.url) or ask.headers.get("accept") == "text/event-stream"
    ):
        return False
    if any("method-override" in name or name == "x-http-method" for name in ask.headers):
        return False
    if ask.method == "POST" and len(ask.body) <= _LARGEST_POST:
        last_segment = ask.url.partition("?")[0].rstrip("/").rpartition("/")[2]
        return last_segment in _SEARCH_ENDPOINTS or _is_graphql_read(ask.body)
    return ask.method in ("GET", "HEAD")


def _is_graphql_read(body: bytes) -> bool:
    """A persisted query hides its text, and so does not count as a read."""
    try:
        sent = json.decode(body, type=_Operation | list[_Operation])
    except (DecodeError, ValueError, RecursionError):
        return False
    texts = [operation.query for operation in (sent if isinstance(sent, list) else [sent])]
    return bool(texts) and all(
        _GRAPHQL_START.match(text) and not _GRAPHQL_WRITE.search(text) for text in texts
    )
