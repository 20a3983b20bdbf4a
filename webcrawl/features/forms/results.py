"""The records on a page of search results, told apart from the site's boilerplate around them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from lxml import etree
from xxhash import xxh32_intdigest

from webcrawl.extraction.page import MAX_LINK_CHARS
from webcrawl.persian import ascii_digits

_MOST_CHARS, _MOST_PIECES, _MOST_ROWS, _LONGEST_ROW = 2_000_000, 400, 2000, 2000
_ROWS_TO_BE_SURE = 4
_NEVER_RECORDS = ("head", "script", "style", "select", "button", "label", "nav", "footer", "aside")
_PARTS_OF_A_ROW = {"td", "th", "b", "i", "em", "strong", "mark", "br"}
_NUMBER = re.compile(r"\d+")
_RANK = re.compile(r"\d+[.)]? ")
_NEXT_ARROWS = ("›", "»", ">", ">>", "→")
_PAGING = re.compile(r"p|pg|pn|page\w*|start|offset|from|skip|sort\w*|order\w*|dir|view")
_PAGE_IN_PATH = re.compile(r"/(?:page|p)[/-]?\d+/?$")

Element = Any
#: Makes a link absolute.
Resolve = Callable[[str], str | None]


class Row(NamedTuple):
    text: str
    #: Its links that no other row has.
    links: list[str]
    #: The same for a record, whichever query it answers.
    identity: str


class Results(NamedTuple):
    rows: list[Row]
    #: The tags that hold the rows, if there were enough to be sure of it.
    layout: str
    next_page: str | None
    #: Links to the same search again: its other pages, orders and filters.
    variations: set[str]


class Search(NamedTuple):
    """What is known of the search that a page answers."""

    url: str
    page: int
    #: The names of the form's inputs, and the words that were typed.
    names: Collection[str]
    typed: Collection[str]
    #: As `boilerplate_of` gives it.
    boilerplate: Collection[int]
    is_next_label: Callable[[str], bool]
    #: The layout of earlier results, by which a list of only one or two is recognised.
    layout: str = ""


def _parse(html: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(html[:_MOST_CHARS].encode(errors="replace") + b" ", parser)
    return etree.Element("html") if root is None else root


def _text_hash(piece: str) -> int:
    return xxh32_intdigest(piece.strip().encode())


def boilerplate_of(html: str) -> list[int]:
    """Hashes of the pieces of text on a form's page. Result pages repeat them as boilerplate."""
    root = _parse(html)
    etree.strip_elements(root, *_NEVER_RECORDS, with_tail=False)
    pieces = dict.fromkeys(map(_text_hash, filter(str.strip, root.itertext())))
    return list(islice(pieces, _MOST_PIECES))


def read_results(html: str, resolve: Resolve, search: Search) -> Results:
    return _Reader(_parse(html), resolve, search).read()


def _text(elements: list[Element]) -> str:
    pieces = [piece for e in elements for piece in (*e.itertext(), e.tail or "")]
    return " ".join(" ".join(pieces)[:_LONGEST_ROW].split())


def _layout(member: Element) -> str:
    ancestors = islice(member.iterancestors(), 2)
    return " ".join([member.tag, *(f"{e.tag}.{e.get('class', '')[:80]}" for e in ancestors)])


def _label(anchor: Element) -> str:
    return "".join(islice(anchor.itertext(), 8)).strip()[:100]


def _parameter_names(url: str) -> set[str]:
    return {unquote_plus(pair.partition("=")[0]) for pair in url.partition("?")[2].split("&")}


def _resolved_links(root: Element, resolve: Resolve) -> Iterator[tuple[Element, str]]:
    room = MAX_LINK_CHARS
    for anchor in root.iter("a", "link"):
        if (href := anchor.get("href")) and (url := resolve(href)):
            if (room := room - len(url)) < 0:
                return
            yield anchor, url


class _Reader:
    def __init__(self, root: Element, resolve: Resolve, search: Search) -> None:
        self._root, self._search = root, search
        self._boilerplate = set(search.boilerplate)
        self._path = search.url.partition("?")[0]
        self._urls = dict(_resolved_links(root, resolve))
        self._variations = {a for a, url in self._urls.items() if self._is_variation(a, url)}

    def read(self) -> Results:
        next_page = self._next_page()
        variations = {self._urls[a] for a in self._variations}
        etree.strip_elements(self._root, *_NEVER_RECORDS, with_tail=False)
        members = self._best_list()
        layout = _layout(members[0]) if members else ""
        rows = self._rows(members)
        # Two or three blocks without a link each are a heading and a notice, more often than not.
        sure = len(rows) >= _ROWS_TO_BE_SURE or layout == self._search.layout
        if not (rows and (sure or all(row.links for row in rows))):
            rows, layout = self._single_row(), ""
        variations -= {link for row in rows for link in row.links}
        return Results(rows, layout * sure, next_page, variations)

    def _is_variation(self, anchor: Element, url: str) -> bool:
        path, names = url.partition("?")[0], _parameter_names(url)
        if names.isdisjoint(self._search.names):
            return False
        others = names - _parameter_names(self._search.url) - set(self._search.names)
        if path == self._path and all(map(_PAGING.fullmatch, others)):
            return True
        # The path or an unknown parameter may hold the page's number, or else name a record.
        label = _label(anchor)
        numbered = label.isdigit() and bool(_PAGE_IN_PATH.search(path))
        return numbered or self._is_next_link(anchor, label)

    def _is_next_link(self, anchor: Element, label: str) -> bool:
        return (
            "next" in anchor.get("rel", "").lower().split()
            or label in _NEXT_ARROWS
            or self._search.is_next_label(label or anchor.get("aria-label", ""))
        )

    def _next_page(self) -> str | None:
        """The link with the next number, or else the first that is marked "next"."""
        search, next_link = self._search, None
        for anchor, url in self._urls.items():
            if url != search.url and (
                anchor in self._variations or url.startswith(self._path + "?")
            ):
                label = _label(anchor)
                if ascii_digits(label) == str(search.page + 1):
                    return url
                if next_link is None and self._is_next_link(anchor, label):
                    next_link = url
        return next_link

    def _own_length(self, piece: str | None) -> int:
        if not piece or piece.isspace() or _text_hash(piece) in self._boilerplate:
            return 0
        return len(piece)

    def _best_list(self) -> list[Element]:
        """The siblings of one tag with the most text, not counting boilerplate or the largest."""
        lengths: dict[Element, int] = {}
        best, best_score = [], (False, 0)
        for element in reversed(list(self._root.iter())):
            groups: dict[str, list[Element]] = {}
            total = self._own_length(element.text)
            for child in element:
                total += lengths[child] + self._own_length(child.tail)
                if child.tag not in _PARTS_OF_A_ROW:
                    groups.setdefault(child.tag, []).append(child)
            lengths[element] = 0 if element in self._variations else total
            for group in groups.values():
                sizes = [lengths[member] for member in group]
                known = any(sizes) and _layout(group[0]) == self._search.layout
                if (score := (known, sum(sizes) - max(sizes) * (not known))) > best_score:
                    best, best_score = group, score
        return best

    def _row_elements(self, members: list[Element]) -> Iterator[list[Element]]:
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
        urls = (self._urls.get(a) for a in anchors if a not in self._variations)
        return list(dict.fromkeys(filter(None, urls)))

    def _rows(self, members: list[Element]) -> list[Row]:
        found = [(_text(span), self._links(span)) for span in self._row_elements(members)]
        uses = Counter(link for _, links in found for link in links)
        return [
            self._row(text, [link for link in links if uses[link] == 1], links)
            for text, links in found
            if text
        ]

    def _single_row(self) -> list[Row]:
        """One record, or a notice that there is none: all that is not boilerplate."""
        text = " ".join(filter(self._own_length, self._root.itertext()))[:_LONGEST_ROW]
        anchors = [a for a in self._root.iter("a") if any(map(self._own_length, a.itertext()))]
        links = self._links(anchors)
        row = self._row(" ".join(text.split()), links, links)
        if links:
            return [row]
        return [] if self._search.layout else [row._replace(identity=self._without_query(row.text))]

    def _without_query(self, text: str) -> str:
        for word in self._search.typed:
            text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "", text, flags=re.IGNORECASE)
        return _NUMBER.sub("", text)

    def _row(self, text: str, own: list[str], links: list[str]) -> Row:
        # The first link is the record's, unless another row has it too.
        if own and own[0] == links[0]:
            return Row(text, own, self._record_url(own[0]))
        rank = _RANK.match(text)
        return Row(text, own, text[rank.end() :] if rank else text)

    def _record_url(self, url: str) -> str:
        """Without the parameters that only repeat the search."""
        path, _, query = url.partition("?")
        names, typed = self._search.names, {word.lower() for word in self._search.typed}
        pairs = (map(unquote_plus, pair.partition("=")) for pair in query.split("&"))
        kept = [f"{n}={value}" for n, _, value in pairs if n not in names and value not in typed]
        return f"{path}?{'&'.join(kept)}"
