"""Brings each worker's store in line with the mended files."""

from __future__ import annotations

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TypeVar

from webcrawl.cluster.mailbox import Mailbox
from webcrawl.cluster.rebalance import shares
from webcrawl.display import timestamp
from webcrawl.frontier import keys
from webcrawl.frontier.records import State
from webcrawl.frontier.versions import GONE
from webcrawl.outcome import COUNTED, Outcome
from webcrawl.repair.broad import BroadFrontier, log_links
from webcrawl.repair.plan import Plan, WriterPlan
from webcrawl.repair.sources import HAS_LINKS, Sources, document_in
from webcrawl.repair.workers import Worker
from webcrawl.storage.disk import sync_folder
from webcrawl.storage.folder import CrawlFolder, Manifest, Status
from webcrawl.storage.itemlog import iter_lines
from webcrawl.storage.links import iter_links
from webcrawl.storage.warc import iter_responses
from webcrawl.terminal.progress import Progress

_T = TypeVar("_T")


@dataclass
class Result:
    statuses: dict[str, Status] = field(default_factory=dict)
    #: The pages that will be read again for their items.
    again: int = 0
    #: Pages that are not in the archive, and those of them that are not in the link log either.
    unread_pages: int = 0
    unlinked_pages: int = 0
    #: Why the seeds could not be read, if they could not.
    seed_problems: list[str] = field(default_factory=list)
    #: Only the spider's own code can find its requests again.
    starts_over: bool = False


class Rebuild:
    """It starts from the old stores, which it does not change, so it can be run again."""

    def __init__(
        self, folder: CrawlFolder, manifest: Manifest, plan: Plan, progress: Progress
    ) -> None:
        self._folder, self._manifest, self._plan, self._progress = folder, manifest, plan, progress
        self._old = folder.path / plan.aside / "state"
        self._result = Result()
        # One worker's older store is a whole earlier state of the crawl. Those of several are not.
        can_go_back = [writer.store for writer in plan.writers.values()] == ["older"]
        is_rebuilt = plan.spider == "broad" or manifest.shared or can_go_back
        self._result.starts_over = plan.has_lost_queues and not is_rebuilt

    def run(self) -> Result:
        self._move_old_stores()
        scratch = self._old / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        with ExitStack() as stack:
            self._sources = stack.enter_context(closing(Sources(scratch)))
            self._workers = [stack.enter_context(closing(one)) for one in self._open_workers()]
            self._owners = {shard: worker for worker in self._workers for shard in worker.shards}
            self._amend()
            for worker in self._workers:
                self._result.statuses[worker.name] = worker.commit(self._plan.at)
        shutil.rmtree(scratch)
        sync_folder(self._folder.path / "state")
        return self._result

    def _move_old_stores(self) -> None:
        folder, plan = self._folder, self._plan
        self._old.parent.mkdir(parents=True, exist_ok=True)
        for private in self._old, folder.path / "state":
            private.mkdir(0o700, exist_ok=True)
        paths = [folder.state_path(name) for name in plan.writers]
        if plan.mailbox or self._result.starts_over:
            paths += folder.path.glob(f"state/{folder.mailbox_path.name}*")
        for path in paths:
            if path.exists() and not (self._old / path.name).exists():
                shutil.move(path, self._old / path.name)
        for changed in self._old, self._old.parent, folder.path / "state":
            sync_folder(changed)
        if not self._manifest.shared and plan.writers.keys() - {"0"}:
            asyncio.run(Mailbox(folder.mailbox_path).close())

    def _open_workers(self) -> Iterator[Worker]:
        assigned = shares(self._manifest, self._manifest.workers)
        for name in sorted({*assigned, *self._plan.writers}):
            plan = self._plan.writers.get(name) or WriterPlan("lost", "", None)
            base = None if plan.store == "lost" or self._result.starts_over else self._old / name
            yield Worker(self._folder, name, plan, base, set(assigned.get(name, ())))

    def _amend(self) -> None:
        plan = self._plan
        for worker in self._workers if plan.losses("warc") else ():
            worker.forget_lost_responses(plan)
        if plan.has_lost_queues:
            self._read_archive()
        if self._manifest.shared:
            self._amend_node()
        elif plan.spider == "broad":
            self._amend_broad()
        else:
            self._amend_other()

    def _read_archive(self) -> None:
        for worker in self._workers:
            responses = iter_responses(self._folder.path, worker.plan.lengths)
            for found in self._counted("Reading the archive", responses):
                self._sources.add_answer(found)
                is_whole = found.kind == "response" and found.status == 200 and not found.truncated
                if is_whole and not worker.is_sound and not found.url.endswith("/robots.txt"):
                    worker.add_payload(found)
                    worker.save_if_full()

    def _amend_node(self) -> None:
        """Its frontier is in Redis."""
        for worker in self._workers:
            if not worker.is_sound:
                worker.store.put(keys.LAST_TRANSACTION, None)
            if worker.plan.status is None:
                found = map(document_in, iter_lines(self._folder.path, worker.plan.lengths))
                kinds = Counter(one.kind for one in found if one and one.change == "new")
                for kind, count in kinds.items():
                    worker.tally[COUNTED[kind]] = count

    def _amend_broad(self) -> None:
        plan, path, sources = self._plan, self._folder.path, self._sources
        if not (plan.has_lost_queues or plan.losses("items") or plan.losses("links")):
            return
        for line in self._counted("Reading the items", iter_lines(path, plan.lengths)):
            if logged := document_in(line):
                sources.add_document(logged)
            elif plan.has_lost_queues or plan.losses("items"):
                # A pipeline has reshaped it, so its page will seem to have no item.
                self._note_logged(line)
        for worker in self._workers:
            if plan.losses("items") or not worker.is_sound:
                self._queue_itemless(worker)
        if plan.has_lost_queues or plan.losses("links"):
            self._restore_links()
        if not plan.has_lost_queues:
            return
        frontier = BroadFrontier(path, self._manifest, sources, self._owners)
        frontier.mark_documents()
        self._offer_answers()
        frontier.add_seeds(self._result.seed_problems.append)
        for page in self._counted("Reading the links", iter_links(path, plan.lengths)):
            frontier.follow_logged(page)
        for key, logged in self._counted("Reading the pages", sources.documents()):
            frontier.read_document(key, logged)
        frontier.recount(self._workers)
        self._result.unread_pages = frontier.unread_pages

    def _restore_links(self) -> None:
        path, sources, worker = self._folder.path, self._sources, self._workers[0]

        def mark_logged(after: dict[str, int]) -> None:
            for page in iter_links(path, self._plan.lengths, after):
                sources.mark(HAS_LINKS + keys.plain_key(page.url))

        mark_logged({})
        before = self._plan.lengths
        pages = (
            logged
            for key, logged in self._counted("Restoring the links", sources.documents())
            if logged.kind == "page"
            and logged.change != GONE
            and not sources.is_marked(HAS_LINKS + key)
        )
        worker.plan.lengths, self._result.unlinked_pages = log_links(
            path, worker.name, worker.plan.lengths, pages
        )
        mark_logged(before)

    def _queue_itemless(self, worker: Worker) -> None:
        for key, record in worker.records():
            if record.outcome in COUNTED.values():
                logged = self._sources.document(key)
                if not logged or logged.fetched_at < timestamp(record.fetched_at):
                    worker.visit_again(key, record)
                    self._result.again += 1

    def _offer_answers(self) -> None:
        """What was fetched, but is not known to have been dealt with, need not be fetched again."""
        for key, answer in self._sources.answers():
            worker = self._owners[key[keys.SHARD]]
            record = worker.record(key)
            is_open = record is None or record.state is State.QUEUED
            # A redirect's cookie is blanked in the archive, and its target may need it.
            is_wanted = not (answer.location or answer.url.endswith("/robots.txt"))
            if is_open and is_wanted and not worker.is_sound:
                worker.read_back(key, answer.archived)
                worker.save_if_full()

    def _amend_other(self) -> None:
        """These items do not name their pages. So pages are read again, and repeats dropped."""
        plan, result = self._plan, self._result
        reads_all_again = plan.spider == "mining" and bool(plan.losses("items"))
        for worker in self._workers if reads_all_again else ():
            worker.logged.clear()
            for key, record in worker.records():
                if record.outcome is Outcome.PAGE:
                    worker.visit_again(key, record)
                    result.again += 1
        for worker in self._workers:
            since = {} if reads_all_again else worker.base.lengths
            if reads_all_again or not worker.is_sound:
                for line in iter_lines(self._folder.path, worker.plan.lengths, since):
                    self._note_logged(line)
        if plan.spider == "mining" and plan.has_lost_queues:
            self._offer_answers()
            self._workers[0].base.notes["seeding"] = b""  # the next run reads the seeds again
            if self._manifest.arguments.get("seeds") == "-":
                result.seed_problems.append("they came from standard input")

    def _note_logged(self, line: bytes) -> None:
        for worker in self._workers:  # any of them may own its host by now
            worker.logged.add(line.lstrip())
            worker.save_if_full()

    def _counted(self, stage: str, things: Iterable[_T]) -> Iterator[_T]:
        for number, thing in enumerate(things):
            if number % 1000 == 0:
                self._progress(stage, number, 0)
            yield thing
