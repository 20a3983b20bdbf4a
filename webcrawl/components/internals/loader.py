"""Scrapy's ItemLoader, with a public hook for turning a selector's matches into values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from itemloaders.utils import arg_to_iter
from scrapy.loader import ItemLoader


class Selected(list[Any]):
    """Matches from the page, as opposed to a list that the spider made."""


class SelectingLoader(ItemLoader):
    def read_matches(self, matches: Any) -> Iterable[str]:
        raise NotImplementedError

    def collected_fields(self) -> list[str]:
        return list(self._values)

    def _get_cssvalues(self, csss: str | Iterable[str], field_name: str | None = None) -> Selected:
        return self._select("css", csss, field_name)

    def _get_xpathvalues(
        self, xpaths: str | Iterable[str], field_name: str | None = None, **variables: Any
    ) -> Selected:
        return self._select("xpath", xpaths, field_name, **variables)

    def _select(
        self, syntax: str, queries: str | Iterable[str], name: str | None, **variables: Any
    ) -> Selected:
        self._check_selector_method()
        found = Selected()
        for query in arg_to_iter(queries):
            texts = self.read_matches(getattr(self.selector, syntax)(query, **variables))
            found += self._track_rule(name, syntax, query, list(texts))
        return found
