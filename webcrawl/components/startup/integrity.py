"""Compares each worker's store with the rest of the folder, before anything there is changed.

Opening a store cuts the files back to its lengths, so it must not be older than they are.
"""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Container, Mapping
from contextlib import closing, suppress
from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl import clock
from webcrawl.errors import UserError
from webcrawl.feeds.state import State
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import decode_host
from webcrawl.frontier.store import Store
from webcrawl.outcome import Group
from webcrawl.storage.commits import Commit, open_to_read, rolled_back
from webcrawl.storage.damage import DamageError, keep_bytes, new_aside
from webcrawl.storage.disk import copy_of_database
from webcrawl.storage.folder import CrawlFolder, Manifest, Status
from webcrawl.storage.itemlog import item_lengths
from webcrawl.storage.outputs import shortfalls, sizes_on_disk

logger = logging.getLogger(__name__)

#: Exists from the first change that a repair makes until its last.
REPAIR_PLAN = "repairing.json"
#: Seconds. A file that was written so long after its status has probably seen later commits.
_LONGEST_COMMIT = 30


class Evidence:
    """What a folder shows of its commits, apart from its stores."""

    def __init__(self, folder: CrawlFolder, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self.statuses, self.sizes = folder.statuses(), sizes_on_disk(folder.path)
        # A run that closed in good order left nothing uncommitted, unless a worker was killed.
        is_closed = manifest.ending in ("incomplete", "stopped") and manifest.workers == 1
        self._has_no_tails = manifest.finished or is_closed
        stores = {path.parent.name for path in folder.path.glob("state/*/CURRENT")}
        torn = {path.stem for path in folder.path.glob("status/*.json")}
        #: Those that have left a trace. One that was killed as it started may have left none.
        self.writers = sorted({*stores, *torn, *self.sizes})
        #: How much of each item file has gone to a feed.
        self.fed: dict[str, int] = {}
        with suppress(UserError):  # it is reported if a feed is asked for
            for progress in State(folder.path).feeds().values():
                done = progress.contents.lengths if progress.contents else {}
                for name, length in (progress.appending or done).items():
                    self.fed[name] = max(length, self.fed.get(name, 0))

    def check_store(self, writer: str, store: Store) -> Commit:
        """Raises DamageError if it has lost commits."""
        commit, status = Commit.of(store), self.statuses.get(writer)
        if status and (commit.is_behind(status) or self._lacks_queued(store, commit, status)):
            raise rolled_back(self._folder, writer, f"status/{writer}.json")
        if source := self.shows_more_than(writer, commit.lengths):
            raise rolled_back(self._folder, writer, source)
        return commit

    def shows_more_than(self, writer: str, lengths: Mapping[str, int]) -> str | None:
        """The file, other than a status, that shows items past `lengths` to be committed."""
        for name, size in item_lengths(self.sizes.get(writer, {})).items():
            if self.fed.get(name, 0) > lengths.get(name, 0):
                return "feeds.json"
            if self._has_no_tails and size > lengths.get(name, 0):
                return name
        return None

    def _lacks_queued(self, store: Store, commit: Commit, status: Status) -> bool:
        """For commits that have no numbers. URLs leave a queue only by being counted."""
        if commit.number or self._manifest.shared:
            return False
        if commit.tally != status.tally:
            answers = ("responses/", "unanswered/", Group.SKIPPED, "revisits/")
            before, after = (
                sum(count for name, count in tally.items() if name.startswith(answers))
                for tally in (commit.tally, status.tally)
            )
            return before < after and commit.lengths == status.lengths
        return count_queued(store) < status.queued

    def check_mailbox(self) -> None:
        """It holds the links that are on their way between workers."""
        has_mailed = any(status.tally for name, status in self.statuses.items() if name != "0")
        path = self._folder.mailbox_path
        if not path.exists():
            if has_mailed and not self._manifest.shared:
                raise DamageError(self._folder.path, f"{path} is missing")
            return
        try:
            with (
                copy_of_database(path) as copy,
                closing(sqlite3.connect(Path(copy, path.name))) as db,
            ):
                is_sound = db.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except sqlite3.DatabaseError:
            is_sound = False
        if not is_sound:
            raise DamageError(self._folder.path, f"{path} is damaged")


def check_folder(folder: CrawlFolder, manifest: Manifest) -> None:
    """Raises DamageError, or else brings each status up to its store."""
    if (folder.path / REPAIR_PLAN).exists():
        raise DamageError(folder.path, f"A repair of {folder.path} was interrupted")
    evidence, commits = Evidence(folder, manifest), {}
    for writer in evidence.writers:
        with closing(open_to_read(folder, writer, Store)) as store:
            commits[writer] = evidence.check_store(writer, store)
        for cause in shortfalls(folder.path, commits[writer].lengths).values():
            raise DamageError(folder.path, cause)
    evidence.check_mailbox()
    for writer, commit in commits.items():
        status = evidence.statuses.get(writer)
        sizes = evidence.sizes.get(writer, {})
        written_at = max(((folder.path / name).stat().st_mtime for name in sizes), default=0)
        if not status or written_at > status.at + _LONGEST_COMMIT:
            _keep_uncommitted(folder, commit, sizes)
        # Feeds learn of a worker that no longer runs only from its status.
        if commit.lengths != (status.lengths if status else {}):
            folder.publish(writer, commit.status(clock.now()))


def _keep_uncommitted(folder: CrawlFolder, commit: Commit, sizes: Mapping[str, int]) -> None:
    """With no status, or an old one, what is about to be cut off may have been committed."""
    aside = new_aside(folder.path)
    for name, size in sizes.items():
        keep_bytes(folder.path / name, commit.lengths.get(name, 0), size, aside)
    if commit.lengths and aside.exists():
        logger.warning("What the files hold past the store's last commit is kept in %s", aside)


def count_queued(store: Store, shards: Container[int] = range(256)) -> int:
    hosts = (
        decode_host(saved) for key, saved in store.scan(keys.HOSTS) if key[keys.SHARD] in shards
    )
    return sum(size for host in hosts for size, _ in host.lanes)


def report_damage_once(crawler: Crawler) -> None:
    """Damage that a read finds later fails the next commit, which reports it without a trace."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], DamageError))

    def add_filter() -> None:
        if handler := get_scrapy_root_handler():
            handler.addFilter(is_news)

    # Scrapy replaces its handler once the extensions are built.
    crawler.signals.connect(add_filter, signals.spider_opened, weak=False)
