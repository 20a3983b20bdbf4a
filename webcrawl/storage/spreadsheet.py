"""CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec

# Spreadsheets skip leading space, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|[\s\0]*[-+=@－＋＝＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def cell(value: Any) -> str:
    """A JSON value as a cell. Text that would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        # Decimals are strings in JSON. "+98912…" is a phone number, so it stays text.
        if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
            return "'" + value
        return value
    if isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value).decode()
    return "" if value is None else str(value)


def cells(item: Mapping[str, Any]) -> list[tuple[str, str]]:
    """An item's (column, cell) pairs."""
    return [(cell(name), cell(value)) for name, value in item.items()]


class Table:
    """Rows whose columns are the union over all of them, in order of first appearance.

    The header is known only after the last row, so the rows wait in a temporary file in `scratch`.
    """

    def __init__(self, columns: Iterable[str] = (), scratch: Path | None = None) -> None:
        # A name may head several columns: the number tells which of them.
        self._columns: dict[tuple[str, int], int] = {}
        self._rows = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._place([(name, "") for name in columns])

    def __enter__(self) -> Table:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def add(self, row: Sequence[tuple[str, str]]) -> None:
        """Add a row as `cells` gives it."""
        self._rows.write(msgspec.json.encode(self._place(row)) + b"\n")

    def write(self, file: TextIO, header: bool = True, **dialect: Any) -> None:
        """`file` is opened with newline="", and as "utf-8-sig" for Excel to see it as UTF-8."""
        writer = csv.writer(file, **dialect)
        if header and self._columns:
            writer.writerow(name for name, _ in self._columns)
        self._rows.seek(0)
        for row in map(msgspec.json.decode, self._rows):
            writer.writerow(row + [""] * (len(self._columns) - len(row)))

    def _place(self, row: Sequence[tuple[str, str]]) -> list[str]:
        placed = [""] * len(self._columns)
        uses: dict[str, int] = {}
        for name, text in row:
            uses[name] = use = uses.get(name, 0) + 1
            index = self._columns.setdefault((name, use), len(placed))
            placed[index : index + 1] = [text]
        return placed
