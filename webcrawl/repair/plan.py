"""Reads a whole crawl folder, changing nothing, and decides what a repair has to do."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from msgspec import Struct

from webcrawl.components.startup.integrity import Evidence
from webcrawl.exchange import WarcPosition
from webcrawl.frontier.store import Store
from webcrawl.repair.files import Damage, inspect
from webcrawl.storage.commits import Commit, open_to_read
from webcrawl.storage.damage import DamageError, new_aside
from webcrawl.storage.folder import CrawlFolder, Manifest, Status
from webcrawl.storage.outputs import KINDS, file_name, last_serial, shortfalls
from webcrawl.terminal.progress import Progress


class WriterPlan(Struct):
    #: An older store can be read, but lacks its latest commits.
    store: Literal["sound", "older", "lost"]
    #: Why it is not sound.
    cause: str
    #: Its last commit, if that is known.
    status: Status | None
    #: The length of each of its files, once they are mended.
    lengths: dict[str, int] = {}
    #: The files that are to be changed.
    damage: dict[str, Damage] = {}
    sound_items: int = 0


class Plan(Struct):
    at: float
    #: Relative to the crawl folder.
    aside: str
    #: "broad" has a link log. "mining" has only plain URLs, and seeds in its arguments.
    spider: Literal["broad", "mining", "other"]
    writers: dict[str, WriterPlan]
    #: What is wrong with the workers' mailbox, if anything is.
    mailbox: str = ""

    @property
    def lengths(self) -> dict[str, int]:
        return {name: n for writer in self.writers.values() for name, n in writer.lengths.items()}

    @property
    def has_lost_queues(self) -> bool:
        return bool(self.mailbox) or any(w.store != "sound" for w in self.writers.values())

    def losses(self, kind: str = "") -> dict[str, Damage]:
        """The files of a kind, such as "items", that have lost committed bytes."""
        return {
            name: damage
            for writer in self.writers.values()
            for name, damage in writer.damage.items()
            if name.startswith(kind) and damage.start is not None
        }

    def has_lost(self, position: WarcPosition) -> bool:
        found = (writer.damage.get(position.file) for writer in self.writers.values())
        return any(damage and damage.covers(position.offset) for damage in found)


def make_plan(folder: CrawlFolder, manifest: Manifest, progress: Progress) -> Plan:
    evidence = Evidence(folder, manifest)
    has_links = manifest.spider == "broad" or (folder.path / "links").exists()
    plan = Plan(
        time.time(),
        str(new_aside(folder.path).relative_to(folder.path)),
        "broad" if has_links else "mining" if manifest.arguments else "other",
        {writer: _judge_store(folder, evidence, writer) for writer in evidence.writers},
    )
    try:
        evidence.check_mailbox()
    except DamageError as error:
        plan.mailbox = error.cause
    done, size = 0, sum(sum(sizes.values()) for sizes in evidence.sizes.values())
    for name, writer in plan.writers.items():
        for read in _inspect_files(folder, evidence, name, writer):
            progress("Checking the files", done := done + read, size)
    return plan


def _judge_store(folder: CrawlFolder, evidence: Evidence, name: str) -> WriterPlan:
    status = evidence.statuses.get(name)
    # After a power cut, a status can be old too.
    if status and evidence.shows_more_than(name, status.lengths):
        status = None
    writer = WriterPlan("lost", "", status)
    try:
        with closing(open_to_read(folder, name, Store)) as store:
            store.verify()
            writer.store = "older" if Commit.of(store).lengths else "lost"
            writer.status = evidence.check_store(name, store).status()
            writer.store = "sound"
    except DamageError as error:
        writer.cause = error.cause
    return writer


def _inspect_files(
    folder: CrawlFolder, evidence: Evidence, name: str, writer: WriterPlan
) -> Iterator[int]:
    """Fill in `writer`, and give the size of each file as it is done."""
    sizes, named = evidence.sizes.get(name, {}), set[str]()

    def note_item(item: object) -> None:
        writer.sound_items += 1
        if isinstance(item, dict) and str(item.get("warc_file")).startswith(f"warc/{name}-"):
            named.add(item["warc_file"])

    if writer.status:
        committed = writer.status.lengths
    else:  # every whole record is kept
        fed = {file: n for file, n in evidence.fed.items() if file.startswith(f"items/{name}-")}
        committed = {file: max(sizes.get(file, 0), fed.get(file, 0)) for file in sizes | fed}
    missed = shortfalls(folder.path, committed)
    for file in sorted(committed | sizes):
        length = committed.get(file, 0)
        if file not in sizes and file not in missed:  # it was moved away
            writer.lengths[file] = length
            continue
        damage = inspect(folder.path / file, length, note_item)
        damage.is_cut |= file in missed
        writer.lengths[file] = damage.length_after(file)
        if damage.holes or damage.is_cut or damage.end < damage.size:
            writer.damage[file] = damage
        yield damage.size
    for kind in KINDS:
        last = last_serial([*writer.lengths, *named], kind)
        is_cut = any(d.is_cut for file, d in writer.damage.items() if file.startswith(kind))
        # Offsets past a cut are still referred to elsewhere, so new records go to a new file.
        if last is not None and (is_cut or not writer.status):
            writer.lengths[file_name(kind, name, last + 1)] = 0
