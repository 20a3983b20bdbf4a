"""A search form as the inputs worth varying, and the URL for each way of filling them."""

from __future__ import annotations

import re
from enum import IntEnum
from urllib.parse import urlencode

from msgspec import Struct

from webcrawl.features.forms import words
from webcrawl.features.forms.markup import Control, Form, Option, submitter
from webcrawl.features.forms.safety import caption
from webcrawl.urls import is_token

_MOST_INPUTS = 12
_MOST_NUMBERS = 200
_LONGEST_VALUE = 300
_NOT_SENT = ("submit", "image", "button", "reset")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_DIGITS_PATTERN = re.compile(r"\^?(?:\\d|\[0-9\])\{([45])\}")
#: Legacy Arabic code pages lack these, so Persian sites that use one store the Arabic letters.
_SUBSTITUTES = {"ی": "ي", "ک": "ك", "ۀ": "ه", **{chr(0x6F0 + n): str(n) for n in range(10)}}


class Kind(IntEnum):
    FIXED = 0
    MENU = 1
    TEXT = 2
    YEAR = 3
    POSTCODE = 4


class Input(Struct, array_like=True):
    name: str
    kind: Kind
    #: What is sent when it is left alone. None sends nothing.
    default: str | None
    #: A menu's other values.
    options: list[str] = []
    #: A menu has no option for "any", a box cannot be left empty, or a fixed value says what is
    #: searched.
    required: bool = False


#: The values that a submission chooses, by the position of their inputs.
Query = dict[int, str]


class SearchForm(Struct, array_like=True):
    """A form that is safe to submit, reduced to what it takes to build its URLs."""

    action: str
    charset: str
    inputs: list[Input]

    def url(self, query: Query) -> str:
        data = []
        for number, field in enumerate(self.inputs):
            value = query.get(number, field.default)
            if value is not None:
                typed = field.kind is Kind.TEXT
                data.append((field.name, self._respelled(value) if typed else value))
        return f"{self.action}?{urlencode(data, encoding=self.charset, errors='xmlcharrefreplace')}"

    def _respelled(self, word: str) -> str:
        """The word as a site in this charset would store it."""
        letters = (c if c.encode(self.charset, "ignore") else _SUBSTITUTES.get(c, c) for c in word)
        return "".join(letters)

    def positions(self, *kinds: Kind) -> list[int]:
        return [number for number, field in enumerate(self.inputs) if field.kind in kinds]

    def names(self) -> str:
        return "&".join(sorted(f.name for f in self.inputs if f.kind is not Kind.FIXED))

    def target(self) -> str:
        """Identifies what it searches. Tokens that differ from page to page are left out."""
        fixed = [
            f"{field.name}={field.default}"
            for field in self.inputs
            if field.kind is Kind.FIXED and field.required
        ]
        return " ".join([self.action.partition(";")[0], self.names(), *sorted(fixed)])


def search_form(form: Form, action: str, charset: str) -> SearchForm | None:
    """None if there is nothing to vary."""
    button = submitter(form)
    groups: dict[tuple[str, int], list[Control]] = {}
    for number, control in enumerate(form.controls):
        sent = control is button or control.kind not in _NOT_SENT
        if control.name and sent and "disabled" not in control.attributes:
            alone = control.kind not in ("radio", "checkbox")
            groups.setdefault((control.name, number if alone else -1), []).append(control)
    inputs = [field for group in groups.values() for field in _inputs(group, charset)]
    varied = [field for field in inputs if field.kind is not Kind.FIXED]
    for field in sorted(varied, key=lambda field: field.kind is Kind.MENU)[_MOST_INPUTS:]:
        field.kind, field.options, field.required = Kind.FIXED, [], False
    return SearchForm(action, charset, inputs) if varied else None


def _inputs(group: list[Control], charset: str) -> list[Input]:
    control = group[0]
    name, kind, attributes = control.name, control.kind, control.attributes
    if kind == "select":
        return [_menu(control, control.options, optional="multiple" in attributes)]
    if kind in ("radio", "checkbox"):
        options = [
            Option(c.attributes.get("value", "on"), c.label, "checked" in c.attributes)
            for c in group
        ]
        if kind == "checkbox" and any(option.selected for option in options):
            return [Input(name, Kind.FIXED, o.value) for o in options if o.selected]
        return [_menu(control, options, optional=True)]
    if kind == "image":
        return [Input(f"{name}.{axis}", Kind.FIXED, "0") for axis in "xy"]
    if kind == "hidden":
        is_significant = not (is_token(control.value) or words.INCIDENTAL.within(name))
        value = charset if name == "_charset_" else control.value
        return [Input(name, Kind.FIXED, value, required=is_significant)]
    is_hidden = "hidden" in attributes or _HIDING_STYLE.search(attributes.get("style", ""))
    if kind not in ("text", "search", "number") or is_hidden or "readonly" in attributes:
        return [Input(name, Kind.FIXED, control.value)]
    return [_text_box(control)]


def _menu(control: Control, options: list[Option], *, optional: bool) -> Input:
    name, labels = control.name, caption(control)
    options = [option for option in options if len(option.value) <= _LONGEST_VALUE]
    first = options[0] if options and not optional else None
    chosen = next((option for option in options if option.selected), first)
    values = list(dict.fromkeys(option.value for option in options))
    numbers = [value for value in values if value.isascii() and value.isdigit()]
    if numbers and len(numbers) >= len(values) - 1 and words.PAGE_SIZE.within(labels):
        return Input(name, Kind.FIXED, max(numbers, key=int))
    sort_options = sum(words.SORTING.within(f"{option.value} {option.label}") for option in options)
    if (
        len(values) < 2 - optional
        or words.SORTING.within(labels)
        or 2 * sort_options > len(options)
    ):
        return Input(name, Kind.FIXED, chosen.value if chosen else None)
    any_option = next(filter(_means_any, options), None)
    default = any_option or chosen
    value = default.value if default else None
    others = [other for other in values if other != value]
    return Input(name, Kind.MENU, value, others, required=bool(default and not any_option))


def _means_any(option: Option) -> bool:
    if option.value.strip().lower() in ("", "*", "-1", "all", "any"):
        return True
    opening = " ".join(words.plain(option.label).split()[:1])
    return words.ANY.within(opening) or words.CHOOSE.within(opening)


def _text_box(control: Control) -> Input:
    name, labels, attributes = control.name, caption(control), control.attributes
    required = "required" in attributes
    digits = _DIGITS_PATTERN.match(attributes.get("pattern", ""))
    if control.kind != "search" and not words.QUERY_NAMES.matches(name):
        if words.POSTCODE.within(labels) or (digits and digits[1] == "5"):
            return Input(name, Kind.POSTCODE, "", required=required)
        if words.RANGE_LIMITS.within(name) and not required:
            return Input(name, Kind.FIXED, "")
        if numbers := _numbers_allowed(attributes):
            default = numbers.pop(0) if required else ""
            return Input(name, Kind.MENU, default, numbers, required)
        if words.YEAR.within(name) or words.YEAR.matches(control.label) or digits:
            return Input(name, Kind.YEAR, "", required=required)
    if control.kind == "number":
        return Input(name, Kind.FIXED, control.value or attributes.get("min", "1") * required)
    return Input(name, Kind.TEXT, "", required=required)


def _numbers_allowed(attributes: dict[str, str]) -> list[str]:
    try:
        allowed = range(int(attributes["max"][:12]), int(attributes["min"][:12]) - 1, -1)
    except (KeyError, ValueError):
        return []
    return list(map(str, allowed)) if len(allowed) <= _MOST_NUMBERS else []
