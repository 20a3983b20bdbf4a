"""Scrapy's ItemLoader with clean defaults, structured data and counted failures."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from itemadapter import ItemAdapter
from itemloaders.processors import Identity
from parsel import Selector

from webcrawl.components.internals.loader import Selected, SelectingLoader
from webcrawl.mining.context import Markup
from webcrawl.mining.responses import source_of
from webcrawl.mining.selectors import Budget
from webcrawl.mining.source import Source
from webcrawl.mining.values import FIELD, Price, Text, columns

_Step = Callable[..., Any]

_TEXT, _IDENTITY = Text(), Identity()
#: Matches may total this many times the page's size. On real pages, nested `div`s reach dozens.
_MOST_COPIES = 64


def _first(found: list[Any]) -> Any:
    return next((value for value in found if value is not None and value != ""), None)


class Loader(SelectingLoader):
    """Each field gets the first value found, so a second `add_` call is a fallback.

    What is selected with no processor becomes clean text. Plain values stay as they are.
    """

    default_item_class = dict
    default_input_processor = _IDENTITY
    default_output_processor = staticmethod(_first)

    def __init__(self, *args: Any, **context: Any) -> None:
        super().__init__(*args, **context)
        self.context[FIELD] = None
        #: The fields that were asked for, in order, and whether each is a price.
        self._asked: dict[str, bool] = getattr(self.parent, "_asked", {})

    @property
    def _page(self) -> Source:
        if (response := self.context.get("response")) is None:
            raise ValueError("This needs the page: give the loader response=response")
        return source_of(response)

    def add_data(
        self, field_name: str, path: str, *processors: _Step, re: str | None = None
    ) -> Self:
        """From JSON-LD or microdata, by a path such as "Product.offers.price"."""
        found = Selected(self._page.data.select(path))
        return self.add_value(field_name, found, *processors, re=re)

    def add_meta(
        self, field_name: str, name: str, *processors: _Step, re: str | None = None
    ) -> Self:
        """From Open Graph or any other meta tag, by a name such as "og:title"."""
        return self.add_value(field_name, Selected(self._page.data.meta(name)), *processors, re=re)

    def add_regex(self, field_name: str, pattern: str, *processors: _Step) -> Self:
        """From the page's source, such as its scripts: the first group of each match."""
        page = self._page
        found = Text(regex=pattern, all=True).find(page.html, page.complaints_about(field_name))
        return self.add_value(field_name, Selected(found), *processors)

    def add_value(
        self, field_name: str | None, value: Any, *processors: _Step, **options: Any
    ) -> Self:
        processors = self._prepare(field_name, value, processors)
        return super().add_value(field_name, value, *processors, **options)

    def replace_value(
        self, field_name: str | None, value: Any, *processors: _Step, **options: Any
    ) -> Self:
        processors = self._prepare(field_name, value, processors)
        return super().replace_value(field_name, value, *processors, **options)

    def _prepare(
        self, name: str | None, value: Any, processors: tuple[_Step, ...]
    ) -> tuple[_Step, ...]:
        self.context[FIELD] = name
        if not name:
            return processors
        declared = self.get_input_processor(name)
        is_price = any(isinstance(step, Price) for step in (*processors, declared))
        self._asked[name] = self._asked.get(name, False) or is_price
        if processors or declared is not _IDENTITY:
            return processors
        if type(value) is Selected:
            own_output = self.get_output_processor(name) is not _first
            return (_each_as_text if own_output else _TEXT,)
        return (lambda given: [given],) if type(value) is list else ()

    def load_item(self) -> Any:
        item = ItemAdapter(self.item)
        declared = ItemAdapter.get_field_names_from_class(type(self.item))
        for name in dict.fromkeys([*self._asked, *self.collected_fields()]):
            value = self.get_output_value(name) if self.get_collected_values(name) else None
            for column, cell in columns(name, value, is_price=self._asked.get(name, False)).items():
                wanted = column == name or declared is None or column in declared
                if wanted and (cell is not None or column not in item):
                    item[column] = cell
        return item.item

    def read_matches(self, matches: Iterable[Selector]) -> Iterable[str]:
        texts = (Markup(m.get()) if hasattr(m.root, "tag") else m.get() for m in matches)
        if (response := self.context.get("response")) is None:
            return texts
        return Budget(len(response.body), _MOST_COPIES).spend(texts)


def _each_as_text(matches: list[str], loader_context: Any) -> list[str]:
    """For a field with an output processor of its own, such as Join, which needs every match."""
    return next(iter(Text(all=True)(matches, loader_context)), [])
