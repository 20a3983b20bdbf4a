"""Feed formats. Each turns log lines into records, reads a file's records, and writes a file."""

from __future__ import annotations

import codecs
import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, ClassVar, Generic, TextIO, TypeVar
from xml.etree import ElementTree

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_intdigest

from webcrawl.storage.spreadsheet import Table, cell, cells

Record = TypeVar("Record")
Row = list[tuple[str, str]]

_READ_SIZE = 1 << 20
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_XML_NAME = re.compile(r"[^\w.-]|[\xaa-\xbe]|^(?=[\d.-]|$)")


def _escape_for_json(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("webcrawl-json", _escape_for_json)


class Layout(msgspec.Struct, frozen=True):
    """The options that decide a feed's bytes."""

    #: (field, name in the feed) pairs; none means every field.
    fields: list[tuple[str, str]]
    encoding: str
    #: Whether CSV in UTF-8 starts with a byte order mark.
    mark_utf8: bool
    indent: int | None
    #: Scrapy's `item_export_kwargs`.
    extra: dict[str, Any]


class Format(ABC, Generic[Record]):
    #: The `item_export_kwargs` that it honours.
    extra_options: ClassVar[frozenset[str]]
    #: What becomes of a character that the encoding lacks.
    errors: ClassVar[str]

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.encoding = layout.encoding
        self._extra = dict(layout.extra)
        self._keeps_empty = self._extra.pop("export_empty_fields", False)

    @abstractmethod
    def render(self, line: bytes) -> Record:
        """The record for a line of the item log."""

    @abstractmethod
    def read(self, file: TextIO) -> Iterator[Record]:
        """Raises ValueError if the file is not of this format."""

    @abstractmethod
    def key(self, record: Record) -> str:
        """Equal for records of one item, however they are spaced or escaped."""

    @abstractmethod
    def write(self, file: TextIO, records: Iterable[Record], scratch: Path) -> None: ...

    def fingerprint(self, record: Record) -> int:
        return xxh3_128_intdigest(self.key(record).encode())

    def identity(self, record: Record) -> str:
        """By its URL if it has one: an item that is made again may differ in time or position."""
        name, url = dict(self.layout.fields).get("url", "url"), None
        if isinstance(record, ElementTree.Element):
            url = next((part.text for part in record if part.tag == name), None)
        else:
            with suppress(ValueError, TypeError, RecursionError):
                fields: Any = json.loads(record) if isinstance(record, str) else record
                url = dict(fields).get(name)
        return xxh3_64_hexdigest((ascii(url) if url else self.key(record)).encode())

    def _item(self, line: bytes) -> dict[str, Any]:
        item: dict[str, Any] = msgspec.json.decode(line)
        if not (fields := self.layout.fields):
            return item
        return {name: item.get(key) for key, name in fields if key in item or self._keeps_empty}


class _JsonFormat(Format[str]):
    extra_options = frozenset({"export_empty_fields", "ensure_ascii", "sort_keys", "separators"})
    errors = "webcrawl-json"

    def _dump(self, line: bytes, indent: int | None) -> str:
        if not (self.layout.fields or self._extra or indent):
            return line[:-1].decode()
        options = {"ensure_ascii": False, "indent": indent, **self._extra}
        return json.dumps(self._item(line), **options)

    def key(self, record: str) -> str:
        try:
            return json.dumps(json.loads(record), sort_keys=True)
        except (ValueError, RecursionError):
            return record


class JsonLines(_JsonFormat):
    def render(self, line: bytes) -> str:
        return self._dump(line, None) + "\n"

    def render_block(self, block: bytes) -> bytes:
        """Whole lines of the item log, as the feed's bytes."""
        if self.encoding == "utf-8" and not (self.layout.fields or self._extra):
            return block
        text = "".join(map(self.render, block.splitlines(keepends=True)))
        return text.encode(self.encoding, self.errors)

    def read(self, file: TextIO) -> Iterator[str]:
        return (line if line.endswith(("\n", "\r")) else line + "\n" for line in file)

    def write(self, file: TextIO, records: Iterable[str], scratch: Path) -> None:
        file.writelines(records)


class Json(_JsonFormat):
    def render(self, line: bytes) -> str:
        return self._dump(line, max(self.layout.indent or 0, 0) or None)

    def read(self, file: TextIO) -> Iterator[str]:
        """The values of an array, or of several in a row, as Scrapy's own `-o` leaves them."""
        decoder, text, at, is_inside = json.JSONDecoder(), "", 0, False
        while True:
            at = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
            if text.startswith("]" if is_inside else "[", at):
                at, is_inside = at + 1, not is_inside
                continue
            if at < len(text) and not is_inside:
                raise ValueError("it is not a JSON array")
            try:
                end = decoder.raw_decode(text, at)[1]
            except ValueError:
                end = len(text)
            # A value is whole only when something that cannot continue it follows.
            if end < len(text) and text[end] in ",] \t\r\n":
                yield text[at:end]
                at = end
            elif more := file.read(max(_READ_SIZE, len(text) - at)):
                text, at = text[at:] + more, 0
            elif is_inside:
                raise ValueError("its JSON is broken or cut short")
            else:
                return

    def write(self, file: TextIO, records: Iterable[str], scratch: Path) -> None:
        newline = "" if self.layout.indent is None else "\n"
        file.write("[")
        for number, record in enumerate(records):
            file.write(f"{',' if number else ''}{newline}{record}")
        file.write(f"{newline}]")


class Xml(Format[ElementTree.Element]):
    extra_options = frozenset({"export_empty_fields", "item_element", "root_element"})
    errors = "xmlcharrefreplace"

    def render(self, line: bytes) -> ElementTree.Element:
        return self._element(self._extra.get("item_element", "item"), self._item(line))

    def read(self, file: TextIO) -> Iterator[ElementTree.Element]:
        open_elements: list[ElementTree.Element] = []
        try:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                if event == "start":
                    if not open_elements and element.tag != self._root:
                        raise ValueError(f"its root element is not <{self._root}>")
                    open_elements.append(element)
                    continue
                open_elements.pop()
                if len(open_elements) == 1:
                    open_elements[0].remove(element)
                    yield element
        except ElementTree.ParseError as error:
            raise ValueError(f"its XML is broken: {error}") from error

    def key(self, record: ElementTree.Element) -> str:
        return repr([(part.tag, (part.text or "").split()) for part in record.iter()])

    def write(self, file: TextIO, records: Iterable[ElementTree.Element], scratch: Path) -> None:
        newline = "" if self.layout.indent is None else "\n"
        space = " " * (self.layout.indent or 0)
        encoding = self.encoding.removesuffix("-sig")
        file.write(f'<?xml version="1.0" encoding="{encoding}"?>\n<{self._root}>{newline}')
        for record in records:
            record.tail = None
            if space:
                ElementTree.indent(record, space, level=1)
            text = ElementTree.tostring(record, "unicode", short_empty_elements=False)
            file.write(space + text + newline)
        file.write(f"</{self._root}>")

    @property
    def _root(self) -> str:
        return str(self._extra.get("root_element", "items"))

    def _element(self, name: str, value: Any) -> ElementTree.Element:
        element = ElementTree.Element(_NOT_XML_NAME.sub("_", name))
        if isinstance(value, dict):
            element.extend([self._element(*field) for field in value.items()])
        elif isinstance(value, list):
            element.extend([self._element("value", part) for part in value])
        elif value is not None:
            element.text = _NOT_XML.sub("\ufffd", str(value))
        return element


class Csv(Format[Row]):
    extra_options = frozenset(
        {"export_empty_fields", "include_headers_line", "delimiter", "lineterminator", "quotechar"}
    )
    errors = "backslashreplace"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        if self.encoding == "utf-8" and layout.mark_utf8:
            self.encoding = "utf-8-sig"
        self._has_header = self._extra.pop("include_headers_line", True)
        self._fields = [cell(name) for _, name in layout.fields]
        self._columns_found: list[str] = []

    def render(self, line: bytes) -> Row:
        return cells(self._item(line))

    def read(self, file: TextIO) -> Iterator[Row]:
        csv.field_size_limit(2**31 - 1)
        first = next((line for line in file if line.strip()), "")
        # A spreadsheet may have saved the file with another separator. New rows keep to it.
        if first and "delimiter" not in self.layout.extra:
            self._extra["delimiter"] = max(",;\t", key=first.count)
        try:
            rows = filter(None, csv.reader(chain([first], file), strict=True, **self._extra))
            self._columns_found = header = next(rows, []) if self._has_header else self._fields
            for row in rows:
                if row != header:
                    yield list(zip_longest(header, row, fillvalue=""))
        except csv.Error as error:
            raise ValueError(f"its CSV is broken: {error}") from error

    def key(self, record: Row) -> str:
        return repr(sorted(pair for pair in record if pair[1]))

    def write(self, file: TextIO, records: Iterable[Row], scratch: Path) -> None:
        records = iter(records)
        first = next(records, None)  # this reads the header of the file that is being extended
        added = [name for name in self._fields if name not in self._columns_found]
        with Table([*self._columns_found, *added], scratch) as table:
            for record in chain([] if first is None else [first], records):
                table.add(record)
            table.write(file, self._has_header, **self._extra)
