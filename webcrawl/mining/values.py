"""Typed fields: how a selected piece of a page becomes a value. Loaders and rules share these."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from webcrawl import persian
from webcrawl.extraction.tokens import decode_attribute
from webcrawl.mining.context import UNKNOWN, Complain, Context, Data, Markup, UnreadableError
from webcrawl.mining.dates import parse_date, parse_datetime
from webcrawl.mining.numbers import parse_number
from webcrawl.mining.prices import Money, parse_price
from webcrawl.mining.text import clean, html_text, links_in, start_tags
from webcrawl.urls import normalize

#: `Loader` puts the name of the field that it is loading in its context, under this key.
FIELD = "webcrawl_field"
#: A pattern that backtracks for longer, in seconds, costs that one value.
REGEX_TIMEOUT = 0.5

_ELEMENT = re.compile(r"<[a-zA-Z].*>\Z", re.DOTALL)
_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-echo", "data-url")
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_CANDIDATE = re.compile(
    r"(?![\s,])(\S*[^\s,])(?:,+(?=\s|$)|\s++(?:(\d{1,6}(?:\.\d+)?)[wx])?[^,]*+|$)"
)
_PLACEHOLDER = re.compile(
    r"(?:^|/)(?:blank|spacer|pixel|1x1|transparent|lazy(?:[-_]?load)?|(?:lazy[-_])?placeholder"
    r"|loading|loader)\.(?:gif|png|svg)(?:\?|$)"
)
_BACKGROUND = re.compile(r"""url\(\s*+["']?([^"'()]++)""")
_TAGS_IN_DATA = re.compile(r"</[a-z]|<br|&#?\w+;")


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Reads the first match that is not blank, or with `all` a list of every match.

    It is also a processor, for `Loader` or any other ItemLoader.
    """

    all: bool = False
    #: Narrows the text to its first group, or to the whole match if it has none.
    regex: str | None = None
    #: These two override what the page says.
    locale: str | None = None
    timezone: str | None = None

    def __call__(self, matches: Any, loader_context: Mapping[str, Any] | None = None) -> list[Any]:
        # Imported here, as both import Scrapy, which reading a rules file does not need.
        from itemloaders.utils import arg_to_iter

        from webcrawl.mining.responses import source_of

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

    def read(self, matches: Iterable[Any], context: Context, complain: Complain) -> Any:
        """The value, or None."""
        if self.locale or self.timezone:
            locale, zone = self.locale or context.locale, self.timezone or context.timezone
            context = replace(context, locale=locale, timezone=zone)
        values = []
        for match in matches:
            for text in self._texts(match, context, complain):
                try:
                    values.append(self.convert(text, context))
                except UnreadableError as error:
                    complain(text, str(error))
                    if not self.all:  # a later match is likely to be about something else
                        return None
                if not self.all:
                    return values[0]
        return values or None

    def _texts(self, match: Any, context: Context, complain: Complain) -> Iterator[str]:
        if not isinstance(match, str):
            match = Data(match)
        for text in self.pieces(match, context):
            for piece in self.find(text, complain) if self.regex else (text,):
                if piece:
                    yield Data(piece) if type(match) is Data else piece

    @cached_property
    def _pattern(self) -> Any:
        import regex

        return regex.compile(self.regex or "")

    def find(self, text: str, complain: Complain) -> list[str]:
        """What `regex` picks out of `text`."""
        matches = self._pattern.finditer(text, timeout=REGEX_TIMEOUT)
        try:
            found = list(islice(matches, None if self.wants_all else 1))
        except TimeoutError:
            complain(text, "the regular expression took too long")
            return []
        return [next(filter(None, match.groups() or [match[0]]), "").strip() for match in found]

    @property
    def wants_all(self) -> bool:
        return self.all

    @cached_property
    def without_regex(self) -> Reader:
        return replace(self, regex=None)

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        """The text, or texts, that one match holds."""
        return (clean(_visible(match), context),)

    def convert(self, text: str, context: Context) -> Any:
        return str(text)


def _visible(match: str) -> str:
    if type(match) is Markup and match[:5].lower() == "<meta":
        return _attribute(match, "content") or ""
    is_html = type(match) is Markup or (type(match) is Data and _TAGS_IN_DATA.search(match))
    return html_text(match) if is_html else match


def _attribute(match: str, *names: str) -> Data | None:
    """The first of these attributes that the selected element itself has."""
    if type(match) is Markup and any(f"{name}=" in match[: match.find(">")] for name in names):
        attributes = next(start_tags(match), ("", {}))[1]
        return next((Data(attributes[name]) for name in names if attributes.get(name)), None)
    return None


def _context_for(text: str, context: Context) -> Context:
    """Data has a decimal dot in every language."""
    return replace(context, locale="en") if type(text) is Data and "." in text else context


@dataclass(frozen=True, kw_only=True)
class Text(Reader):
    """An element's text, with that of all that is nested in it."""

    #: Keep a line for each paragraph.
    lines: bool = False
    #: Join every match into one text, with this between them.
    join: str | None = None

    def read(self, matches: Iterable[Any], context: Context, complain: Complain) -> Any:
        if self.join is None:
            return super().read(matches, context, complain)
        return self.join.join(self._every.read(matches, context, complain) or ()) or None

    @property
    def wants_all(self) -> bool:
        return self.all or self.join is not None

    @cached_property
    def _every(self) -> Reader:
        return replace(self, all=True, join=None)

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        return (clean(_visible(match), context, lines=self.lines),)


class Html(Reader):
    """An element's markup."""

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        return (match.strip(),)


class Number(Reader):
    """An int or a float."""

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        stated = not self.regex and _attribute(match, "content", "value")
        return (stated,) if stated else super().pieces(match, context)

    def convert(self, text: str, context: Context) -> Any:
        return parse_number(text, _context_for(text, context))


class Integer(Number):
    """A whole number."""

    def convert(self, text: str, context: Context) -> Any:
        # In a whole number, a mark before three digits can only group them.
        number = parse_number(text, context, grouping="" if type(text) is Data else ".,")
        if not isinstance(number, int):
            raise UnreadableError("not a whole number")
        return number


@dataclass(frozen=True, kw_only=True)
class Price(Reader):
    """A number. `Loader` puts its currency in the field NAME_currency."""

    #: For prices that name none, or whose sign is shared, as "$" is.
    currency: str | None = None

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        if type(match) is not Markup:
            return super().pieces(match, context)
        visible = clean(html_text(match, for_price=True), context)
        return (visible or _attribute(match, "content") or "",)

    def convert(self, text: str, context: Context) -> Money:
        return parse_price(text, _context_for(text, context), self.currency)


@dataclass(frozen=True, kw_only=True)
class DateTime(Reader):
    """A day and its time, in ISO 8601."""

    #: A `strptime` format, for dates that cannot be read without one.
    format: str | None = None

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        if type(match) is Markup and not self.regex and not self.format:
            tags = start_tags(match) if "datetime" in match else ()
            times = [time for _, attributes in tags if (time := attributes.get("datetime"))]
            if stated := _attribute(match, "datetime", "content") or (len(times) == 1 and times[0]):
                return (stated,)
        return super().pieces(match, context)

    def _in_iso(self, text: str) -> str:
        if not self.format:
            return text
        try:
            moment = datetime.strptime(persian.ascii_digits(text), self.format)
        except ValueError:
            raise UnreadableError(f"does not fit the format {self.format}") from None
        return (moment if re.search("%[HIcX]", self.format) else moment.date()).isoformat()

    def convert(self, text: str, context: Context) -> str:
        return parse_datetime(self._in_iso(text), context).isoformat()


class Date(DateTime):
    """A Gregorian day, in ISO 8601."""

    def convert(self, text: str, context: Context) -> str:
        return parse_date(self._in_iso(text), context).isoformat()


class Url(Reader):
    """An absolute URL."""

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        if type(match) is not Markup:
            return (decode_attribute(match).strip() if type(match) is Data else match.strip(),)
        links = [link.strip() for link in links_in(match)]
        return links or [text for text in super().pieces(match, context) if text.startswith("http")]

    def convert(self, text: str, context: Context) -> str:
        url = normalize(text, context.base, context.encoding)
        if url is None:
            raise UnreadableError("not an http or https URL")
        _, mark, fragment = text.partition("#")
        return url + mark + fragment if fragment else url


class Image(Url):
    """The absolute URL of a picture, even if it is loaded lazily."""

    def pieces(self, match: str, context: Context) -> Iterable[str]:
        if type(match) is not Markup:
            return super().pieces(match, context)
        tags = list(start_tags(match))
        images = [attributes for name, attributes in tags if name == "img"]
        found = [url for attributes in images if (url := _image_in(attributes))]
        others = (_image_in(attributes) for _, attributes in tags)
        own = tags[0][1] if tags else {}
        return dict.fromkeys(found) or [
            next(filter(None, others), own.get("content") or own.get("href", ""))
        ]


def _image_in(attributes: dict[str, str]) -> str | None:
    """The real picture: lazy loaders keep a placeholder in `src`."""
    choices = [attributes.get(name, "") for name in _LAZY_SOURCES]
    for name in _SOURCE_SETS:
        if candidates := _CANDIDATE.findall(attributes.get(name, "")[:8000].strip(" ,")):
            choices.append(max(candidates, key=lambda pair: float(pair[1] or 1))[0])
    choices += [attributes.get("src", ""), attributes.get("data-bg", "")]
    choices += _BACKGROUND.findall(attributes.get("style", ""))
    real = (url for url in map(str.strip, choices) if url and not url.startswith("data:"))
    return next((url for url in real if not _PLACEHOLDER.search(url)), None)


def columns(name: str, value: Any, *, is_price: bool = False) -> dict[str, Any]:
    """A price is a number under its own name, with its currency in the next column."""
    if type(value) is Money:
        found = {name: value.amount, f"{name}_currency": value.currency}
        return found if value.up_to is None else {**found, f"{name}_max": value.up_to}
    if type(value) is list and value and type(value[0]) is Money:
        amounts, currencies, _ = map(list, zip(*value, strict=True))
        return {name: amounts, f"{name}_currency": currencies}
    return {name: value, f"{name}_currency": None} if is_price else {name: value}
