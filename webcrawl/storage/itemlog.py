"""The crawl's items, as JSON Lines. Feeds, exports and search are all made from this log."""

from __future__ import annotations

import dataclasses
import datetime
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from webcrawl.storage.damage import check_length
from webcrawl.storage.outputs import Outputs

ROTATE_AT = 1_000_000_000

_BLOCK_SIZE = 1 << 20
_SCALARS = frozenset({str, int, float, bool, type(None)})
# Python refuses to print or parse an integer of more than 4300 digits.
_LONGEST_INT_BITS = 14_000
_encode = msgspec.json.Encoder().encode


def encode_item(item: Any) -> bytes:
    """One line of JSON, with its newline. Raises ValueError if the item contains itself."""
    try:
        plain = to_plain(item)
    except RecursionError:
        raise ValueError("the item contains itself, or is nested too deeply") from None
    try:
        return _encode(plain) + b"\n"
    except ValueError:
        return _encode(_repair(plain)) + b"\n"


def to_plain(value: Any) -> Any:
    """The value in JSON's types, with the serializers of items' fields applied."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is dict:
        return {
            (key if type(key) is str else _key(key)): (
                field if type(field) in _SCALARS else to_plain(field)
            )
            for key, field in value.items()
        }
    if isinstance(value, list | tuple):
        return value if _SCALARS.issuperset(map(type, value)) else [*map(to_plain, value)]
    if names := _dataclass_fields(kind):  # type: ignore[arg-type,unused-ignore]
        return {
            name: field
            if type(field := getattr(value, name, None)) in _SCALARS
            else to_plain(field)
            for name in names
        }
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    return _other(value)


@lru_cache(maxsize=1024)
def _dataclass_fields(kind: type) -> tuple[str, ...]:
    """The field names of a dataclass that needs no adapter."""
    if not dataclasses.is_dataclass(kind):
        return ()
    fields = dataclasses.fields(kind)
    if any("serializer" in field.metadata for field in fields):
        return ()
    return tuple(field.name for field in fields)


def _key(key: Any) -> str:
    plain = to_plain(key)
    return plain if isinstance(plain, str) else encode_item(plain)[:-1].decode()


def _text(data: bytes | bytearray | memoryview) -> str:
    """Header values and the like are text. Anything else is kept as base64."""
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        return _encode(data)[1:-1].decode()


_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (datetime.date | datetime.time, lambda value: value.isoformat()),
    (Decimal, str),
    (enum.Enum, lambda value: to_plain(value.value)),
    (bytes | bytearray | memoryview, _text),
    (str, str.__str__),
    (int, int),
    (float, float),
    (set | frozenset, lambda value: sorted(map(to_plain, value), key=repr)),
]


def _other(value: Any) -> Any:
    # itemadapter imports Scrapy, attrs and pydantic where it finds them.
    from itemadapter import ItemAdapter

    if isinstance(value, type):
        return str(value)
    if not isinstance(value, dict) and ItemAdapter.is_item(value):
        item = ItemAdapter(value)
        names = dict.fromkeys([*(name for name in item.field_names() if name in item), *item])
        declared = set(item.field_names())
        fields = {}
        for name in names:
            serializer = name in declared and item.get_field_meta(name).get("serializer")
            fields[name] = serializer(item[name]) if serializer else item[name]
        return to_plain(fields)
    if isinstance(value, Mapping):
        return to_plain(dict(value.items()))
    if isinstance(value, Iterable):
        return [*map(to_plain, value)]
    return str(value)


def _repair(value: Any) -> Any:
    """Replace what JSON readers refuse: lone surrogates and endless integers."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_repair(key): _repair(field) for key, field in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_repair, value)]
    if isinstance(value, int) and value.bit_length() > _LONGEST_INT_BITS:
        return str(Decimal(value))
    return value


class ItemLog:
    def __init__(self, outputs: Outputs) -> None:
        self._series = outputs.series("items", ROTATE_AT)
        self._holds = outputs.holds_item

    def append(self, line: bytes) -> None:
        """Add a line made by `encode_item`."""
        if not (self._holds and self._holds(line)):
            self._series.append(line)


def item_lengths(lengths: Mapping[str, int]) -> dict[str, int]:
    """The item log's files among the output files, in order."""
    return {name: lengths[name] for name in sorted(lengths) if name.startswith("items/")}


def committed_parts(
    folder: Path, kind: str, lengths: Mapping[str, int], after: Mapping[str, int] | None
) -> Iterator[tuple[BinaryIO, int]]:
    """Each file of a kind that has grown since `after`, open at that point, and its length."""
    for name, length in sorted(lengths.items()):
        if name.startswith(f"{kind}/") and (offset := (after or {}).get(name, 0)) < length:
            check_length(folder, folder / name, length)
            with (folder / name).open("rb") as file:
                file.seek(offset)
                yield file, length


def iter_blocks(
    folder: Path, lengths: Mapping[str, int], after: Mapping[str, int] | None = None
) -> Iterator[bytes]:
    """The committed bytes that lie past `after`, in blocks of whole lines."""
    for file, length in committed_parts(folder, "items", lengths, after):
        while block := file.read(min(_BLOCK_SIZE, length - file.tell())):
            yield block if block.endswith(b"\n") else block + file.readline(length - file.tell())


def iter_lines(
    folder: Path, lengths: Mapping[str, int], after: Mapping[str, int] | None = None
) -> Iterator[bytes]:
    """The committed lines that lie past `after`, each with its newline."""
    for block in iter_blocks(folder, lengths, after):
        yield from block.splitlines(keepends=True)
