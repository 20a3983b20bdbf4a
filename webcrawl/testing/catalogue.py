"""A site whose records no link leads to: only its search form does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from random import Random
from typing import Literal
from urllib.parse import parse_qsl, urlencode

from webcrawl.testing.server import Hit, Reply
from webcrawl.testing.web import Site

_WORD = re.compile(r"\w+")
_SHELVES, _DECADES = 12, 8
_WORDING = {
    "en": ("Catalogue", "Search", "Any", "Shelf", "Results for", "Nothing matches", "Next"),
    "fa": ("فهرست", "جستجو", "همه", "قفسه", "نتایج برای", "چیزی یافت نشد", "بعدی"),
}


@dataclass
class Catalogue:
    """The form has a text box, two menus that filter, and one that sorts without saying so."""

    site: Site
    texts: Sequence[str]
    language: Literal["en", "fa"] = "en"
    charset: str = "utf-8"
    #: The most results of one query, and of one page.
    cap: int = 50
    per_page: int = 50
    box: Literal["words", "prefix", "required", "ignored"] = "words"
    #: How many words of a record its result shows.
    snippet: int = 20
    #: Without links, a result is all that there is of a record.
    linked: bool = True
    #: For each submission, its fields and the records that it listed.
    log: list[tuple[dict[str, str], list[int]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        random, count = Random(1), len(self.texts)
        popularity = [1 / (n + 1) for n in range(_SHELVES)]
        self._facets = {
            "shelf": random.choices(range(_SHELVES), popularity, k=count),
            "era": random.choices(range(_DECADES), range(1, _DECADES + 1), k=count),
        }
        self._index: dict[str, set[int]] = {}
        for number, text in enumerate(self.texts):
            for word in _WORD.findall(text.lower()):
                self._index.setdefault(word, set()).add(number)
        self.site.fallback = self._answer

    def listed(self, submissions: int | None = None) -> set[int]:
        return {number for _, numbers in self.log[:submissions] for number in numbers}

    def fetched(self) -> list[int]:
        paths = (hit.path for hit in self.site.hits)
        return [int(path.removeprefix("/record/")) for path in paths if path.startswith("/record/")]

    def _answer(self, hit: Hit) -> Reply:
        if hit.path == "/find":
            query = hit.target.partition("?")[2]
            fields = dict(parse_qsl(query, keep_blank_values=True, encoding=self.charset))
            return self.page(self._results(fields))
        if hit.path.startswith("/record/"):
            return self.page(f"<p>{escape(self.texts[int(hit.path[8:])])}</p>")
        return self.page("") if hit.path in ("/", "/about") else Reply("", 404)

    def page(self, main: str) -> Reply:
        title, search, anything, shelf, *_ = _WORDING[self.language]
        shelves = "".join(f'<option value="{n}">{shelf} {n}' for n in range(_SHELVES))
        eras = "".join(f'<option value="{n}">{1950 + 10 * n}' for n in range(_DECADES))
        html = (
            f'<!DOCTYPE html><html lang="{self.language}"><title>{title}</title>'
            f'<ul><li><a href="/">{title}</a><li><a href="/about">?</a></ul>'
            f'<form action="/find"><input name="text">'
            f'<select name="shelf"><option value="">{anything}{shelves}</select>'
            f'<select name="era"><option value="">{anything}{eras}</select>'
            f'<select name="by"><option>1<option>2<option>3<option>4</select>'
            f"<button>{search}</button></form><main>{main}</main></html>"
        )
        if self.charset != "utf-8":
            html = html.replace("ی", "ي")
        headers = {"Content-Type": f"text/html; charset={self.charset}"}
        return Reply(html.encode(self.charset, "xmlcharrefreplace"), headers=headers)

    def _matches(self, fields: dict[str, str]) -> list[int]:
        words = [] if self.box == "ignored" else _WORD.findall(fields.get("text", "").lower())
        found = set(range(len(self.texts))) if words or self.box != "required" else set()
        for word in words:
            if self.box == "prefix":
                found &= set().union(*(n for w, n in self._index.items() if w.startswith(word)))
            else:
                found &= self._index.get(word, set())
        for name, values in self._facets.items():
            if fields.get(name):
                found = {number for number in found if values[number] == int(fields[name])}
        order = fields.get("by", "1")
        key = self.texts.__getitem__ if order in "34" else int
        return sorted(found, key=key, reverse=order in "24")[: self.cap]

    def _results(self, fields: dict[str, str]) -> str:
        *_, heading, nothing, onward = _WORDING[self.language]
        page, matches = int(fields.get("page", 1)), self._matches(fields)
        shown = matches[(page - 1) * self.per_page : page * self.per_page]
        self.log.append((fields, shown))
        html = f"<h1>{heading} {escape(fields.get('text', ''))}</h1>"
        if not shown:
            return f"{html}<p>{nothing}</p>"
        html += f"<p>{len(matches)}</p><ol>{''.join(map(self._row, shown))}</ol>"
        links = [({"by": order}, "↕") for order in "1234"]
        if page * self.per_page < len(matches):
            links.append(({"page": str(page + 1)}, onward))
        for change, label in links:
            query = urlencode({**fields, **change}, encoding=self.charset, errors="replace")
            html += f'<a href="/find?{escape(query)}">{label}</a> '
        return html

    def _row(self, number: int) -> str:
        words = escape(self.texts[number]).split()[: self.snippet]
        title, rest = " ".join(words[:5]), " ".join(words[5:])
        title = f'<a href="/record/{number}">{title}</a>' if self.linked else f"{title} #{number}"
        return f"<li><h3>{title}</h3><p>{rest}</p></li>"
