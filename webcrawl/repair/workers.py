"""The workers' stores while they are being rebuilt."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from webcrawl.components.archive import decode_original, payload_key
from webcrawl.components.startup.integrity import count_queued
from webcrawl.components.startup.logged_items import LoggedItems
from webcrawl.errors import UserError
from webcrawl.exchange import parse_headers
from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.records import (
    Archived,
    Entry,
    Progress,
    UrlRecord,
    decode_progress,
    decode_url,
    encode,
)
from webcrawl.frontier.store import Store
from webcrawl.outcome import Group, Outcome
from webcrawl.politeness.delays import Politeness
from webcrawl.repair.plan import Plan, WriterPlan
from webcrawl.storage.commits import COMMIT_KEY, Commit
from webcrawl.storage.disk import sync_folder
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.warc import ArchivedResponse, read_exchange
from webcrawl.urls import host_of

#: Ahead of all other entries, so that a page budget goes first to pages that had spent it.
AGAIN = 1
#: The counts that describe what a store holds, and so have to come from the store.
_OUTCOMES = *Group, "unreadable/", "start items"


class Worker:
    """Works on a copy of the old store, or on an empty one. The old one stays as it is."""

    def __init__(
        self, folder: CrawlFolder, name: str, plan: WriterPlan, base: Path | None, shards: set[int]
    ) -> None:
        self._folder, self.name, self.plan, self.shards = folder, name, plan, shards
        self.is_sound = plan.store == "sound" and base is not None
        path = folder.state_path(name)
        shutil.rmtree(path, ignore_errors=True)
        if base:
            shutil.copytree(base, path, copy_function=_copy)
        self.store = Store(path)
        self.base = Commit.of(self.store)
        self.tally = Counter(self.base.tally)
        for counter, count in plan.status.tally.items() if plan.status else ():
            if not (shards and counter.startswith(_OUTCOMES)):
                self.tally[counter] = count
        self.tally["items"] = plan.sound_items
        self.logged = LoggedItems(self.store, self.tally)
        self.frontier = Frontier(self.store, lambda _: Politeness())
        self.frontier.open(shards, 0.0)

    def save_if_full(self) -> None:
        if self.store.needs_commit:
            self.save()

    def save(self) -> None:
        self.frontier.compact()
        self.store.commit()

    def record(self, key: bytes) -> UrlRecord | None:
        return decode_url(saved) if (saved := self.store.get(key)) else None

    def records(self) -> Iterator[tuple[bytes, UrlRecord]]:
        self.save()
        for key, saved in self.store.scan(keys.URLS):
            if key[keys.SHARD] in self.shards:
                yield key, decode_url(saved)
                self.save_if_full()

    def put_record(self, key: bytes, record: UrlRecord) -> None:
        """Mark a URL as visited, whatever the store knew of it."""
        host = self.frontier.hosts[host_of(record.url)]
        self._forget(key, record.url)
        self.frontier.seen.add(key, encode(record))
        if outcome := record.outcome:
            self.tally[outcome] += 1
            host.pages += outcome == Outcome.PAGE

    def visit_again(self, key: bytes, record: UrlRecord) -> None:
        """Queue a fetched URL as if it were new. It is read from the archive if it can be."""
        self._forget(key, record.url)
        self.store.put(keys.in_table(keys.VERSIONS, key), None)
        entry = Entry(record.url, record.depth, AGAIN, record.via, record.found_at, record.lane)
        entry.hints = record.hints
        self.frontier.push(self.frontier.hosts[host_of(record.url)], entry, key, known=False)
        if record.archived:
            self.read_back(key, Archived(record.archived, record.checksum))

    def read_back(self, key: bytes, archived: Archived) -> None:
        """Have the next visit to a URL take this response, in place of asking the site."""
        if self._can_read(archived):
            self.store.put(keys.in_table(keys.PROGRESS, key), encode(Progress(archived=archived)))

    def _forget(self, key: bytes, url: str) -> None:
        host = self.frontier.hosts[host_of(url)]
        self.frontier.hosts.changed(host)
        if self.store.get(keys.in_table(keys.PROGRESS, key)):
            self.store.put(keys.in_table(keys.PROGRESS, key), None)
        if (record := self.record(key)) is None:
            return
        if record.place and self.store.get(place := keys.QUEUES + host.id + record.place):
            host.queues[record.place[0]].remove(self.store, place)
        if outcome := record.outcome:
            self.tally[outcome] -= 1
            host.pages -= outcome == Outcome.PAGE

    def _can_read(self, archived: Archived) -> bool:
        with suppress(UserError):
            return bool(read_exchange(self._folder.path, archived.position, 0))
        return False

    def add_payload(self, found: ArchivedResponse) -> None:
        """So that the same bytes are not archived again."""
        encoding = parse_headers(found.head).get(b"content-encoding", [b""])[-1]
        if not self.store.get(key := payload_key(found.digest, encoding)):
            self.store.put(key, encode((found.position, found.url, found.date)))

    def forget_lost_responses(self, plan: Plan) -> None:
        """Nothing that is written from now on may refer to a record that is gone."""
        for key, saved in self.store.scan(keys.PAYLOADS):
            if not key.endswith(b"rendering") and plan.has_lost(decode_original(saved)[0]):
                self.store.put(key, None)
                self.save_if_full()
        for key, saved in self.store.scan(keys.PROGRESS):
            progress = decode_progress(saved)
            if progress.archived and not self._can_read(progress.archived):
                self.store.put(key, encode(replace(progress, archived=None)))
        for key, record in self.records():
            if record.archived and plan.has_lost(record.archived):
                self.store.put(key, encode(replace(record, archived=None)))

    def commit(self, at: float) -> Status:
        self.save()
        number = max(self.base.number, self.plan.status.commit if self.plan.status else 0) + 1
        tally = {name: count for name, count in self.tally.items() if count}
        commit = Commit(self.plan.lengths, tally, self.base.notes, number, at)
        self.store.write({COMMIT_KEY: encode(commit)})
        self.store.sync()
        status = commit.status(at)
        status.queued = count_queued(self.store, self.shards)
        status.hosts = self.frontier.live_hosts
        return status

    def close(self) -> None:
        self.frontier.seen.close()
        self.store.close()


def _copy(source: str, target: str) -> None:
    """RocksDB never changes a table file, so those can be shared."""
    if source.endswith(".sst"):
        with suppress(OSError):
            return os.link(source, target)
    shutil.copyfile(source, target)
    return sync_folder(Path(target))
