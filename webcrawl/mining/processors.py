"""The typed readers as itemloaders processors, for `Loader` or any other ItemLoader."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from itemloaders.utils import arg_to_iter

from webcrawl.mining import values
from webcrawl.mining.context import UNKNOWN, Markup
from webcrawl.mining.prices import Money
from webcrawl.mining.responses import source_of

#: `Loader` puts the name of the field that it is loading in its context, under this key.
FIELD = "webcrawl_field"

_ELEMENT = re.compile(r"<[a-zA-Z].*>\Z", re.DOTALL)


class Processor(values.Reader):
    def __call__(self, matches: Any, loader_context: Mapping[str, Any] | None = None) -> list[Any]:
        context = loader_context or {}
        matches = [match for match in arg_to_iter(matches) if match is not None]
        is_ours = FIELD in context
        if not is_ours:  # other loaders do not say which matches are elements
            matches = [Markup(m) if type(m) is str and _ELEMENT.match(m) else m for m in matches]
        if (response := context.get("response")) is None:
            value = self.read(matches, UNKNOWN, lambda text, reason: None)
        else:
            page = source_of(response)
            complain = page.complaints_about(context.get(FIELD) or type(self).__name__)
            value = self.read(matches, page.context, complain)
        if value is None:
            return []
        if is_ours:
            return [value]
        found = value if type(value) is list else [value]
        return [member.amount if type(member) is Money else member for member in found]


class Text(Processor, values.TextReader):
    """An element's text, with that of all that is nested in it."""


class Html(Processor, values.HtmlReader):
    """An element's markup."""


class Number(Processor, values.NumberReader):
    """An int or a float."""


class Integer(Processor, values.IntegerReader):
    """A whole number."""


class Price(Processor, values.PriceReader):
    """A number. `Loader` puts its currency in the field NAME_currency."""


class Date(Processor, values.DateReader):
    """A Gregorian day, in ISO 8601."""


class DateTime(Processor, values.DateTimeReader):
    """A day and its time, in ISO 8601."""


class Url(Processor, values.UrlReader):
    """An absolute URL."""


class Image(Processor, values.ImageReader):
    """The absolute URL of a picture, even if it is loaded lazily."""
