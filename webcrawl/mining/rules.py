"""Reads a rules file, and names the key of each mistake in it."""

from __future__ import annotations

import dataclasses
import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from xxhash import xxh3_64_hexdigest

from webcrawl import arguments
from webcrawl.errors import UserError
from webcrawl.mining import values
from webcrawl.mining.context import Context
from webcrawl.mining.currencies import currency_code
from webcrawl.mining.selectors import Query

LARGEST_FILE = 1_000_000
TYPES: dict[str, type[values.Reader]] = {
    "text": values.Text,
    "html": values.Html,
    "number": values.Number,
    "integer": values.Integer,
    "price": values.Price,
    "date": values.Date,
    "datetime": values.DateTime,
    "url": values.Url,
    "image": values.Image,
}
_KEYS = ("seeds", *arguments.BOUNDS, "follow", "pages", "container", "locale", "timezone", "fields")
_SOURCES = ("css", "xpath", "data", "meta")
_FLAGS = ("all", "lines", "required", "page")
_OPTIONS = sorted({field.name for kind in TYPES.values() for field in dataclasses.fields(kind)})
_FIELD_KEYS = (*_SOURCES, "type", "required", "page", *_OPTIONS)


@dataclass(frozen=True)
class Field:
    name: str
    reader: values.Reader
    #: Tried in order: selectors, and pairs of "data" or "meta" and a name.
    sources: tuple[Query | tuple[str, str], ...]
    required: bool
    #: It is read from the whole page, and not from a container.
    on_page: bool


@dataclass(frozen=True)
class Rules:
    #: The seeds and the bounds, as `-a` would give them.
    arguments: dict[str, Any]
    #: None follows every link.
    follow: tuple[Query, ...] | None
    pages: re.Pattern[str] | None
    container: Query | None
    fields: tuple[Field, ...]
    #: Changes with anything that would change the table, and not with layout or comments.
    digest: str


def is_inline(spec: str) -> bool:
    return "\n" in spec


def read_rules(spec: str) -> Rules:
    """`spec` is a file's path, or the rules themselves. Raises UserError."""
    name, path = ("the rules", Path()) if is_inline(spec) else (spec, Path(spec).expanduser())
    try:
        text = spec if is_inline(spec) else _read_text(path)
        return _rules(tomllib.loads(text), path.parent)
    except OSError as error:
        raise UserError(f"Cannot read the rules file {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{name} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{name} is not TOML: {error}{_hint(str(error), text)}") from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def _hint(error: str, text: str) -> str:
    """The line at fault, in a form that shows invisible characters."""
    number = re.search(r"at line (\d+)", error)
    line = ": " + repr(text.split("\n")[int(number[1]) - 1][:200]) if number else ""
    return line + ". Put a regular expression in 'single quotes'." * ("\\" in error)


def _read_text(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(LARGEST_FILE + 1)
    if len(text) > LARGEST_FILE:
        raise UserError(f"it is longer than {LARGEST_FILE:,} characters")
    return text


def _rules(table: dict[str, Any], folder: Path) -> Rules:
    _check_keys(table, _KEYS, "")
    shared = {key: _option(key, key, table[key]) for key in table.keys() & {"locale", "timezone"}}
    container = None
    if "container" in table:
        container = _query("container", _text("container", table["container"]))
        if re.search(r"::(?:text|attr\([^()]*\))\s*$|/(?:@[\w-]+|text\(\))\s*$", container.text):
            raise UserError("container must select elements, not their text or attributes")
    if not isinstance(table.get("fields"), dict) or not table["fields"]:
        raise UserError('fields is missing: add [fields] and a line such as title = "h1"')
    fields = [_field(name, spec, shared, container) for name, spec in table["fields"].items()]
    for field in fields:
        if isinstance(field.reader, values.Price):
            for taken in {f"{field.name}_currency", f"{field.name}_max"} & table["fields"].keys():
                raise UserError(f"fields.{taken} is a column of the price {field.name}")
    pages = table.get("pages")
    shaping = {k: v for k, v in table.items() if k not in ("seeds", *arguments.BOUNDS)}
    return Rules(
        _arguments(table, folder),
        _follow(table.get("follow", True)),
        arguments.pattern("pages", _as_regex("pages", pages)) if pages is not None else None,
        container,
        tuple(fields),
        xxh3_64_hexdigest(msgspec.json.encode(shaping, order="sorted")),
    )


def _arguments(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    found = {key: table[key] for key in arguments.BOUNDS if key in table}
    for key in found.keys() & {"allow", "deny"}:
        found[key] = _as_regex(key, found[key])
    _text("scope", found.get("scope", "domain"))
    arguments.read_bounds(found, "domain")
    if seeds := _texts("seeds", table.get("seeds", [])):
        beside = folder / seeds[0]
        is_file = len(seeds) == 1 and "://" not in seeds[0] and beside.is_file()
        found["seeds"] = str(beside.absolute()) if is_file else ",".join(seeds)
    return found


def _follow(value: Any) -> tuple[Query, ...] | None:
    if isinstance(value, bool):
        return None if value else ()
    return tuple(_query("follow", text) for text in _texts("follow", value))


def _field(name: str, spec: Any, shared: dict[str, Any], container: Query | None) -> Field:
    key = f"fields.{name}"
    if not isinstance(spec, dict):
        if name in ("seeds", "follow", "container", *arguments.BOUNDS[3:]):
            raise UserError(f"{key}: move {name} above [fields], or give it as a table")
        queries = tuple(_query(key, text) for text in _texts(key, spec))
        if not queries:
            raise UserError(f"{key} has no selector")
        return Field(name, values.Text(**shared), queries, False, container is None)
    _check_keys(spec, _FIELD_KEYS, f"{key}.")
    kind = arguments.choice(f"{key}.type", _text(f"{key}.type", spec.get("type", "text")), TYPES)
    accepted = {field.name for field in dataclasses.fields(TYPES[kind])}
    given = {k: _option(f"{key}.{k}", k, v) for k, v in spec.items() if k in (*_OPTIONS, *_FLAGS)}
    required, on_page = given.pop("required", False), given.pop("page", False) or not container
    for option in given.keys() - accepted:
        raise UserError(f"{key}.{option} does not apply to the type {kind}")
    sources = [
        _source(f"{key}.{source}", source, text)
        for source in spec
        if source in _SOURCES
        for text in _texts(f"{key}.{source}", spec[source])
    ]
    if not sources and "regex" not in spec:
        raise UserError(f"{key} needs one of css, xpath, regex, data or meta")
    return Field(name, TYPES[kind](**{**shared, **given}), tuple(sources), required, on_page)


def _source(key: str, kind: str, text: str) -> Query | tuple[str, str]:
    if kind == "data" and not re.fullmatch(r"\w+(?:\.[\w@-]+)+", text):
        raise UserError(f"{key} must be a type and its properties, as in Product.offers.price")
    if kind in ("data", "meta"):
        return kind, text
    return _query(key, text, "css" if kind == "css" else "xpath")


def _option(key: str, name: str, value: Any) -> Any:
    if name in _FLAGS:
        if not isinstance(value, bool):
            raise UserError(f"{key} must be true or false, without quotes")
        return value
    if name == "join" and isinstance(value, str):
        return value
    text = _text(key, value)
    if name == "regex":
        arguments.pattern(key, text)
    elif name == "locale" and not (text.isascii() and Context(text).conventions):
        raise UserError(f"{key}: {text!r} is not a language tag, such as fa or en-GB")
    elif name == "currency":
        if (code := currency_code(text, Context())) is None:
            raise UserError(f"{key}: {text!r} is not a currency code, such as EUR or IRT")
        return code
    elif name == "timezone":
        try:
            ZoneInfo(text)
        except (KeyError, ValueError, OSError):
            raise UserError(f"{key}: {text!r} is not a zone, such as Asia/Tehran") from None
    elif name == "format" and (bad := re.search(r"^[^%]*$|%[^aAbBcdfGHIjmMpSuUVwWxXyYzZ%]", text)):
        raise UserError(f"{key}: {bad[0]!r} is not a strptime format, such as %d/%m/%Y")
    return text


def _check_keys(table: Mapping[str, Any], known: Collection[str], prefix: str) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            raise UserError(f"there is no key {prefix + key!r}: {hint}")


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"{key} must be text in quotes, not {value!r}")
    if "\b" in value:
        raise UserError(f"{key}: in double quotes \\b is a backspace. Use 'single quotes'.")
    return value


def _texts(key: str, value: Any) -> list[str]:
    members = value if isinstance(value, list) else [value]
    return [_text(key, member).strip() for member in members]


def _as_regex(key: str, value: Any) -> str:
    patterns = _texts(key, value)
    return patterns[0] if len(patterns) == 1 else "|".join(f"(?:{p})" for p in patterns)


def _query(key: str, text: str, syntax: Literal["css", "xpath"] | None = None) -> Query:
    query = Query(text, syntax) if syntax else Query.of(text)
    try:
        query.compile()
    except ValueError as error:
        wanted = "a CSS selector" if query.syntax == "css" else "an XPath"
        raise UserError(f"{key}: {query.text!r} is not {wanted}: {error}") from None
    return query
