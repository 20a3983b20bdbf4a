"""Parquet. A first reading finds each column's type, so no late value can fail to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, BinaryIO, get_args, get_type_hints

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from webcrawl.errors import UserError
from webcrawl.exports.rows import Row, Rows
from webcrawl.items import DOCUMENT_TYPES

MAX_COLUMNS = 2000

_CELLS_PER_BATCH = 50_000
_CHARACTERS_PER_BATCH = 4_000_000
_BYTES_PER_GROUP = 32 << 20
#: For columns that happen to hold nothing, so that every crawl's file has the same types.
_DECLARED = {
    name: (get_args(hint) or [hint])[0]
    for kind in DOCUMENT_TYPES.values()
    for name, hint in get_type_hints(kind).items()
}
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_TYPES[datetime] = pa.timestamp("us", "UTC")


class _LongInt:
    """Fits 64 bits, but not a float."""


#: The types of value that each type of column can hold without loss.
_HOLDS: dict[type, set[type]] = {
    bool: {bool},
    int: {int, _LongInt},
    float: {int, float},
    str: {str, datetime},
}


class _Column:
    def __init__(self) -> None:
        self.types: set[type] = set()
        self.element_types: set[type] = set()

    def see(self, value: object) -> None:
        self.types.add(_type_of(value))
        if type(value) is list:
            self.element_types.update(map(_type_of, value))

    def plan(self, name: str) -> tuple[pa.DataType, Callable[[Any], Any] | None]:
        """Its type, and what makes a value fit that."""
        types = self.types or {_DECLARED.get(name, str)}
        if types == {datetime}:
            return _TYPES[datetime], datetime.fromisoformat
        if scalar := _scalar(types):
            return _TYPES[scalar], None
        if types == {list} and (scalar := _scalar(self.element_types - {type(None)} or {str})):
            return pa.list_(_TYPES[scalar]), None
        if types <= {list, dict}:
            return pa.json_(), _json
        return pa.string(), lambda value: value if isinstance(value, str) else _json(value)


def _type_of(value: object) -> type:
    if type(value) is str:
        return datetime if value[10:11] == "T" and _is_moment(value) else str
    if type(value) is int and abs(value) > 2**53:
        return _LongInt if -(2**63) <= value < 2**63 else object
    return type(value)


def _is_moment(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None and text[0] != "0"
    except ValueError:
        return False


def _scalar(types: set[type]) -> type | None:
    return next((scalar for scalar, fitting in _HOLDS.items() if types <= fitting), None)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def write_parquet(rows: Rows, file: BinaryIO) -> int:
    plans = {name: column.plan(name) for name, column in _survey(rows).items()}
    schema = pa.schema([(name, kind) for name, (kind, _) in plans.items()])
    count, group, size = 0, [], 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in _batches(rows.read("Writing"), max(_CELLS_PER_BATCH // len(plans), 1)):
            arrays = []
            for name, (kind, convert) in plans.items():
                values = [row.get(name) for row in batch]
                if convert:
                    values = [None if value is None else convert(value) for value in values]
                arrays.append(pa.array(values, kind))
            group.append(pa.RecordBatch.from_arrays(arrays, schema=schema))
            count, size = count + len(batch), size + group[-1].nbytes
            if size >= _BYTES_PER_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return count


def _survey(rows: Rows) -> dict[str, _Column]:
    columns: dict[str, _Column] = {}
    for row in rows.read("Finding types"):
        for name, value in row.items():
            if (column := columns.get(name)) is None:
                column = columns[name] = _Column()
            if value is not None:
                column.see(value)
        if len(columns) > MAX_COLUMNS:
            raise UserError(
                f"The items have over {MAX_COLUMNS:,} different fields: choose some with --fields"
            )
    return columns or {name: _Column() for name in rows.columns}


def _batches(rows: Iterator[Row], most: int) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        for value in row.values():
            if type(value) is str:
                size += len(value)
            elif type(value) is list or type(value) is dict:
                size += len(msgspec.json.encode(value))
        if len(batch) >= most or size >= _CHARACTERS_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
