"""The records on a page of search results, told apart from the site's furniture around them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from lxml import etree
from xxhash import xxh32_intdigest

from webcrawl.extraction.page import MAX_LINK_CHARS
from webcrawl.persian import ascii_digits

_MOST_CHARS, _MOST_PIECES, _MOST_ROWS, _LONGEST_ROW = 2_000_000, 400, 2000, 2000
_SURE_ROWS = 4
_NEVER_RECORDS = ("head", "script", "style", "select", "button", "label", "nav", "footer", "aside")
_PARTS_OF_A_ROW = {"td", "th", "b", "i", "em", "strong", "mark", "br"}
_NUMBER = re.compile(r"\d+")
_RANK = re.compile(r"\d+[.)]? ")
_FORWARD_SIGNS = ("›", "»", ">", ">>", "→")
_PAGING = re.compile(r"p|pg|pn|page\w*|start|offset|from|skip|sort\w*|order\w*|dir|view")
_PAGE_IN_PATH = re.compile(r"/(?:page|p)[/-]?\d+/?$")

Element = Any


class Row(NamedTuple):
    text: str
    #: Those that no other row has.
    links: list[str]
    #: The same for a record, whichever query it answers.
    identity: str


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    #: The tags that hold the rows, if there were enough to be sure of it.
    layout: str = ""
    next_page: str | None = None
    #: Links to the same search again: its other pages, orders and filters.
    variations: set[str] = field(default_factory=set)


@dataclass
class Search:
    """What is known of the search that a page answers."""

    url: str
    page: int
    #: The names of the form's inputs, and the words that were typed.
    names: Collection[str]
    typed: Collection[str]
    furniture: Collection[int]
    says_next: Callable[[str], bool]
    #: That of earlier results, by which a list of only one or two is recognised.
    layout: str = ""


def _parse(html: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(html[:_MOST_CHARS].encode(errors="replace") + b" ", parser)
    return etree.Element("html") if root is None else root


def _mark(piece: str) -> int:
    return xxh32_intdigest(piece.strip().encode())


def furniture_of(html: str) -> list[int]:
    """Marks for the pieces of text on the page that shows a form. Its results will repeat them."""
    root = _parse(html)
    etree.strip_elements(root, *_NEVER_RECORDS, with_tail=False)
    pieces = dict.fromkeys(map(_mark, filter(str.strip, root.itertext())))
    return list(islice(pieces, _MOST_PIECES))


def read_results(html: str, resolve: Callable[[str], str | None], search: Search) -> Results:
    return _Reader(_parse(html), resolve, search).read()


def _text(elements: list[Element]) -> str:
    pieces = [piece for e in elements for piece in (*e.itertext(), e.tail or "")]
    return " ".join(" ".join(pieces)[:_LONGEST_ROW].split())


def _layout(member: Element) -> str:
    holders = islice(member.iterancestors(), 2)
    return " ".join([member.tag, *(f"{e.tag}.{e.get('class', '')[:80]}" for e in holders)])


def _label(anchor: Element) -> str:
    return "".join(islice(anchor.itertext(), 8)).strip()[:100]


def _parameters(url: str) -> set[str]:
    return {unquote_plus(pair.partition("=")[0]) for pair in url.partition("?")[2].split("&")}


def _addresses(
    root: Element, resolve: Callable[[str], str | None]
) -> Iterator[tuple[Element, str]]:
    room = MAX_LINK_CHARS
    for anchor in root.iter("a", "link"):
        if (href := anchor.get("href")) and (url := resolve(href)):
            if (room := room - len(url)) < 0:
                return
            yield anchor, url


class _Reader:
    def __init__(self, root: Element, resolve: Callable[[str], str | None], search: Search) -> None:
        self._root, self._search = root, search
        self._furniture = set(search.furniture)
        self._path = search.url.partition("?")[0]
        self._urls = dict(_addresses(root, resolve))
        self._again = {a for a, url in self._urls.items() if self._is_variation(a, url)}

    def read(self) -> Results:
        next_page = self._next_page()
        again = {self._urls[a] for a in self._again}
        etree.strip_elements(self._root, *_NEVER_RECORDS, with_tail=False)
        members = self._best_list()
        layout = _layout(members[0]) if members else ""
        rows = self._rows(members)
        # Two or three blocks without a link each are a heading and a notice, more often than not.
        sure = len(rows) >= _SURE_ROWS or layout == self._search.layout
        if not (rows and (sure or all(row.links for row in rows))):
            rows, layout = self._lone_row(), ""
        again -= {link for row in rows for link in row.links}
        return Results(rows, layout * sure, next_page, again)

    def _is_variation(self, anchor: Element, url: str) -> bool:
        path, names = url.partition("?")[0], _parameters(url)
        if names.isdisjoint(self._search.names):
            return False
        others = names - _parameters(self._search.url) - set(self._search.names)
        if path == self._path and all(map(_PAGING.fullmatch, others)):
            return True
        # The path or an unknown parameter may hold the page's number, or else name a record.
        label = _label(anchor)
        numbered = label.isdigit() and bool(_PAGE_IN_PATH.search(path))
        return numbered or self._points_on(anchor, label)

    def _points_on(self, anchor: Element, label: str) -> bool:
        return (
            "next" in anchor.get("rel", "").lower().split()
            or label in _FORWARD_SIGNS
            or self._search.says_next(label or anchor.get("aria-label", ""))
        )

    def _next_page(self) -> str | None:
        """The link with the next number, or else the first that points on."""
        search, pointing = self._search, None
        for anchor, url in self._urls.items():
            if url != search.url and (anchor in self._again or url.startswith(self._path + "?")):
                label = _label(anchor)
                if ascii_digits(label) == str(search.page + 1):
                    return url
                if pointing is None and self._points_on(anchor, label):
                    pointing = url
        return pointing

    def _weight(self, piece: str | None) -> int:
        if not piece or piece.isspace() or _mark(piece) in self._furniture:
            return 0
        return len(piece)

    def _best_list(self) -> list[Element]:
        """The like siblings with the most text of their own, not counting the largest."""
        weights: dict[Element, int] = {}
        best, best_score = [], (False, 0)
        for element in reversed(list(self._root.iter())):
            groups: dict[str, list[Element]] = {}
            total = self._weight(element.text)
            for child in element:
                total += weights[child] + self._weight(child.tail)
                if child.tag not in _PARTS_OF_A_ROW:
                    groups.setdefault(child.tag, []).append(child)
            weights[element] = 0 if element in self._again else total
            for group in groups.values():
                sizes = [weights[member] for member in group]
                known = any(sizes) and _layout(group[0]) == self._search.layout
                if (score := (known, sum(sizes) - max(sizes) * (not known))) > best_score:
                    best, best_score = group, score
        return best

    def _spans(self, members: list[Element]) -> Iterator[list[Element]]:
        """Each member with the siblings that belong to it, as a <dd> does to its <dt>."""
        if not members:
            return
        siblings, starts = list(members[0].getparent()), set(members)
        places = [place for place, sibling in enumerate(siblings) if sibling in starts]
        length = places[1] - places[0] if len(places) > 1 else len(siblings)
        lead = min(length - 1, places[0]) if members[0].tag in ("dd", "p") else 0
        for place in places[:_MOST_ROWS]:
            yield siblings[place - lead : place - lead + length]

    def _links(self, elements: list[Element]) -> list[str]:
        anchors = (a for element in elements for a in element.iter("a"))
        urls = (self._urls.get(a) for a in anchors if a not in self._again)
        return list(dict.fromkeys(filter(None, urls)))

    def _rows(self, members: list[Element]) -> list[Row]:
        found = [(_text(span), self._links(span)) for span in self._spans(members)]
        uses = Counter(link for _, links in found for link in links)
        return [
            self._row(text, [link for link in links if uses[link] == 1], links)
            for text, links in found
            if text
        ]

    def _lone_row(self) -> list[Row]:
        """One record, or a notice that there is none: all that is not furniture."""
        text = " ".join(filter(self._weight, self._root.itertext()))[:_LONGEST_ROW]
        anchors = [a for a in self._root.iter("a") if any(map(self._weight, a.itertext()))]
        links = self._links(anchors)
        row = self._row(" ".join(text.split()), links, links)
        if links:
            return [row]
        return [] if self._search.layout else [row._replace(identity=self._without_echo(row.text))]

    def _without_echo(self, text: str) -> str:
        for word in self._search.typed:
            text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "", text, flags=re.IGNORECASE)
        return _NUMBER.sub("", text)

    def _row(self, text: str, own: list[str], links: list[str]) -> Row:
        # The first link is the record's, unless another row has it too.
        if own and own[0] == links[0]:
            return Row(text, own, self._bare(own[0]))
        rank = _RANK.match(text)
        return Row(text, own, text[rank.end() :] if rank else text)

    def _bare(self, url: str) -> str:
        """Without the parameters that only pass the search on."""
        path, _, query = url.partition("?")
        names, typed = self._search.names, {word.lower() for word in self._search.typed}
        pairs = (map(unquote_plus, pair.partition("=")) for pair in query.split("&"))
        kept = [f"{n}={value}" for n, _, value in pairs if n not in names and value not in typed]
        return f"{path}?{'&'.join(kept)}"
