"""Decides which crawl this process is part of, and claims its folder."""

from __future__ import annotations

import secrets
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from scrapy import Request, Spider
from scrapy.settings import BaseSettings

from webcrawl.cluster.board import Board
from webcrawl.cluster.rebalance import rebalance
from webcrawl.cluster.workers import assignment, die_with_parent
from webcrawl.components import options
from webcrawl.errors import UserError
from webcrawl.frontier.ledger import Visit
from webcrawl.policies.scope import Bounds
from webcrawl.storage.folder import CrawlFolder, Manifest

if TYPE_CHECKING:
    from webcrawl.cluster.redis_access import RedisAccess


@runtime_checkable
class Configurable(Protocol):
    """A spider whose arguments hold across resumes, and set the crawl's bounds."""

    arguments: dict[str, Any]

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        """Check the arguments over those `saved` by earlier runs, if any. Raises UserError."""

    def open(self) -> None: ...

    def prepare(self, visit: Visit, request: Request) -> None: ...


@dataclass
class Shared:
    """A crawl in Redis, as it was when this process joined it."""

    access: RedisAccess
    name: str
    board: Board


@dataclass
class Opening:
    folder: CrawlFolder
    manifest: Manifest
    bounds: Bounds
    resumed: bool
    #: This worker's, on this machine. The first is the one that the user started.
    number: int
    shared: Shared | None


def open_crawl(spider: Spider, settings: BaseSettings) -> Opening:
    """Nothing is written until the settings and the arguments have passed their checks."""
    options.check_settings(settings)
    workers = options.worker_count(settings)
    assigned = assignment()
    if assigned:
        die_with_parent()
    elif workers > 1:
        _check_workers_are_possible(settings)
    own = spider if isinstance(spider, Configurable) else None
    folder = CrawlFolder(assigned.folder) if assigned else _choose_folder(spider, settings)
    earlier = folder.manifest()
    shared = _join(spider, settings)
    if earlier and earlier.shared != (shared and shared.board.id):
        raise UserError(_mismatch(folder, earlier, shared))
    saved = earlier.arguments if earlier else None
    if shared:
        saved = {**(saved or {}), **shared.board.arguments}
    bounds = _limit_depth(own.configure(saved), settings) if own else Bounds()
    if assigned and earlier:
        return Opening(folder, earlier, bounds, True, assigned.number, shared)
    manifest = folder.claim(spider.name)
    folder.check_free_space(settings.getint("MIN_FREE_DISK"))
    if shared and not manifest.shared:
        manifest.shared, manifest.node = shared.board.id, f"{secrets.token_hex(4)}."
    manifest.arguments, manifest.finished = own.arguments if own else {}, False
    if not earlier:
        manifest.workers = workers
    folder.save(manifest)
    rebalance(folder, manifest, workers)
    return Opening(folder, manifest, bounds, earlier is not None, 0, shared)


def _check_workers_are_possible(settings: BaseSettings) -> None:
    if not {"crawl", "runspider"} & set(sys.orig_argv):
        raise UserError("CRAWL_WORKERS needs the crawl or runspider command, which it runs again")
    if settings.getdict("FEEDS"):
        raise UserError(
            "With CRAWL_WORKERS, a feed must be a local JSON Lines, JSON, CSV or XML file"
        )


def _choose_folder(spider: Spider, settings: BaseSettings) -> CrawlFolder:
    if path := settings["CRAWL_DIR"] or settings["JOBDIR"]:
        return CrawlFolder(Path(path).expanduser())
    if isinstance(spider, Configurable):
        identity = dict(spider.arguments)
    else:
        identity = options.attributes_as_arguments(spider)
    if options.redis_url(settings):
        identity["shared as"] = settings["REDIS_CRAWL"]
    root = Path(settings["CRAWLS_ROOT"]).expanduser()
    return CrawlFolder.for_command(root, spider.name, identity)


def _join(spider: Spider, settings: BaseSettings) -> Shared | None:
    if not (url := options.redis_url(settings)):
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
