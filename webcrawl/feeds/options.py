"""Which feeds can be made from the item log, and what their options ask for."""

from __future__ import annotations

import bz2
import codecs
import gzip
import json
import lzma
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scrapy.exporters import (
    CsvItemExporter,
    JsonItemExporter,
    JsonLinesItemExporter,
    XmlItemExporter,
)
from scrapy.extensions.feedexport import FileFeedStorage
from scrapy.extensions.postprocessing import Bz2Plugin, GzipPlugin, LZMAPlugin
from scrapy.settings import BaseSettings
from scrapy.utils.conf import feed_complete_default_values_from_settings
from scrapy.utils.misc import load_object
from w3lib.url import file_uri_to_path

from webcrawl.errors import UserError
from webcrawl.feeds.exporters import SpreadsheetCsvExporter
from webcrawl.feeds.formats import Csv, Format, Json, JsonLines, Layout, Xml

FeedOptions = dict[str, Any]

DECOMPRESSORS: dict[type, Callable[..., Any]] = {
    GzipPlugin: gzip.open,
    Bz2Plugin: bz2.open,
    LZMAPlugin: lzma.open,
}
_FORMATS: dict[type, type[Format[Any]]] = {
    JsonLinesItemExporter: JsonLines,
    JsonItemExporter: Json,
    XmlItemExporter: Xml,
    CsvItemExporter: Csv,
    SpreadsheetCsvExporter: Csv,
}
_FOR_SCRAPY = ("batch_item_count", "item_classes", "item_filter", "item_processor")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):")
_DEVICES = ("/dev/std", "/dev/fd/", "/proc/")


def split_feeds(settings: BaseSettings) -> tuple[dict[str, FeedOptions], dict[str, FeedOptions]]:
    """FEEDS in two parts: those for `Feeds`, and those left to Scrapy's FeedExporter."""
    ours: dict[str, FeedOptions] = {}
    theirs: dict[str, FeedOptions] = {}
    for target, options in settings.getdict("FEEDS").items():
        uri = str(target.absolute() if isinstance(target, Path) else target)
        is_ours = _is_local_file(uri, settings) and _can_be_made_from_log(uri, options, settings)
        (ours if is_ours else theirs)[uri] = options
    return ours, theirs


def complete(uri: str, options: FeedOptions, settings: BaseSettings) -> FeedOptions:
    """The feed's options, with the settings' values for those it lacks."""
    try:
        options = feed_complete_default_values_from_settings(options, settings, uri)
    except ValueError as error:
        raise UserError(f"The feed {uri}: {error}") from error
    if options["mode"] not in (None, "append", "create", "overwrite"):
        raise UserError(
            f"The feed {uri} has the mode {options['mode']!r}. Use append, create or overwrite."
        )
    return options


def format_of(options: FeedOptions, settings: BaseSettings) -> type[Format[Any]] | None:
    exporter = settings.getwithbase("FEED_EXPORTERS").get(options["format"])
    return _FORMATS.get(load_object(exporter)) if exporter else None


def layout_of(options: FeedOptions, has_own_encoding: bool) -> Layout:
    try:
        encoding = codecs.lookup(options["encoding"] or "utf-8").name
    except LookupError:
        raise UserError(f"{options['encoding']!r} is not a known feed encoding.") from None
    fields = options["fields"] or ()
    return Layout(
        fields=list(fields.items()) if hasattr(fields, "items") else [(f, f) for f in fields],
        encoding=encoding,
        mark_utf8=not (has_own_encoding and options["encoding"]),
        indent=options["indent"],
        extra=json.loads(json.dumps(options["item_export_kwargs"])),
    )


def path_of(uri: str) -> Path:
    return Path(file_uri_to_path(uri) if uri.startswith("file:") else uri).expanduser()


def _is_local_file(uri: str, settings: BaseSettings) -> bool:
    scheme = match[1].lower() if (match := _SCHEME.match(uri)) else ""
    if scheme not in ("", "file"):
        return False
    storage = settings.getwithbase("FEED_STORAGES").get(scheme)
    if not storage or load_object(storage) is not FileFeedStorage:
        return False
    path = path_of(uri)
    try:
        is_special = path.is_fifo() or path.is_char_device() or path.is_socket()
    except OSError:
        return True  # `Feeds` names the cause
    return not is_special and not str(path).startswith(_DEVICES)


def _can_be_made_from_log(uri: str, options: FeedOptions, settings: BaseSettings) -> bool:
    options = complete(uri, options, settings)
    kind, extra = format_of(options, settings), options["item_export_kwargs"]
    return (
        kind is not None
        and not any(map(options.get, _FOR_SCRAPY))
        and all(
            load_object(plugin) in DECOMPRESSORS for plugin in options.get("postprocessing", ())
        )
        and kind.extra_options.issuperset(extra)
        # With neither a header nor fields, nothing tells the columns of the rows already there.
        and bool(extra.get("include_headers_line", True) or options["fields"])
    )
