"""Applies rules to a page."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from webcrawl.bounds import matches
from webcrawl.extraction.tokens import decode_attribute
from webcrawl.mining.context import Markup
from webcrawl.mining.rules import Field, Rules
from webcrawl.mining.selectors import Columns, Query, Selection
from webcrawl.mining.source import Source
from webcrawl.mining.text import links_in
from webcrawl.mining.values import Price, columns
from webcrawl.urls import resolve_all


class Mined(NamedTuple):
    items: list[dict[str, Any]]
    links: list[str]
    #: For each row that was left out, the required field that it lacked.
    lacking: list[str]


class Miner:
    """Turns a page into items and links, running all of the rules' selectors in one pass."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        follow = rules.follow or ()
        on_page, in_rows = list(follow), list[Query]()
        #: Each field's sources, with a column's number in place of each selector.
        self._sources: dict[str, list[int | tuple[str, str]]] = {}
        #: Every column, in order, so that all items have the same ones.
        self._blank: dict[str, Any] = {"url": None}
        for field in rules.fields:
            self._blank |= columns(field.name, None, is_price=isinstance(field.reader, Price))
            queries = on_page if field.on_page else in_rows
            self._sources[field.name] = sources = []
            for source in field.sources or (() if field.on_page else [Query(".", "xpath")]):
                sources.append(len(queries) if isinstance(source, Query) else source)
                queries += [source] if isinstance(source, Query) else []
        self.selection = Selection(on_page, rules.container, in_rows)
        self._links_only = Selection(follow, None, ())

    def wants(self, url: str) -> bool:
        pages = self._rules.pages
        return pages is None or matches(pages, url)

    def mine(self, page: Source, *, whatever_its_url: bool = False) -> Mined:
        rules = self._rules
        if not (whatever_its_url or self.wants(page.url)):
            found = self._links_only.run(page)[0] if rules.follow else ()
            return Mined([], self._links(page, found), [])
        found, rows = self.selection.run(page)
        mined = Mined([], self._links(page, found), [])
        shared = {f.name: self._read(f, page, found) for f in rules.fields if f.on_page}
        for row in rows if rules.container else [found]:
            own = {f.name: self._read(f, page, row) for f in rules.fields if not f.on_page}
            values = {**shared, **own}
            lacking = [f.name for f in rules.fields if f.required and values[f.name] is None]
            if lacking:
                mined.lacking.append(lacking[0])
            elif any(value is not None for value in (own or values).values()):
                item = {**self._blank, "url": page.url}
                for name, value in values.items():
                    item.update(columns(name, value))
                mined.items.append(item)
        return mined

    def _read(self, field: Field, page: Source, found: Columns) -> Any:
        complain, context = page.complaints_about(field.name), page.context
        if not field.sources:
            # A regular expression alone is run on the HTML of the page, or of the container.
            html = page.html if field.on_page else "".join(found[self._sources[field.name][0]])  # type: ignore[index]
            texts = map(decode_attribute, field.reader.find(html, complain))
            return field.reader.without_regex.read(texts, context, complain)
        for source in self._sources[field.name]:
            matches: Iterable[str]
            if isinstance(source, int):
                matches = found[source]
            else:
                matches = (page.data.select if source[0] == "data" else page.data.meta)(source[1])
            if (value := field.reader.read(matches, context, complain)) is not None:
                return value
        return None

    def _links(self, page: Source, found: Columns) -> list[str]:
        follow = self._rules.follow
        if follow is None or page.nofollow:
            return page.links
        hrefs = (
            href
            for column in found[: len(follow)]
            for match in column
            for href in (links_in(match) if type(match) is Markup else [match])
        )
        return resolve_all(hrefs, page.base, page.codec)
