"""What a URL's spelling says: its pattern, its parameters, and whether it mirrors another."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from webcrawl.urls import is_token

TOKEN = "{token}"

_MOST_VARIABLES = 12
_NUMBER = re.compile(r"(?<!%)(?<!%[0-9A-F])[0-9]+")
_LANGUAGE = r"[a-z]{2}(?:[-_][A-Za-z]{2,4})?"
_LANGUAGE_CODES = re.compile(rf"[/.]{_LANGUAGE}(?=[/.?]|$)|[?&]\w+={_LANGUAGE}(?=&|$)")
_PATH_PARAMETER = re.compile(r";([\w.-]+)=([^;/]*)")
is_language = re.compile(_LANGUAGE).fullmatch


class Variable(NamedTuple):
    """A parameter in the query or the path, or a path segment that looks like a token."""

    #: Ends in TOKEN if the value looks like one, as `sid=7` and `sid=9f3c…` are not alike.
    name: str
    value: str
    start: int
    end: int


def _without_numbers(segment: str) -> str:
    return segment[:40] if segment.isalpha() else _NUMBER.sub("N", segment[:40])


def pattern_of(url: str) -> str:
    """A coarse name for URLs that one program is likely to serve: /events/N/N, /shop?, /help/**"""
    path, query, _ = url[url.index("/", 8) + 1 :].partition("?")
    segments = (_PATH_PARAMETER.sub("", path) if ";" in path else path).rstrip("/").split("/")
    first = segments[0]
    if len(segments) == 1 and not query:
        return "/*" if first else "/"
    first = TOKEN if is_token(first) else _without_numbers(first)
    rest = ["N" if segment[:1].isdigit() else "*" for segment in segments[1:5]]
    if len(segments) > 5 or rest.count("*") > 1:
        rest = ["**"]
    return "/".join(["", first, *rest]) + query


def variables(url: str) -> list[Variable]:
    start = url.index("/", 8)
    path, _, query = url[start:].partition("?")
    found = []
    if ";" in path:
        for match in _PATH_PARAMETER.finditer(url, start, start + len(path)):
            found.append(_variable(f";{match[1]}", match[2], *match.span()))
    position, previous = start, ""
    for segment in path.split("/")[1:]:
        if is_token(value := segment.partition(";")[0]):
            name = f"/{_without_numbers(previous)}/{TOKEN}" if previous else f"/{TOKEN}"
            end = position + len(value) + 1
            found.append(Variable(name, value, position + 1, end + url.startswith("/", end)))
        position, previous = position + len(segment) + 1, segment
    for pair in query.split("&") if query else ():
        name, equals, value = pair.partition("=")
        if not equals:
            name, value = "", name
        found.append(_variable(f"?{name}", value, position + 1, position + len(pair) + 2))
        position += len(pair) + 1
    return found[-_MOST_VARIABLES:]


def _variable(name: str, value: str, start: int, end: int) -> Variable:
    return Variable(f"{name[:40]}={TOKEN if is_token(value) else ''}", value, start, end)


def without(url: str, unwanted: Collection[Variable]) -> str:
    for variable in sorted(unwanted, key=lambda variable: -variable.start):
        url = url[: variable.start] + url[variable.end :]
    return url.rstrip("&?")


def copies_allowed(url: str, original: str) -> int:
    """How many copies of `original` a site that is no trap may have, judging by this copy's URL.

    Translations and the versions of a manual keep a page's name and its depth in the tree.
    """
    ours, theirs = _segments(url), _segments(original)
    if ours[-1] != theirs[-1] or any(found.name.endswith(TOKEN) for found in variables(url)):
        return 0
    if ours != theirs and ours[-1].isdigit():  # the same day of another month
        return 0
    return 50 if len(ours) == len(theirs) else 2


def _segments(url: str) -> list[str]:
    path, mark, query = _LANGUAGE_CODES.sub("", url[url.index("/", 8) :]).partition("?")
    *folders, name = path.removesuffix("index.html").strip("/").split("/")
    return [*folders, name + mark + query]
