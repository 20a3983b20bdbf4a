"""An item exporter for the CSV feeds that Scrapy writes itself."""

from __future__ import annotations

import codecs
import io
from collections.abc import Mapping
from typing import Any

import msgspec
from scrapy.exporters import BaseItemExporter

from webcrawl.storage.itemlog import encode_item
from webcrawl.storage.spreadsheet import Table, cell, cells


class SpreadsheetCsvExporter(BaseItemExporter):
    """Like Scrapy's CSV exporter, but no cell runs as a formula and no column is dropped.

    Nothing is written before `finish_exporting`, as only then are the columns known.
    """

    def __init__(
        self,
        file: io.BytesIO,
        include_headers_line: bool = True,
        join_multivalued: str | None = None,
        errors: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dont_fail=True, **kwargs)
        # What the base class has not taken as an attribute is for `csv.writer`.
        self._dialect = {name: value for name, value in kwargs.items() if name not in vars(self)}
        self._file = file
        self._header = include_headers_line
        self._join = join_multivalued
        self._errors = errors or "backslashreplace"
        fields = self.fields_to_export or ()
        self._table = Table(map(cell, fields.values() if isinstance(fields, Mapping) else fields))

    def export_item(self, item: Any) -> None:
        fields = msgspec.json.decode(encode_item(dict(self.get_serialized_fields(item))))
        for name, value in fields.items():
            is_texts = isinstance(value, list) and all(isinstance(part, str) for part in value)
            if is_texts and self._join is not None:
                fields[name] = self._join.join(value)
        self._table.add(cells(fields))

    def finish_exporting(self) -> None:
        encoding = codecs.lookup(self.encoding or "utf-8").name
        # TextIOWrapper leaves the mark out when it appends to a file.
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        text = io.TextIOWrapper(self._file, encoding, self._errors, newline="", write_through=True)
        with self._table:
            self._table.write(text, self._header, **self._dialect)
        text.detach()
