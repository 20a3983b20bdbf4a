"""A page as the miners see it: decoded once, with whatever they ask for built on first use."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from webcrawl.extraction.directives import refresh_target
from webcrawl.extraction.language import declared_language
from webcrawl.extraction.page import Document, PageLimits
from webcrawl.mining.context import Context, PageTooCostlyError
from webcrawl.mining.structured import StructuredData
from webcrawl.mining.text import start_tags

_EXAMPLES_KEPT = 20
_HEAD = 8192
_REFRESH = re.compile(r"<(?i:meta\s(?=[^<>]*?http-equiv=.?refresh))[^<>]*>")


class Source(Document):
    def __init__(
        self,
        url: str,
        body: bytes,
        content_type: str = "text/html",
        limits: PageLimits = PageLimits(),  # noqa: B008 (frozen)
        *,
        language: str = "",
        served_at: datetime | None = None,
        robots_tags: Sequence[bytes] = (),
        agent: str = "webcrawl",
    ) -> None:
        """`language` is the Content-Language header, which the page's own tag overrides."""
        super().__init__(url, body, content_type, limits, {b"x-robots-tag": [*robots_tags]}, agent)
        locale = self.declared_language or declared_language(language)
        self.context = Context(locale, self.base, self.codec, served_at)
        #: How many values of each field could not be read, and the first few: field, text, reason.
        self.unreadable: Counter[str] = Counter()
        self.examples: list[tuple[str, str, str]] = []

    @property
    def html(self) -> str:
        if self.truncated == "nesting":
            raise PageTooCostlyError("nested too deeply")
        return self.source

    @property
    def refreshes(self) -> list[str]:
        """Where a meta tag sends the reader on to, as written."""
        tags = (a for tag in _REFRESH.findall(self.html, 0, _HEAD) for _, a in start_tags(tag))
        return [url for tag in tags if (url := refresh_target(tag.get("content", "")))]

    @cached_property
    def tree(self) -> Any:
        from parsel import Selector

        return Selector(self.html, type="html").root

    @cached_property
    def data(self) -> StructuredData:
        return StructuredData(self.html, lambda: self.tree, self.complaints_about("JSON-LD"))

    def complaints_about(self, field: str) -> Callable[[str, str], None]:
        # It holds no reference to the page, which can then be freed without a collection.
        counts, examples = self.unreadable, self.examples

        def complain(text: str, reason: str) -> None:
            counts[field] += 1
            if len(examples) < _EXAMPLES_KEPT:
                examples.append((field, text[:100], reason))

        return complain
