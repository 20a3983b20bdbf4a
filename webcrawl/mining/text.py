"""The text and the attributes of a piece of HTML, in time linear in its length."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from webcrawl import persian
from webcrawl.extraction.nesting import BLOCKS, TABLE_PARTS
from webcrawl.extraction.tokens import (
    FLAGS,
    NAME_END,
    TOKEN,
    decode_entities,
    read_attributes,
)
from webcrawl.mining.context import Context

_BREAKING = BLOCKS | (TABLE_PARTS - {"td", "th"}) | {"br", "hr", "table", "option"}
_GAPS = {**dict.fromkeys(_BREAKING, "\n"), "td": " ", "th": " "}
_UNSEEN = frozenset({"noscript", "template", "svg"})
_STRUCK = frozenset({"del", "s", "strike"})
_STRUCK_BY_STYLE = re.compile(
    r"""(?:class|style)=["']?[^"'=]{0,300}?(?<![a-z])(?<!has-)(?:line-through|strike"""
    r"|price[-_]*(?:old|was|before)|(?:old|was|before|compare[-_]at)[-_]*price|screen-reader-text)",
    FLAGS,
)
_EMPTY = frozenset({"img", "input", "meta", "link", "br", "hr"})
_SOLE_RAW_TEXT = re.compile(
    rf"<(title|textarea|script|style){NAME_END}[^>]*+>(.*?)(?:</\1[^<>]*+>)?\Z", FLAGS | re.DOTALL
)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")
_CENTS = re.compile(
    r"(?<=\d)[.,]?(?:</\w++>)?<(?:sup|span(?=[^<>]{0,200}(?:cents|fraction|decimal)))\b[^<>]*+>"
    r"[.,]?(\d\d)</(?:sup|span)>",
    re.IGNORECASE,
)


def html_text(html: str, *, for_price: bool = False) -> str:
    """What a reader sees, with a line for each block. `for_price` drops what is struck out."""
    if raw := _SOLE_RAW_TEXT.match(html):
        return raw[2] if raw[1].lower() in ("script", "style") else decode_entities(raw[2])
    if for_price:
        html = _CENTS.sub(r"٫\1", html)  # a mark that can only be decimal
    pieces, position = [], 0
    hidden, depth, opened = "", 0, {"p", "br"}
    for token in TOKEN.finditer(html):
        if not hidden:
            pieces.append(html[position : token.start()].replace("\n", " "))
        position, tag = token.end(), (token[1] or "").lower()
        name = tag.removeprefix("/")
        if hidden:
            depth += (name == hidden) * (1 if name == tag else -1)
            hidden = hidden if depth else ""
        elif name == tag and _hides(name, token, for_price):
            hidden, depth = name, 1
        elif name in _GAPS and (name == tag or name in opened):  # a stray end tag ends nothing
            opened.add(name)
            pieces.append(_GAPS[name])
    if not hidden:
        pieces.append(html[position:].replace("\n", " "))
    if for_price:  # the digits of neighbouring elements are not one number
        pieces = [piece for piece in pieces if piece]
        for number, (left, right) in enumerate(pairwise(pieces)):
            if left[-1].isdigit() and right[0].isdigit():
                pieces[number] += " "
    return decode_entities("".join(pieces))


def _hides(name: str, token: re.Match[str], for_price: bool) -> bool:
    if token.start() == 0 or token[0].endswith("/>"):  # the selected element is kept
        return False
    return name in _UNSEEN or (
        for_price
        and name not in _EMPTY
        and (name in _STRUCK or bool(_STRUCK_BY_STYLE.search(token[0])))
    )


def clean(text: str, context: Context, *, lines: bool = False) -> str:
    """Single spaces, no invisible marks, and Persian letters in Persian text."""
    if not text.isprintable():
        text = persian.strip_invisible(_CONTROLS.sub("", text))
    if not text.isascii() and not persian.is_arabic(text, context.language):
        text = persian.normalize(text)
    if lines:
        return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
    return " ".join(text.split())


def links_in(html: str) -> list[str]:
    """The address of the element itself, or else those of the links inside it."""
    tags = start_tags(html)
    own = next(tags, ("", {}))[1]
    if address := own.get("href") or own.get("src") or own.get("content"):
        return [address]
    return [found["href"] for name, found in tags if name in ("a", "area") and "href" in found]


def start_tags(html: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the attributes of each start tag, in order."""
    for token in TOKEN.finditer(html):
        if token[1] and token[1][0] != "/":
            yield token[1].lower(), read_attributes(html[token.end(1) : token.end()])
