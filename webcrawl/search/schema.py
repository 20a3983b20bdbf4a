"""What tantivy holds of a document. Its text stays in the item log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import tantivy

from webcrawl.reading import Item
from webcrawl.search.analysis import HALF_SPACE, fold, half_space_pairs, words
from webcrawl.search.tags import document_tags

#: The weight of each field's BM25 score.
WEIGHTS = {"title": 3.0, "anchors": 1.5, "text": 1.0}

_TITLE_BREAK = re.compile(r"\s[-–—|·»:/]+\s|:\s")
_LONGEST_NAME = 200
#: A page is a list if it has this many lines, and over two thirds of its text in short ones.
_LIST_LINES, _SHORT_LINE = 50, 100


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in WEIGHTS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    # The parts of the title, the pairs of words that a half-space joins, and the filters' terms.
    for name in "names", "seams", "tags":
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="basic")
    # The id in the catalogue, the page in the link graph, and whether it repeats another.
    for name in "item", "node", "copy":
        builder.add_integer_field(name, fast=True)
    builder.add_float_field("prose", fast=True)
    builder.add_integer_field("key", indexed=True)
    # The same for a document and its duplicates.
    builder.add_integer_field("family", indexed=True, fast=True)
    return builder.build()


SCHEMA = _schema()


def open_index(path: Path | None) -> tantivy.Index:
    """Without a path, it is in memory."""
    index = tantivy.Index(SCHEMA, path and str(path))  # type: ignore[arg-type,unused-ignore]
    index.config_reader("manual")
    return index


def is_searchable(item: Item) -> bool:
    fields = item.fields
    return not (item.gone or fields.get("noindex") is True or fields.get("soft_404") is True)


def body_of(item: Item) -> str:
    """For a mined item, that is the text of all its fields."""
    if item.kind == "item":
        rest = {k: v for k, v in item.fields.items() if k != "url" and v != item.title}
        return "\n".join(_strings(rest))
    text, extra = item.text, item.string("description", "alt")
    return f"{text}\n{extra}" if extra != item.title and extra not in text else text


def _strings(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text) if not text.startswith(("http://", "https://")):
                yield text
            case dict(fields):
                waiting += reversed(fields.values())
            case list(values):
                waiting += reversed(values)


def name_term(text: str) -> str:
    return "".join(words(text))


def _names(title: str) -> str:
    """The title and its parts: "json — JSON encoder" also gives "json" and "JSON encoder"."""
    parts = {title, *_TITLE_BREAK.split(title[: 2 * _LONGEST_NAME])}
    return " ".join(name_term(part) for part in parts if len(part) <= _LONGEST_NAME)


def _prose(item: Item) -> float:
    """How much of it is running text: from 0, for an index or a tag cloud, to 1."""
    text = item.text
    if item.kind != "page" or text.count("\n") < _LIST_LINES:
        return 1.0
    in_long_lines = sum(size for size in map(len, text.split("\n")) if size > _SHORT_LINE)
    return min(3 * in_long_lines / len(text), 1.0)


def to_document(item: Item, anchors: Sequence[str], /, **numbers: int) -> tantivy.Document:
    document = tantivy.Document()
    texts = [("title", item.title), ("text", body_of(item))]
    for name, text in texts + [("anchors", anchor) for anchor in anchors]:
        document.add_text(name, folded := fold(text))
        if HALF_SPACE in folded:
            document.add_text("seams", " ".join(half_space_pairs(folded)))
    document.add_text("names", _names(item.title))
    document.add_float("prose", _prose(item))
    document.add_text("tags", " ".join(document_tags(item)))
    for name, number in numbers.items():
        document.add_integer(name, number)
    return document
