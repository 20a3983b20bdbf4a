"""The kinds of value that settings have.

A kind is a function. It gives a value back as its readers want it, so `no` as False and `info` as
INFO, or raises ValueError with the rest of a sentence that starts with the setting's name.
"""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

Kind = Callable[[Any], Any]

_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
#: What the store and the C libraries can hold.
_LARGEST = 2**63 - 1
_HUGE = 10**12
_LONGEST_SHOWN = 80


def refusal(wanted: str, value: object) -> ValueError:
    shown = repr(value)
    cut = shown[:_LONGEST_SHOWN] + "..." * (len(shown) > _LONGEST_SHOWN)
    return ValueError(f"must be {wanted}, not {cut}")


def anything(value: Any) -> Any:
    return value


def boolean(value: Any) -> Any:
    if isinstance(value, str) and (word := value.strip().lower()) in _YES + _NO:
        return word in _YES
    with suppress(ValueError, TypeError, OverflowError):
        int(0 if value is None else value)
        return value
    raise refusal("True or False", value)


def number(read: type[float], least: float | None = 0, most: float = _LARGEST) -> Kind:
    """`read` is int or float. With no `least`, any number will do."""
    wanted = "a whole number" if read is int else "a number"
    if most < _LARGEST:
        wanted += f" from {least} to {most}"
    elif least is not None:
        wanted += f", {least} or more"

    def check(value: Any) -> Any:
        with suppress(ValueError, TypeError, OverflowError):
            found = read(0 if value is None else value)  # as Scrapy reads None
            if least is None or least <= found <= most:
                return value
        raise refusal(wanted, value)

    return check


def as_number(read: type[float], least: float | None = 0, most: float = _LARGEST) -> Kind:
    """For a number that its reader does not convert."""
    check = number(read, least, most)
    return lambda value: read(value) if isinstance(check(value), str) else value


def clamped(read: type[float]) -> Kind:
    """Any number, where one below 0 means the same as 0, and an endless one the same as a huge."""

    def check(value: Any) -> Any:
        found = read(number(read, None)(value) or 0)
        return value if 0 <= found <= _LARGEST else _HUGE if found > 0 else 0

    return check


def optional(kind: Kind) -> Kind:
    """It may also be `none`."""
    return lambda value: None if str(value).strip().lower() == "none" else kind(value)


def unless_empty(kind: Kind) -> Kind:
    return lambda value: None if value in (None, "") else kind(value)


def one_of(*choices: str) -> Kind:
    def check(value: Any) -> Any:
        if (word := str(value).strip().lower()) not in choices:
            raise refusal(f"one of {', '.join(choices)}", value)
        return word

    return check


def log_level(value: Any) -> Any:
    if isinstance(value, int):
        return value
    if (word := str(value).strip().upper()) in logging.getLevelNamesMapping():
        return word
    if word.isdecimal() and len(word) < 4:
        return int(word)
    if str(value) in logging.getLevelNamesMapping():  # a project's own, in lower case
        return value
    raise refusal("DEBUG, INFO, WARNING, ERROR or CRITICAL", value)


def log_format(value: Any, *, any_fields: bool = False) -> Any:
    """A project can add fields of its own to the records."""
    try:
        formatter = logging.Formatter(value)
        if not any_fields:
            formatter.format(logging.makeLogRecord({"levelno": logging.INFO, "spider": "-"}))
    except (ValueError, TypeError):
        raise refusal("a format such as '%(levelname)s: %(message)s'", value) from None
    return value


def encoding(value: Any) -> Any:
    try:
        "".encode(value)
    except (LookupError, ValueError, TypeError):
        raise refusal("an encoding such as utf-8", value) from None
    return value


def header_value(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"[\r\n\0\ud800-\udfff]", value):
        raise ValueError("must be one line of text")
    return value


def path(value: Any) -> Any:
    try:
        Path(value).expanduser().exists()
    except (TypeError, RuntimeError):
        raise refusal("a path", value) from None
    except OSError as error:
        raise refusal(f"a path that can be used ({error.strerror})", value) from None
    return value


def writable_file(value: Any) -> Any:
    """It is not opened, which would create it, or end the input of a pipe's reader."""
    file = Path(path(value))
    if file.exists():
        usable = not file.is_dir() and os.access(file, os.W_OK)
    else:
        usable = file.parent.is_dir() and os.access(file.parent, os.W_OK)
    if not usable:
        raise refusal("a file that can be written, in a folder that exists", value)
    return value


def importable(value: Any) -> Any:
    """A class or a function, or its import path."""
    try:
        found = load_object(value)
    except (ImportError, NameError, TypeError, ValueError) as error:
        raise ValueError(f"names {value!r}, which cannot be imported: {error}") from None
    if not callable(found):
        raise refusal("a class or a function", value)
    return value


def list_of(kind: Kind) -> Kind:
    def check(value: Any) -> Any:
        try:
            members = BaseSettings({"list": value}).getlist("list")
        except TypeError:
            raise refusal("a list", value) from None
        read = [_member("has an entry that", kind, member) for member in members]
        return value if read == members else read

    return check


def table(values: Kind = anything, keys: Kind = anything, **named: Kind) -> Kind:
    """`named` has the kinds of particular members. Values are not shown, as some are secrets."""

    def check(value: Any) -> Any:
        try:
            given = json.loads(value.strip() or "{}") if isinstance(value, str) else value or {}
            members = dict(given)
        except (ValueError, TypeError, RecursionError) as error:
            where = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
            raise ValueError(f'must be a table, such as {{"name": 1}} in JSON{where}') from None
        read = {
            keys(key): _member(f"has {key!r}, which", named.get(key, values), member)
            for key, member in members.items()
        }
        return value if read == members and not isinstance(value, str) else read

    return check


def _member(opening: str, kind: Kind, value: Any) -> Any:
    try:
        return kind(value)
    except ValueError as error:
        raise ValueError(f"{opening} {error}") from None
