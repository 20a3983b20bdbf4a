"""Runs a fixed set of CSS and XPath selectors on a page: in one streaming pass, or on a tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import frostwork
from frostwork._frostwork import Plan, selector_terminals

from webcrawl.errors import guarded
from webcrawl.mining.context import Markup, PageTooCostlyError
from webcrawl.mining.source import Source
from webcrawl.mining.structured import markup_of

Columns = Sequence[Iterable[str]]

# Streaming copies out every match, and nested matches repeat each other. So it is used only while
# the page's length times the most that it could nest stays under this.
_MOST_STREAMED = 300_000_000
_DEEPEST = 2048
_LOOKS_LIKE_XPATH = re.compile(
    r"\s*(?:[/(@]|\.\.?(?:/|\s*$)|[a-z-]+\("
    r"|(?:ancestor|attribute|child|descendant|following|parent|preceding|self)[a-z-]*::)"
)
_FROM_THE_ROOT = re.compile(r"(^[\s(]*|\|\s*)//")
_LITERAL = re.compile(r""""[^"]*"|'[^']*'""")
_CALL = re.compile(r"(?<![\w:-])([a-z][\w-]*(?::[a-z][\w-]*)?)\s*\(")
_NOT_FUNCTIONS = {"and", "or", "div", "mod", "text", "node", "comment", "processing-instruction"}
_NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}


class Query(NamedTuple):
    text: str
    syntax: Literal["css", "xpath"]

    @classmethod
    def of(cls, text: str) -> Query:
        return cls(text, "xpath" if _LOOKS_LIKE_XPATH.match(text) else "css")

    def relative(self) -> Query:
        """Within a container, `//a` means its links, as the CSS `a` does."""
        if self.syntax == "css":
            return self
        return Query(_FROM_THE_ROOT.sub(r"\1.//", self.text), "xpath")

    def compile(self) -> Any:
        """Raises ValueError if it is not a selector."""
        from cssselect import SelectorError
        from lxml import etree
        from parsel import css2xpath

        try:
            path = self.text if self.syntax == "xpath" else css2xpath(self.text)
            compiled = etree.XPath(path, namespaces=_NAMESPACES, smart_strings=False)
            compiled(etree.Element("html"))
        except (SelectorError, etree.XPathError) as error:
            raise ValueError(str(error)) from None
        # libxml2 looks a function up only when a page leads it there.
        for name in set(_CALL.findall(_LITERAL.sub("", path))) - _NOT_FUNCTIONS:
            try:
                etree.XPath(f"{name}()", namespaces=_NAMESPACES)(etree.Element("html"))
            except (etree.XPathError, TypeError, ValueError) as error:
                if re.search("Unregistered function|Undefined namespace", str(error)):
                    raise ValueError(f"there is no function {name}()") from None
        return compiled


class Selection:
    """`on_page` are run once, and `in_rows` once for each match of `container`."""

    def __init__(
        self, on_page: Sequence[Query], container: Query | None, in_rows: Sequence[Query]
    ) -> None:
        in_rows = [query.relative() for query in in_rows]
        self._on_page = [query.compile() for query in on_page]
        self._in_rows = [query.compile() for query in in_rows]
        self._container = container.compile() if container else None
        self._plan = None
        if _can_stream(on_page, container, in_rows):
            subfields = [(str(number), tuple(query)) for number, query in enumerate(in_rows)]
            groups = [(tuple(container), subfields)] if container else []
            self._plan = Plan([tuple(query) for query in on_page], groups)  # type: ignore[misc,arg-type]
            self._page_markup, self._row_markup = (
                [kind == "outer" for kind in selector_terminals(queries)]
                for queries in (on_page, in_rows)
            )

    def run(self, page: Source) -> tuple[Columns, Iterable[Columns]]:
        html = page.html
        if self._plan and len(html) * min(html.count("<"), _DEEPEST) <= _MOST_STREAMED:
            return self.by_streaming(page)
        return self.on_tree(page)

    def _budget(self, page: Source) -> Budget:
        return Budget(len(page.html), 32 + len(self._on_page) + len(self._in_rows))

    def by_streaming(self, page: Source) -> tuple[Columns, Iterable[Columns]]:
        assert self._plan is not None
        columns, groups = guarded(self._plan.extract_grouped, page.html)
        budget = self._budget(page)

        def typed(columns: list[list[str]], are_markup: list[bool]) -> Columns:
            return [
                budget.spend(map(Markup, column) if is_markup else column) if column else ()
                for column, is_markup in zip(columns, are_markup, strict=True)
            ]

        rows = (typed(row, self._row_markup) for group in groups for row in group)
        return typed(columns, self._page_markup), rows

    def on_tree(self, page: Source) -> tuple[Columns, Iterable[Columns]]:
        root, budget = page.tree, self._budget(page)
        found = self._container(root) if self._container else []
        containers = [e for e in found if hasattr(e, "tag")] if isinstance(found, list) else []
        rows = ([budget.spend(_matches(path, e)) for path in self._in_rows] for e in containers)
        return [budget.spend(_matches(path, root)) for path in self._on_page], rows


class Budget:
    """Counts the characters that are read from one page's matches."""

    def __init__(self, page_length: int, copies: int) -> None:
        self._left = page_length * copies + 1_000_000

    def spend(self, matches: Iterable[str]) -> Iterator[str]:
        for match in matches:
            self._left -= len(match)
            if self._left < 0:
                raise PageTooCostlyError("matches nested too deeply")
            yield match


def _can_stream(
    on_page: Sequence[Query], container: Query | None, in_rows: Sequence[Query]
) -> bool:
    queries = [*on_page, *in_rows, *([container] if container else [])]
    # frostwork tells the two syntaxes apart by how they start, unless all are of one.
    if any(Query.of(query.text) != query for query in queries):
        return False
    named = {str(number): query.text for number, query in enumerate(in_rows)}
    groups = [(container.text, named)] if container else []
    return frostwork.check([query.text for query in on_page], groups).ok


def _matches(path: Any, element: Any) -> Iterator[str]:
    found = path(element)
    for match in found if isinstance(found, list) else [found]:
        if isinstance(match, str):
            yield match
        elif isinstance(match, float | bool):
            yield format(match, ".15g")
        else:
            yield markup_of(match)
