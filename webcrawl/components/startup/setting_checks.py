"""Checks every known setting before anything is written or requested.

A setting is of the same kind as its default, unless it is listed here. The checks are strict for
webcrawl's own spiders and commands. In another project, they let pass what Scrapy would.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings, default_settings
from scrapy.spidermiddlewares import referer
from scrapy.utils.misc import load_object
from scrapy.utils.reactor import is_reactor_installed

from webcrawl import defaults
from webcrawl.components.internals import launch
from webcrawl.components.startup.error_reports import report_user_errors
from webcrawl.components.startup.setting_kinds import (
    Kind,
    anything,
    as_number,
    boolean,
    clamped,
    encoding,
    header_value,
    importable,
    list_of,
    log_format,
    log_level,
    number,
    one_of,
    optional,
    path,
    refusal,
    table,
    unless_empty,
    writable_file,
)
from webcrawl.errors import UserError
from webcrawl.net.dns import checked_server

_OURS = {name: value for name, value in vars(defaults).items() if name.isupper()}
_SCRAPYS = {name: value for name, value in vars(default_settings).items() if name.isupper()}
_ADDON = "webcrawl.addon.Addon"

_COMPONENTS = (
    *("ADDONS", "EXTENSIONS", "ITEM_PIPELINES"),
    *("DOWNLOADER_MIDDLEWARES", "SPIDER_CONTRACTS", "SPIDER_MIDDLEWARES"),
)
_CLASS_TABLES = (
    *("DOWNLOAD_HANDLERS", "DOWNLOAD_HANDLERS_BY_NAME"),
    *("FEED_EXPORTERS", "FEED_STORAGES", "MEDIA_STORAGES"),
)


def _each(kind: Kind, *names: str) -> dict[str, Kind]:
    return dict.fromkeys(names, kind)


def _with_bases(*names: str) -> list[str]:
    return [*names, *(base for name in names if (base := f"{name}_BASE") in _SCRAPYS)]


def _positive(value: Any) -> Any:
    if not float(number(float)(value) or 0):
        raise refusal("more than 0", value)
    return value


def _timeout(value: Any) -> Any:
    """Scrapy takes 0 as not set."""
    value = clamped(float)(value)
    return value if float(value or 0) else default_settings.DOWNLOAD_TIMEOUT


def _fields(value: Any) -> Any:
    if not isinstance(value, Iterable):
        raise refusal("a list or a table", value)
    return value


def _class(value: Any) -> Any:
    if not isinstance(load_object(importable(value)), type):
        raise refusal("a class", value)
    return value


def _component(value: Any) -> Any:
    """Scrapy's own are sound, and some that go unused are slow to import."""
    return value if value in default_settings.DOWNLOADER_MIDDLEWARES_BASE else importable(value)


def _feature(value: Any) -> Any:
    """A built-in one is known by its folder's name, alone or in a path."""
    for built_in in defaults.BROAD_FEATURES_BASE:
        folder = built_in.split(".")[2]
        if value == folder or str(value).startswith(f"webcrawl.features.{folder}."):
            return built_in
    if not hasattr(load_object(_class(value)), "argument_names"):
        raise refusal("a table of subclasses of Feature", value)
    return value


def _slot(value: Any) -> Any:
    amount = optional(as_number(float))
    kinds = {"delay": amount, "jitter": amount, "concurrency": optional(as_number(int, 1))}
    members = table(anything, anything, **kinds)(value) or {}
    return {name: member for name, member in dict(members).items() if member is not None}


def _slot_key(key: Any) -> Any:
    if key not in ("concurrency", "delay", "jitter", "randomize_delay"):
        raise ValueError(f"has {key!r}, where the choices are concurrency, delay and jitter")
    return key


def _module(name: Any) -> Any:
    try:
        import_module(name)
    except (ImportError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"names {name!r}, which cannot be imported: {error}") from None
    return name


def _findable(value: Any) -> Any:
    """For a class that must not be imported yet, as its module may install a reactor."""
    package = value.partition(".")[0] if isinstance(value, str) else ""
    is_foreign = package not in ("", "scrapy", value) and find_spec(package)
    return value if is_foreign else importable(value)


def _package(name: Any) -> Any:
    if str(name).lower() not in map(str.lower, default_settings.LOG_VERSIONS):
        try:
            metadata.version(str(name))
        except (ImportError, ValueError):
            raise refusal("an installed package", name) from None
    return name


def _referrer_policy(value: Any) -> Any:
    if not isinstance(value, str) or "." in value:
        return importable(value)
    names = {name for key, name in vars(referer).items() if key.startswith("POLICY_")}
    if value and names.isdisjoint(map(str.strip, value.lower().split(","))):
        raise refusal("a class, or a policy such as same-origin", value)
    return value


def _exception(value: Any) -> Any:
    found = load_object(importable(value))
    if not (isinstance(found, type) and issubclass(found, BaseException)):
        raise refusal("an exception class", value)
    return value


_STATUS_LISTS = "HTTPCACHE_IGNORE_HTTP_CODES", "REDIRECT_HTTP_CODES", "RETRY_HTTP_CODES"
_ENCODING = unless_empty(encoding)
_FEED = table(
    batch_item_count=as_number(int, None),
    encoding=_ENCODING,
    fields=unless_empty(_fields),
    indent=optional(as_number(int, None)),
    item_export_kwargs=table(),
    postprocessing=list_of(anything),
)

_KINDS: dict[str, Kind] = {
    **_each(table(optional(as_number(float, None))), *_with_bases(*_COMPONENTS)),
    **_each(_positive, "AUTOTHROTTLE_TARGET_CONCURRENCY", "DNS_TIMEOUT", "SHARD_LEASE"),
    **_each(number(int, None), "AWS_MAX_POOL_CONNECTIONS", "CONCURRENT_REQUESTS_PER_IP"),
    **_each(optional(anything), "CRAWL_CONTACT", "METRICS_PORT", "REDIS_URL"),
    **_each(unless_empty(path), "CRAWL_DIR", "JOBDIR"),
    **_each(log_level, "DEFAULT_DROPITEM_LOG_LEVEL", "LOG_LEVEL", "RETRY_GIVE_UP_LOG_LEVEL"),
    **_each(_ENCODING, "FEED_EXPORT_ENCODING", "HTTPPROXY_AUTH_ENCODING", "LOG_ENCODING"),
    **_each(list_of(as_number(int, None)), *_STATUS_LISTS),
    "ALLOWED_NETWORKS": optional(list_of(anything)),
    "BROAD_FEATURES": optional(table(optional(as_number(float, None)))),
    "CONCURRENT_CONNECTIONS_PER_HANDLER": number(int),
    "CONCURRENT_REQUESTS_PER_DOMAIN": number(int, 1),
    "CRAWLS_ROOT": path,
    "DEFAULT_REQUEST_HEADERS": table(header_value, header_value),
    "DNS_SERVERS": list_of(checked_server),
    "DOWNLOAD_SLOTS": table(_slot),
    "DOWNLOAD_TIMEOUT": _timeout,
    "FEED_MODE": unless_empty(one_of("append", "create", "overwrite")),
    "FEEDS": table(_FEED),
    "FORM_MAX_SUBMISSIONS": optional(unless_empty(number(int, 1))),
    "LOG_LEVELS": table(optional(log_level)),
    "LOG_VERSIONS": list_of(_package),
    "MEMUSAGE_CHECK_INTERVAL_SECONDS": _positive,
    "METAREFRESH_IGNORE_TAGS": list_of(one_of("noscript", "script", "template")),
    "REDIS_PARAMS": table(),
    "RESPONSE_ROUGH_SIZE": number(int, None),
    "TELNETCONSOLE_ENABLED": boolean,
    "TELNETCONSOLE_PORT": list_of(as_number(int, 0, 65535)),
    "UPLOAD_TIMEOUT": number(float, None),
    "USER_AGENT": header_value,
}
_STRICT_KINDS: dict[str, Kind] = {
    **_each(list_of(as_number(int, 100, 999)), *_STATUS_LISTS, "HTTPERROR_ALLOWED_CODES"),
    "CONCURRENT_REQUESTS_PER_IP": number(int),
    "DOWNLOAD_SLOTS": table(lambda slot: table(keys=_slot_key)(_slot(slot))),
    "DOWNLOAD_TIMEOUT": _positive,
    "HTTPCACHE_SCOPE": one_of("spider", "domain", "none"),
    "LOG_FILE": unless_empty(writable_file),
    "LOG_FORMAT": log_format,
}
#: These may be negative.
_SIGNED = (
    *("DEPTH_PRIORITY", "REDIRECT_PRIORITY_ADJUST", "RETRY_PRIORITY_ADJUST"),
    *("FEED_EXPORT_INDENT", "MEDIA_CACHE_SIZE"),
)
#: Scrapy lets others be negative too, but fails on these.
_UNSIGNED = (
    *("CLOSESPIDER_PAGECOUNT_NO_ITEM", "CLOSESPIDER_TIMEOUT_NO_ITEM", "EVENT_LOOP_LAG_THRESHOLD"),
    *("MEMUSAGE_LIMIT_MB", "REACTOR_THREADPOOL_MAXSIZE", "SCRAPER_SLOT_MAX_ACTIVE_SIZE"),
)

_CLASSES = (
    *("DOWNLOADER", "DUPEFILTER_CLASS", "ITEM_PROCESSOR", "REQUEST_FINGERPRINTER_CLASS"),
    *("HTTPCACHE_POLICY", "HTTPCACHE_STORAGE", "LOG_FORMATTER", "SCHEDULER", "STATS_CLASS"),
)
_IMPORTS: dict[str, Kind] = {
    **_each(importable, *_CLASSES),
    **_each(table(keys=importable), *_COMPONENTS),
    "FEED_URI_PARAMS": unless_empty(importable),
    "REFERRER_POLICY": _referrer_policy,
    "RETRY_EXCEPTIONS": list_of(_exception),
}
#: Scrapy imports these only if it comes to need them.
_STRICT_IMPORTS = {
    **_each(_class, *_CLASSES),
    **_each(table(keys=_component), *_with_bases(*_COMPONENTS)),
    **_each(table(unless_empty(importable)), *_with_bases(*_CLASS_TABLES)),
}
#: What Scrapy imports before it knows the spider.
_EARLY_IMPORTS: dict[str, Kind] = {
    "ASYNCIO_EVENT_LOOP": unless_empty(importable),
    **_each(importable, "LOG_ROOT_FORMATTER", "SPIDER_LOADER_CLASS"),
    **_each(_findable, "DNS_RESOLVER", "TWISTED_DNS_RESOLVER"),
}

#: By the start of their names: settings that Scrapy reads only in parts that few crawls use,
_SELDOM_READ = ("AWS_", "FEED_STORAGE_", "FTP_", "HTTP2_", "HTTPX_", "MAIL_", "STATSMAILER_")
#: and those that it reads only if the part is switched on, by NAME_ENABLED.
_SWITCHED = ("HTTPCACHE", "MEMUSAGE", "METAREFRESH", "REMOTE_CONTROL", "RETRY", "TELNETCONSOLE")


def check_assignments(assignments: Iterable[str]) -> None:
    """For a command's `-s NAME=VALUE`, which Scrapy would read before it loads any add-on."""
    report_user_errors()
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            continue
        read = _read(name, _kind_of(name, strict=True), value)
        if name == "ADDONS":
            if (_read(name, _IMPORTS[name], read) or {}).get(_ADDON) is None:
                raise UserError(f"ADDONS must keep {_ADDON}, which this project needs")
        elif name == "SPIDER_MODULES":
            _read(name, list_of(_module), value)


def check_process_settings(settings: BaseSettings) -> None:
    """Those that are used before there is a crawler. A spider may yet replace the others."""
    early = "LOG_", "FORCE_CRAWLER_PROCESS", "SPIDER_LOADER_", "TWISTED_REACTOR_ENABLED"
    of_the_reactor = "DNSCACHE_", "DNS_TIMEOUT", "REACTOR_THREADPOOL_"
    names = [name for name in _SCRAPYS if name.startswith(early + of_the_reactor)]
    _apply(settings, {name: _kind_of(name, strict=False) for name in names})
    _apply(settings, _EARLY_IMPORTS)
    if launch.command_name() and settings.getbool("LOG_INSTALL_ROOT_HANDLER"):
        if settings["LOG_ROOT_FORMATTER"] == default_settings.LOG_ROOT_FORMATTER:
            _apply(settings, {"LOG_FORMAT": partial(log_format, any_fields=True)})
        _apply(settings, {"LOG_FILE": _STRICT_KINDS["LOG_FILE"]})


def check_settings(settings: BaseSettings, *, strict: bool = False) -> None:
    """Raises UserError for a value of the wrong kind, and mends one that is loosely spelt."""
    _apply(settings, {f"{part}_ENABLED": boolean for part in (*_SWITCHED, "REFERER")})
    kinds = {name: _kind_of(name, strict=strict) for name in _SCRAPYS | _OURS | _KINDS}
    _apply(settings, kinds, strict=strict)
    _apply(settings, {"BROAD_FEATURES": table(keys=_feature)})
    if strict:  # Scrapy would crawl on without the feed
        formats = settings.getwithbase("FEED_EXPORTERS")
        for uri, options in settings.getdict("FEEDS").items():
            given = (options or {}).get("format", Path(uri).suffix.removeprefix("."))
            if not (isinstance(given, str) and formats.get(given)):
                raise UserError(f"FEEDS has the format {given!r}: use one of {', '.join(formats)}")


def check_imports(settings: Settings, *, strict: bool) -> None:
    # An import can install a reactor, so none is made before Scrapy has installed its own.
    if is_reactor_installed() or not settings.getbool("TWISTED_REACTOR_ENABLED"):
        _apply(settings, _IMPORTS | (_STRICT_IMPORTS if strict else {}), strict=strict)


def check_spelling(settings: BaseSettings) -> None:
    """Any name can be a setting, but one that is a letter away from a known one is a slip."""
    known = {*_OURS, *_SCRAPYS, *_KINDS}
    for name in set(settings) - known:
        if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"] and (
            close := difflib.get_close_matches(name.upper(), known, 1, 0.94)
        ):
            raise UserError(f"There is no setting {name}: did you mean {close[0]}?")


def _kind_of(name: str, *, strict: bool) -> Kind:
    if kind := (strict and _STRICT_KINDS.get(name)) or _KINDS.get(name):
        return kind
    default = _OURS.get(name, _SCRAPYS.get(name))
    if isinstance(default, bool):
        return boolean
    if isinstance(default, int | float):
        if name in _UNSIGNED or name not in _SCRAPYS or (strict and name not in _SIGNED):
            return number(type(default))
        return clamped(type(default)) if name in _OURS else number(type(default), None)
    if isinstance(default, list):
        return list_of(anything)
    return table() if isinstance(default, dict) else anything


def _apply(settings: BaseSettings, kinds: dict[str, Kind], *, strict: bool = True) -> None:
    for name, kind in kinds.items():
        value = settings[name]
        default = _OURS.get(name, _SCRAPYS.get(name))
        is_default = value is default or (isinstance(default, dict) and value == default)
        if is_default or name not in settings:
            continue
        try:
            read = _read(name, kind, value)
        except UserError:
            if strict or not _is_unread(name, settings):
                raise
        else:
            if read is not value:
                settings.set(name, read, settings.getpriority(name) or 0)


def _read(name: str, kind: Kind, value: Any) -> Any:
    try:
        return kind(value)
    except ValueError as error:
        raise UserError(f"{name} {error}") from None


def _is_unread(name: str, settings: BaseSettings) -> bool:
    off = [f"{part}_" for part in _SWITCHED if not settings.getbool(f"{part}_ENABLED")]
    off += [] if settings.getbool("REFERER_ENABLED") else ["REFERRER_"]
    return name not in _OURS and name.startswith((*_SELDOM_READ, *off))
