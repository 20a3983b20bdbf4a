"""Reads a spider's `-a` arguments, and says what is wrong with them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from webcrawl.bounds import SCOPES, Bounds
from webcrawl.errors import UserError
from webcrawl.extraction.text import find_extractor

BOUNDS = ("scope", "allow", "deny", "undeny", "max_pages", "max_pages_per_host", "max_depth")


def _hint(given: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(given.lower(), known, 1):
        return f"did you mean {close[0]}?"
    return f"the choices are {', '.join(known)}"


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"There is no argument {name!r}: {_hint(name, known)}")


def choice(name: str, value: str, choices: Collection[str]) -> str:
    if (word := value.strip().lower()) not in choices:
        raise UserError(f"{name} cannot be {value!r}: {_hint(value, choices)}")
    return word


def count(name: str, value: Any, least: int) -> int | None:
    if value in (None, "", "none"):
        return None
    try:
        if (number := int(str(value))) >= least:
            return number
    except ValueError:
        pass
    raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}")


def pattern(name: str, value: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(value) if value else None
    except re.error as error:
        raise UserError(f"{name} is not a regular expression: {error}") from None


def text_extractor(value: str) -> str:
    if (name := choice("TEXT_EXTRACTOR", str(value), ("fast", "precise", "none"))) != "none":
        find_extractor(name)  # fails now if its library is missing
    return name


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def over_saved(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A resume's arguments. A `deny` adds to the earlier ones, unless it is empty."""
    arguments = {**saved, **given}
    lifted = arguments.pop("undeny", None)
    earlier = [] if given.get("deny") == "" else _listed(saved.get("deny"))
    texts = dict.fromkeys([*earlier, *_listed(given.get("deny"))])
    denied = [text for text in texts if text and text != lifted]
    arguments.pop("deny", None)
    return arguments | ({"deny": denied if len(denied) > 1 else denied[0]} if denied else {})


def read_bounds(given: Mapping[str, Any], default_scope: str) -> Bounds:
    return Bounds(
        scope=choice("scope", given.get("scope", default_scope), SCOPES),
        allow=pattern("allow", given.get("allow")),
        deny=tuple(filter(None, (pattern("deny", text) for text in _listed(given.get("deny"))))),
        max_pages=count("max_pages", given.get("max_pages"), 1),
        max_pages_per_host=count("max_pages_per_host", given.get("max_pages_per_host"), 1),
        max_depth=count("max_depth", given.get("max_depth"), 0),
    )
