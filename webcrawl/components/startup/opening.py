"""Decides which crawl this process is part of, and claims its folder."""

from __future__ import annotations

import re
import secrets
import sys
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from webcrawl import defaults
from webcrawl.bounds import Bounds
from webcrawl.cluster.rebalance import rebalance
from webcrawl.cluster.scrapy_redis import redis_url
from webcrawl.cluster.team import Shared
from webcrawl.cluster.workers import assignment, die_with_parent
from webcrawl.components.internals import launch
from webcrawl.components.startup import integrity, options, saved_settings, scrapyd_job
from webcrawl.components.startup.setting_checks import check_spelling
from webcrawl.errors import UserError
from webcrawl.frontier import keys
from webcrawl.storage.disk import write_json
from webcrawl.storage.folder import CrawlFolder, Manifest

_USERINFO = re.compile(r"//[^/@,]*@")
#: Keeps a replay from being resumed as a crawl, which would go to the sites.
_REPLAY_MARK = "replay-of.json"
_LIMITING = (
    *("DEPTH_LIMIT", "URLLENGTH_LIMIT", "ALLOWED_NETWORKS"),
    *("ROBOTSTXT_OBEY", "ROBOTSTXT_USER_AGENT", "USER_AGENT"),
)
_NOT_LIMITING = "seeds", "max_pages", "max_pages_per_host"


@runtime_checkable
class Configurable(Protocol):
    """A spider whose arguments hold across resumes, and set the crawl's bounds."""

    arguments: dict[str, Any]

    def identity(self) -> tuple[dict[str, Any], bool]: ...
    def configure(self, saved: dict[str, Any] | None) -> Bounds: ...
    def open(self) -> None: ...


@dataclass
class Opening:
    """The crawl that this process has opened, and its part in it."""

    folder: CrawlFolder
    manifest: Manifest
    bounds: Bounds
    resumed: bool
    #: This worker's, on this machine. The first is the one that the user started.
    number: int
    shared: Shared | None
    #: Its answers come from the archives in REPLAY_DIR.
    replaying: bool
    #: It is the throwaway crawl of a command such as `shell` or `parse`.
    inspecting: bool

    @cached_property
    def is_alone(self) -> bool:
        """A worker of an earlier run counts too, as it may have left links for this one."""
        others = self.folder.statuses().keys() - {self.manifest.writer(self.number)}
        return not (self.shared or self.manifest.workers > 1 or others)


def open_crawl(spider: Spider, settings: BaseSettings) -> Opening:
    """Nothing is written until the settings and the arguments have passed their checks."""
    workers = options.worker_count(settings)
    assigned = assignment()
    if assigned:
        die_with_parent()
    elif workers > 1:
        _check_workers_are_possible(settings)
    own = spider if isinstance(spider, Configurable) else None
    if own:
        check_spelling(settings)
    sources, inspecting = options.replay_folders(settings), options.is_inspection()
    folder = CrawlFolder(assigned.folder) if assigned else _await_folder(spider, settings)
    earlier = folder.manifest()
    _check_replay(folder, earlier, sources)
    shared = _join(spider, settings)
    if earlier and earlier.shared != (shared and shared.board.id):
        raise UserError(_mismatch(folder, earlier, shared))
    # A replay and an inspection need no seeds, just as a resume needs none.
    saved = earlier.arguments if earlier else {} if sources or inspecting else None
    if shared:
        seeds = {name: value for name, value in (saved or {}).items() if name == "seeds"}
        saved = {**seeds, **shared.board.arguments}
    bounds = _limit_depth(own.configure(saved), settings) if own else Bounds()
    integrity.report_damage_once(spider.crawler)
    if assigned and earlier:
        return Opening(folder, earlier, bounds, True, assigned.number, shared, bool(sources), False)
    manifest = folder.claim(spider.name)
    integrity.check_folder(folder, manifest)
    check_free_space(folder, settings)
    if shared and not manifest.shared:
        manifest.shared, manifest.node = shared.board.id, f"{secrets.token_hex(4)}."
    manifest.arguments = dict(own.arguments) if own else {}
    manifest.finished, manifest.ending = False, None
    saved_settings.save(settings.getdict("SAVED_SETTINGS"), folder, manifest)
    if given := manifest.arguments.get("seeds"):  # others may read the manifest
        manifest.arguments["seeds"] = without_passwords(given)
    if not earlier:
        manifest.workers = workers
    if sources:
        write_json(folder.path / _REPLAY_MARK, list(map(str, sources)), durable=True)
    folder.save(manifest)
    rebalance(folder, manifest, workers)
    resumed = earlier is not None
    return Opening(folder, manifest, bounds, resumed, 0, shared, bool(sources), inspecting)


def folder_for(crawler: Crawler, settings: BaseSettings) -> CrawlFolder:
    assert crawler.spider is not None
    assigned = assignment()
    return CrawlFolder(assigned.folder) if assigned else _choose_folder(crawler.spider, settings)


def rules_of(spider: Configurable | None, settings: BaseSettings) -> bytes:
    """A hash of all that can keep a URL out. A change in it may let one in."""
    given = spider.identity()[0] if spider else {}
    rules = sorted((name, value) for name, value in given.items() if name not in _NOT_LIMITING)
    return keys.digest(str([rules, *map(settings.get, _LIMITING)]))


def without_passwords(text: str, instead: str = "//") -> str:
    return _USERINFO.sub(instead, text)


def check_free_space(folder: CrawlFolder, settings: BaseSettings) -> None:
    """Only the default gives way on a small disk."""
    reserve = settings.getint("MIN_FREE_DISK")
    typed = settings.getpriority("MIN_FREE_DISK") == SETTINGS_PRIORITIES["cmdline"]
    folder.check_free_space(reserve, fit_to_disk=reserve == defaults.MIN_FREE_DISK and not typed)


def _check_replay(folder: CrawlFolder, earlier: Manifest | None, sources: list[Path]) -> None:
    was_replay = (folder.path / _REPLAY_MARK).exists()
    if earlier and was_replay and not sources:
        raise UserError(f"{folder.path} holds a replay: set REPLAY_DIR, or name a new CRAWL_DIR")
    if earlier and sources and not was_replay:
        raise UserError(f"{folder.path} holds a crawl, and a replay needs a CRAWL_DIR of its own")
    if sources:
        from webcrawl.storage.captures import archived_lengths

        for source in sources:
            archived_lengths(source)


def _check_workers_are_possible(settings: BaseSettings) -> None:
    if not {"crawl", "runspider"} & set(sys.orig_argv):
        raise UserError("CRAWL_WORKERS needs the crawl or runspider command, which it runs again")
    if settings.getdict("FEEDS"):
        raise UserError(
            "With CRAWL_WORKERS, a feed must be a local JSON Lines, JSON, CSV or XML file"
        )


def _await_folder(spider: Spider, settings: BaseSettings) -> CrawlFolder:
    """Nobody is there to try again if a job starts while the one it replaces is still stopping."""
    seconds = scrapyd_job.SECONDS_TO_WAIT_FOR_FOLDER if scrapyd_job.is_running() else 0
    deadline = time.monotonic() + seconds
    while True:
        folder = _choose_folder(spider, settings)
        if time.monotonic() >= deadline or not (folder.manifest() and folder.is_claimed()):
            return folder
        time.sleep(0.2)


def _choose_folder(spider: Spider, settings: BaseSettings) -> CrawlFolder:
    job_dir = settings["JOBDIR"]
    # scrapyd makes one up for each job, so no job would find the one before it.
    if job_dir and Path(job_dir).name == launch.spider_arguments(spider.crawler).get("_job"):
        job_dir = None
    if path := settings["CRAWL_DIR"] or job_dir:
        return CrawlFolder(Path(path).expanduser())
    if isinstance(spider, Configurable):
        identity, reopens = spider.identity()
    else:
        identity, reopens = options.identity_of(spider), False
    if redis_url(settings):
        identity["shared as"] = settings["REDIS_CRAWL"]
    if sources := options.replay_folders(settings):
        identity["replay of"] = sorted(map(str, sources))
    root = Path(settings["CRAWLS_ROOT"]).expanduser()
    if scrapyd_job.is_running():
        root = scrapyd_job.crawls_root(settings)
    return CrawlFolder.for_command(root, spider.name, identity, even_finished=reopens)


def _join(spider: Spider, settings: BaseSettings) -> Shared | None:
    if not (url := redis_url(settings)):
        return None
    from webcrawl.cluster.redis_access import RedisAccess

    access = RedisAccess(url, settings.getdict("REDIS_PARAMS"))
    name = settings["REDIS_CRAWL"] or spider.name
    return Shared(access, name, access.join(name))


def _mismatch(folder: CrawlFolder, earlier: Manifest, shared: Shared | None) -> str:
    if not shared:
        return f"{folder.path} is one node of a crawl in Redis: set REDIS_URL"
    if not earlier.shared:
        return f"{folder.path} holds a crawl that does not use Redis: name a new CRAWL_DIR"
    return (
        f"{folder.path} belongs to another crawl than the {shared.name} now in Redis: "
        "check REDIS_URL and REDIS_CRAWL, or name a new CRAWL_DIR"
    )


def _limit_depth(bounds: Bounds, settings: BaseSettings) -> Bounds:
    limit = settings.getint("DEPTH_LIMIT")
    if limit and (bounds.max_depth is None or limit < bounds.max_depth):
        return replace(bounds, max_depth=limit)
    return bounds
