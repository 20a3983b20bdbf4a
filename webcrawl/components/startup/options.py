"""Reads the settings that the policies need."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.settings import BaseSettings

from webcrawl import defaults
from webcrawl.components.internals import launch
from webcrawl.errors import UserError
from webcrawl.politeness.delays import Politeness
from webcrawl.shards import SHARDS

#: The store, the outputs, the decoders and the rest.
_OTHER_OPEN_FILES = 400


def socket_limits(settings: BaseSettings) -> tuple[int, int]:
    """Requests in flight and connections to keep. Raises the limit on open files to fit them.

    If it cannot be raised that far they give way, as a commit must not find it used up.
    """
    in_flight = settings.getint("CONCURRENT_REQUESTS")
    kept = settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER") or max(4 * in_flight, 64)
    needed = kept + in_flight + _OTHER_OPEN_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return in_flight, kept
    soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    sockets = max(soft - _OTHER_OPEN_FILES, soft // 4, 2)
    in_flight = min(in_flight, sockets // 2) if soft < needed else in_flight
    return in_flight, sockets - in_flight


def worker_count(settings: BaseSettings) -> int:
    given = str(settings["CRAWL_WORKERS"]).strip().lower()
    if given == "auto":
        usable = getattr(os, "sched_getaffinity", None)
        return min(len(usable(0)) if usable else os.cpu_count() or 1, SHARDS)
    if not given.isdecimal() or not 1 <= int(given) <= SHARDS:
        raise UserError(f"CRAWL_WORKERS must be auto or from 1 to {SHARDS}, not {given!r}")
    return int(given)


def politeness_by_host(settings: BaseSettings) -> Callable[[str], Politeness]:
    usual = Politeness(
        delay=settings.getfloat("DOWNLOAD_DELAY"),
        jitter=settings.getfloat("DOWNLOAD_DELAY_JITTER"),
        concurrency=settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"),
        autothrottle=settings.getbool("AUTOTHROTTLE_ENABLED"),
        target_concurrency=settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"),
        start_delay=settings.getfloat("AUTOTHROTTLE_START_DELAY"),
        max_delay=settings.getfloat("AUTOTHROTTLE_MAX_DELAY"),
        backoff=settings.getfloat("HOST_BACKOFF"),
        max_wait=settings.getfloat("HOST_MAX_WAIT"),
    )
    special = {
        host: replace(
            usual, **{k: slot[k] for k in ("delay", "jitter", "concurrency") if k in slot}
        )
        for host, slot in settings.getdict("DOWNLOAD_SLOTS").items()
    }
    return lambda host: special.get(host, usual)


def requests_per_address(settings: BaseSettings) -> int:
    """Never less than one host may have, unless the user set it so."""
    if "CONCURRENT_REQUESTS_PER_IP" in settings:  # Scrapy's deprecated name
        return settings.getint("CONCURRENT_REQUESTS_PER_IP")
    limit = settings.getint("CONCURRENT_REQUESTS_PER_ADDRESS")
    if limit != defaults.CONCURRENT_REQUESTS_PER_ADDRESS:
        return limit
    slots = settings.getdict("DOWNLOAD_SLOTS").values()
    per_host = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
    return max(limit, per_host, *(slot.get("concurrency", 0) for slot in slots))


def is_inspection() -> bool:
    """Whether the command looks at a few pages, and so is no crawl to keep or to report on."""
    return launch.command_name() in ("shell", "fetch", "view", "parse", "check")


def replay_folders(settings: BaseSettings) -> list[Path]:
    given = settings["REPLAY_DIR"]
    is_one = isinstance(given, Path) or (isinstance(given, str) and given and Path(given).is_dir())
    names = [given] if is_one else settings.getlist("REPLAY_DIR")
    paths = (Path(text).expanduser().resolve() for name in names if (text := str(name).strip()))
    return list(dict.fromkeys(paths))


def identity_of(spider: Spider) -> dict[str, Any]:
    """What tells one crawl of an ordinary spider from another: its arguments and start URLs.

    Its attributes would not do: they may lack an argument, or hold the time of day.
    """
    given = launch.spider_arguments(spider.crawler)
    identity = {name: _plain(value) for name, value in given.items() if not name.startswith("_")}
    urls = getattr(spider, "start_urls", None)
    if isinstance(urls, list | tuple | set):
        identity["start_urls"] = sorted(map(str, urls))
    return identity


def _plain(value: object) -> object:
    """The same in each run, which `repr` is not if it holds an address."""
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(str(_plain(member)) for member in value)
    return re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))
