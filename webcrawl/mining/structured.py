"""What a page says to programs: JSON-LD and microdata as one kind of node, and meta tags."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from frostwork import Page

from webcrawl.errors import guarded
from webcrawl.extraction.tokens import decode_entities
from webcrawl.mining.context import Complain, Data, Markup, PageTooCostlyError

#: Each property has a list of values, which are nodes, strings or elements.
Node = dict[str, list[Any]]

_SCHEMA = (
    Page()
    .field_all("scripts", 'script[type*="ld+json" i]::text')
    .many("meta", "meta[content]", {k: f"::attr({k})" for k in ("name", "property", "content")})
)
_DEEPEST = 40
#: Nodes can refer to each other, so that even a short path reaches a huge number of values.
_MOST_STEPS = 300_000
_CHARACTERS_PER_STEP = 30
# A quote ends a string only where JSON could go on: templates often leave inner ones unescaped.
_JSON_CONTINUES = r'\s*+(?:[:\]}]|/[/*]|,\s*+(?:["{\[\]},/]|\Z)|\Z)|\s++"'
_JSON_FAULTS = re.compile(
    rf'"((?:[^"\\]++|\\.|"(?!{_JSON_CONTINUES}))*+)"?'
    r"|//[^\n]*+|/\*.*?(?:\*/|\Z)|<!--|-->|<!\[CDATA\[|\]\]>|,(?=\s*+[]},])",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\(')|["\\]""")
_NEXT_VALUE = re.compile(r"[\[{]")
_PREFIX = re.compile(r"^(?:https?://(?:www\.)?(?:schema|data-vocabulary)\.org/|schema:)")
_KINDS = {
    "article": re.compile(r".*(?:article|posting)|report").fullmatch,
    "product": re.compile(
        r"product(?:group|model)?|individualproduct|someproducts|vehicle|car"
    ).fullmatch,
}
_VALUE_ATTRIBUTES = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "source", "track", "video"), "src"),
    **dict.fromkeys(("data", "meter"), "value"),
    "object": "data",
    "time": "datetime",
}


def _decimal(number: str) -> str:
    return format(Decimal(number), "f") if re.search(r"[eE][+-]?\d\d?$", number) else number


_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=_decimal)


class StructuredData:
    def __init__(self, html: str, tree: Callable[[], Any], complain: Complain) -> None:
        found = guarded(_SCHEMA.extract, html).to_dict()
        self._html, self._tree, self._steps = html, tree, 0
        self._meta: dict[str, list[Data]] = {}
        for tag in found["meta"]:
            for name in {tag["property"], tag["name"]} - {None}:
                self._meta.setdefault(name.strip().lower(), []).append(Data(tag["content"]))
        self._by_id: dict[str, Node] = {}
        self.json_ld: list[Node] = []
        for script in found["scripts"]:
            try:
                for value in _read_json(script):
                    self.json_ld += (n for n in self._from_json(value, 0) if type(n) is dict)
            except (ValueError, RecursionError):
                complain(script.strip(), "not JSON")

    def meta(self, name: str) -> list[Data]:
        """The content of the meta tags with this name or property, such as "og:title"."""
        return self._meta.get(name.lower(), [])

    @cached_property
    def microdata(self) -> list[Node]:
        if not re.search("itemscope|itemScope|ITEMSCOPE", self._html):
            return []
        return _read_microdata(self._tree())

    def select(self, path: str) -> Iterator[str]:
        """The values at a path such as "Product.offers.price": JSON-LD's, then microdata's."""
        kind, _, rest = path.partition(".")
        for nodes in self.syntaxes():
            for node in self.of_kind(kind, nodes):
                yield from self.values(node, rest)

    def syntaxes(self) -> Iterator[list[Node]]:
        """Microdata needs a tree, so it is read only if JSON-LD was not enough."""
        yield self.json_ld
        yield self.microdata

    def of_kind(self, kind: str, nodes: list[Node]) -> list[Node]:
        """The nodes of this type that are nearest the top: not a product's related products."""
        seen: set[int] = set()
        while nodes:
            if found := [node for node in nodes if is_a(node, kind)]:
                return found
            seen.update(map(id, nodes))
            inner = {id(v): v for node in nodes for vs in node.values() for v in vs}
            nodes = [v for key, v in inner.items() if type(v) is dict and key not in seen]
        return []

    def nodes(self, node: Node, path: str) -> list[Node]:
        return [value for value in self._follow(node, path) if type(value) is dict]

    def values(self, node: Node, path: str) -> Iterator[str]:
        """A node at the end of the path stands for its name, or for an image its address."""
        for value in self._follow(node, path):
            if type(value) is dict:
                is_link = path.endswith(("image", "logo", "url")) or is_a(value, "ImageObject")
                keys = ("@value", "contentUrl", "url") if is_link else ("@value", "name")
                value = next((value[key][0] for key in keys if value.get(key)), None)
            if value is not None and type(value) is not dict:
                text = value if isinstance(value, str) else markup_of(value)
                self._spend(len(text) // _CHARACTERS_PER_STEP)
                yield text

    def _follow(self, node: Node, path: str) -> list[Any]:
        found: list[Any] = [node]
        for name in path.split("."):
            parents, found = found, []
            for parent in parents:
                if type(parent) is dict:
                    self._spend(1 + len(members := parent.get(name, ())))
                    found += map(self._resolve, members)
        return found

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise PageTooCostlyError("structured data too tangled")

    def _resolve(self, value: Any) -> Any:
        if type(value) is dict and (identity := value.get("@id")) and type(identity[0]) is Data:
            known = self._by_id.get(identity[0], value)
            return known if len(value) <= 2 and len(known) > len(value) else value
        return value

    def _from_json(self, value: Any, depth: int) -> Iterator[Any]:
        if depth > _DEEPEST or value is None:
            return
        if isinstance(value, list):
            for member in value:
                yield from self._from_json(member, depth + 1)
        elif not isinstance(value, dict):
            yield Data(value)
        else:
            node = {
                _PREFIX.sub("", key): list(self._from_json(member, depth + 1))
                for key, member in value.items()
                if key != "@context"
            }
            members = node.pop("@graph", None) or node.pop("@list", None) or ()
            identity = value.get("@id")
            if isinstance(identity, str) and len(node) > len(self._by_id.get(identity, ())):
                self._by_id[identity] = node
            if node:
                yield node
            yield from members


def is_a(node: Node, kind: str) -> bool:
    """Article and Product include their subtypes."""
    kind = kind.lower()
    names = (_PREFIX.sub("", name).lower() for name in node.get("@type", ()) if type(name) is Data)
    in_family = _KINDS.get(kind)
    return any(name == kind or (in_family and in_family(name)) for name in names)


def markup_of(element: Any) -> Markup:
    from lxml import etree

    return Markup(etree.tostring(element, method="html", encoding="unicode", with_tail=False))


def _read_json(script: str) -> list[Any]:
    """Forgives what templates leave behind: comments, spare commas, several values in a row."""
    try:
        return [_DECODER.decode(script)]
    except ValueError:
        pass
    if '"' not in script:
        script = decode_entities(script)
    script = _JSON_FAULTS.sub(_repair, script)
    values, position = [], 0
    while start := _NEXT_VALUE.search(script, position):
        value, position = _DECODER.raw_decode(script, start.start())
        values.append(value)
    return values


def _repair(fault: re.Match[str]) -> str:
    if fault[1] is None:
        return ""
    return '"' + _ESCAPE.sub(lambda found: found[1] or found[2] or "\\" + found[0], fault[1]) + '"'


def _read_microdata(root: Any) -> list[Node]:
    items: list[Node] = []
    # The item that each element's children belong to. The walk is in document order.
    owners: dict[Any, Node | None] = {}
    referrers: dict[str, Node] = {}
    for element in root.iterfind(".//*[@itemref]"):
        node: Node = {}
        owners[element] = node
        referrers.update(dict.fromkeys(element.get("itemref").split(), node))
    for element in root.iter("*"):
        owner = owners.get(element.getparent())
        if owner is None and referrers:
            owner = referrers.get(element.get("id"))
        names = element.get("itemprop", "").split()
        if element.get("itemscope") is None:
            value, owners[element] = _property_value(element) if names else None, owner
        else:
            value = owners[element] = owners.get(element, {})
            assert value is not None
            value["@type"] = [Data(name) for name in element.get("itemtype", "").split()]
            if owner is None or not names:
                items.append(value)
        if owner is not None and owner is not value:
            for name in dict.fromkeys(names):
                owner.setdefault(_PREFIX.sub("", name), []).append(value)
    return items


def _property_value(element: Any) -> Any:
    """An element is kept as it is, as most are never read and some are large."""
    stated = element.get("content")
    if stated is None and element.tag == "a" and "name" in element.get("itemprop").split():
        return element  # by the standard it is the link's address, which no author means
    if stated is None and (attribute := _VALUE_ATTRIBUTES.get(element.tag)):
        stated = element.get(attribute)
    return element if stated is None else Data(stated)
