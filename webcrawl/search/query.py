"""Queries as people type them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from webcrawl import persian
from webcrawl.search.analysis import fold
from webcrawl.search.tags import filter_tags

MAX_CHARACTERS = 2000
MAX_WORDS = 64

_PART = re.compile(
    r"""(?P<minus>-)?
    (?:(?P<filter>site|type|kind|filetype|lang|language):\s*(?P<value>"[^"]*"?|\S*)
    |["“”„«»](?P<phrase>[^"“”„«»]*)["“”„«»]?
    |(?P<word>[^\s"“”„«»]+))""",
    re.VERBOSE | re.IGNORECASE,
)
_FILTER_NAMES = {"kind": "type", "filetype": "type", "language": "lang"}


@dataclass(frozen=True, slots=True)
class Words:
    """Folded words that must stand together, in this order."""

    text: str
    quoted: bool = False


@dataclass(frozen=True, slots=True)
class Tags:
    """A filter. A document passes if it has all of these."""

    tags: tuple[str, ...]


Term = Words | Tags


@dataclass(frozen=True, slots=True)
class Query:
    #: A document matches one term of each group, and none of `excluded`.
    groups: tuple[tuple[Term, ...], ...] = ()
    excluded: tuple[Term, ...] = ()
    #: Why it cannot be run. Such a query matches nothing.
    error: str | None = None


def parse_query(text: str) -> Query:
    """Never raises: see `Query.error`."""
    if len(text) > MAX_CHARACTERS:
        return Query(error=f"A query may have at most {MAX_CHARACTERS:,} characters")
    groups: list[list[Term]] = []
    filters: dict[str, list[Term]] = {}
    excluded: list[Term] = []
    either, size = False, 0
    for part in _PART.finditer(persian.strip_invisible(text.encode(errors="replace").decode())):
        if part[0] in ("OR", "|", "AND") and (groups or filters):
            either = part[0] != "AND"
            continue
        name = (part["filter"] or "").casefold()
        name = _FILTER_NAMES.get(name, name)
        try:
            terms = _filter(name, part["value"]) if name else _words(part)
        except ValueError as error:
            return Query(error=str(error))
        if not terms:
            continue
        size += sum(len(term.text.split()) if isinstance(term, Words) else 1 for term in terms)
        if part["minus"]:
            excluded += terms
        elif name:
            filters.setdefault(name, []).extend(terms)
        elif either and groups:
            groups[-1] += terms
        else:
            groups.append(terms)
        either = False
    if not 0 < size <= MAX_WORDS:
        return Query(error=f"A query needs from 1 to {MAX_WORDS} words or filters")
    return Query(tuple(map(tuple, [*groups, *filters.values()])), tuple(excluded))


def _words(part: re.Match[str]) -> list[Term]:
    text = fold(part["phrase"] or part["word"] or "").strip()
    return [Words(text, quoted=bool(part["phrase"]))] if text else []


def _filter(name: str, values: str) -> list[Term]:
    values = values.strip('"')
    choices = [values] if "/" in values else re.split("[,،]", values.strip(",،"))
    return [Tags(filter_tags(name, value.strip())) for value in choices]
