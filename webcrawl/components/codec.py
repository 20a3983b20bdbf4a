"""Requests and spider state as MessagePack. Decoding runs no code that the data names."""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PosixPath
from typing import Any
from uuid import UUID

from itemadapter import ItemAdapter
from lxml.etree import Element
from msgspec import msgpack
from scrapy import Request, Spider
from scrapy.http import Headers
from scrapy.http.request import NO_CALLBACK

_PLAIN = frozenset({type(None), bool, float, bytes})
#: lxml's subclass of str, in which a CrawlSpider keeps each link's text.
_XPathString = type(Element("a").xpath("string()"))
_MAX_NESTING = 50

#: Types that MessagePack lacks or would confuse: how to flatten each, and how to rebuild it.
_TAGGED: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (tuple, list, tuple),
    (set, list, set),
    (frozenset, list, frozenset),
    (int, str, int),
    (Decimal, str, Decimal),
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda parts: timedelta(*parts)),
    (UUID, str, UUID),
    (PosixPath, str, PosixPath),
    (dict, lambda mapping: [list(pair) for pair in mapping.items()], dict),
]
_TAGS = {kind: tag for tag, (kind, _, _) in enumerate(_TAGGED)}
_ITEM = 127
_IMMUTABLE = {str, _XPathString, *_PLAIN, *_TAGS} - {set, dict}
_REDIRECT_LISTS = ("redirect_urls", "redirect_reasons")


class UnstorableError(ValueError):
    """It would not come back as it was."""


def _flatten(value: Any, room: int = _MAX_NESTING) -> Any:
    kind = type(value)
    if kind is str or kind in _PLAIN or (kind is int and -(2**63) <= value < 2**63):
        return value
    if kind is _XPathString:
        return str(value)
    if not room:
        raise UnstorableError("it is nested too deeply")
    if kind is list:
        return [_flatten(member, room - 1) for member in value]
    if kind is dict and all(type(key) is str for key in value):
        return {key: _flatten(member, room - 1) for key, member in value.items()}
    if kind in _TAGS:
        tag, flat = _TAGS[kind], _TAGGED[_TAGS[kind]][1](value)
    elif not isinstance(value, dict) and ItemAdapter.is_item(value):
        tag, flat = _ITEM, [_class_name(kind), dict(ItemAdapter(value))]
        if _rebuild_item(*flat) != value:
            raise UnstorableError(f"a {kind.__name__} cannot be rebuilt from its fields")
    else:
        raise UnstorableError(f"it holds a {kind.__name__}")
    return msgpack.Ext(tag, msgpack.encode(_flatten(flat, room - 1)))


def _rebuild(tag: int, data: memoryview) -> Any:
    flat = decode_value(bytes(data))
    return _rebuild_item(*flat) if tag == _ITEM else _TAGGED[tag][2](flat)


def _rebuild_item(name: str, fields: dict[str, Any]) -> Any:
    kind = _loaded_class(name)
    if not ItemAdapter.is_item_class(kind):
        raise UnstorableError(f"{name} is not an item class")
    try:
        return kind(**fields)
    except Exception as error:
        raise UnstorableError(f"{name} cannot be rebuilt: {error}") from None


def _class_name(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    if _loaded_class(name) is not kind:
        raise UnstorableError(f"{name} cannot be found by its name")
    return name


def _loaded_class(name: str) -> Any:
    """Only from modules that are imported already: importing one would run it."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        raise UnstorableError(f"the class {name} is not loaded")
    return found


def encode_value(value: Any) -> bytes:
    try:
        return msgpack.encode(_flatten(value))
    except UnicodeEncodeError as error:
        raise UnstorableError(str(error)) from None


def decode_value(data: bytes) -> Any:
    return msgpack.decode(data, ext_hook=_rebuild)


def carries_mutable_state(request: Request) -> bool:
    """Whether it holds something that other requests may share, and change while it waits."""
    values = (value for key, value in request.meta.items() if key not in _REDIRECT_LISTS)
    return any(map(_is_mutable, values)) or any(map(_is_mutable, request.cb_kwargs.values()))


def _is_mutable(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(_is_mutable, value))
    return type(value) not in _IMMUTABLE


def _method_name(spider: Spider, method: Any) -> str:
    name: str = getattr(method, "__name__", "")
    if method is NO_CALLBACK or getattr(spider, name, None) != method:
        raise UnstorableError(f"{name or method!r} is not a method of the spider")
    return name


def encode_request(request: Request, spider: Spider) -> bytes:
    fields = {
        name: value
        for name in request.attributes
        # A subclass's own attributes may default to something true, so they are always kept.
        if (value := getattr(request, name)) or name not in Request.attributes
    }
    fields.pop("parent_id", None)
    for name in "callback", "errback":
        if name in fields:
            fields[name] = _method_name(spider, fields[name])
    if isinstance(headers := fields.get("headers"), Headers):
        fields["headers"] = [[name, list(values)] for name, values in headers.items()]
    if type(request) is not Request:
        fields["class"] = _class_name(type(request))
    return encode_value(fields)


def decode_request(data: bytes, spider: Spider | None) -> Request:
    fields = decode_value(data)
    kind = _loaded_class(fields.pop("class")) if "class" in fields else Request
    if not issubclass(kind, Request):
        raise UnstorableError(f"{kind.__name__} is not a Request class")
    for name in "callback", "errback":
        if name in fields:
            if not callable(method := getattr(spider, fields[name], None)):
                raise UnstorableError(f"the spider no longer has a method {fields[name]}")
            fields[name] = method
    request: Request = kind(**fields)
    return request
