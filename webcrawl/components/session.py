"""The running crawl, as features, spiders and pipelines see it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from webcrawl.cluster.board import Member
from webcrawl.components.archive import Archive
from webcrawl.components.preflight import Preflight
from webcrawl.components.startup.opening import Opening
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, Original
from webcrawl.extraction.page import Document
from webcrawl.frontier.hooks import FrontierHooks
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.visit import Links, Visit
from webcrawl.items import Page
from webcrawl.politeness.robots import RobotsRules
from webcrawl.storage.folder import Status

logger = logging.getLogger(__name__)


class Hooks(FrontierHooks):
    """Each is a list of functions, called in order. features/base.py describes them."""

    def __init__(self) -> None:
        super().__init__()
        self.may_start: list[Callable[[float], bool]] = []
        self.prepare: list[Callable[[Visit, Request], None]] = []
        self.find_original: list[Callable[[Visit, Exchange], Original | None]] = []
        self.claim: list[Callable[[Visit, Response], Any]] = []
        self.read_page: list[Callable[[Visit, Document, Page], None]] = []
        self.admit_links: list[Callable[[Visit, Links], bool | None]] = []
        self.robots_fetched: list[Callable[[Host, str, RobotsRules], None]] = []
        self.wants_file: list[Callable[[str], bool]] = []
        self.link_priority: list[Callable[[int, int], int]] = []
        self.has_work: list[Callable[[], bool]] = []
        self.shared_counts: list[Callable[[], Mapping[str, int]]] = []
        self.peers_reported: list[Callable[[Mapping[str, Member]], None]] = []
        self.report: list[Callable[[], Iterable[tuple[str, str]]]] = []
        self.close: list[Callable[[], Awaitable[object]]] = []


class Session:
    """All that parts outside the kernel may use. `Run` opens it, commits it and closes it."""

    def __init__(
        self,
        crawler: Crawler,
        opening: Opening,
        state: CrawlState,
        hooks: Hooks,
        preflight: Preflight,
    ) -> None:
        self._crawler, self._checkpoint = crawler, state.checkpoint
        self.opening, self.hooks, self.preflight = opening, hooks, preflight
        self.frontier, self.admission, self.visits = state.frontier, state.admission, state.visits
        #: Committed with the crawl: this worker's counts, small values by name, and its files.
        self.tally, self.notes = state.tally, state.checkpoint.notes
        self.outputs = state.checkpoint.outputs
        self.archive = Archive(state.checkpoint, crawler.settings, self.fail)
        #: The visits in progress, by the id of their request.
        self.by_request: dict[int, Visit] = {}
        #: Set it to have a commit now, and not at the next interval.
        self.commit_due = asyncio.Event()
        #: Why the run failed, if it did, and whether anything may still be committed.
        self.failure: str | None = None
        self.may_commit = True
        self._tasks: set[asyncio.Task[None]] = set()
        vars(crawler)["webcrawl_session"] = self

    @staticmethod
    def of(crawler: Crawler) -> Session:
        session: Session = vars(crawler)["webcrawl_session"]
        return session

    def visit_of(self, result: Response | Failure | None) -> Visit | None:
        request = getattr(result, "request", None)
        return self.by_request.get(request.id) if request is not None else None

    def total(self, *, committed: bool = False) -> Status:
        """The counts of all the folder's workers. The others' are as of their last commits."""
        own, frontier = self._checkpoint.status, self.frontier
        if not committed:
            own = Status(0, own.lengths, self.tally, frontier.queued, frontier.live_hosts)
        statuses = {} if self.opening.is_alone else self.opening.folder.statuses()
        return Status.sum((statuses | {self.outputs.writer: own}).values())

    def start_task(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If it raises, the crawl fails."""

        def check(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.fail(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(check)
        return task

    def fail(self, error: Exception) -> None:
        """Stop at once and commit nothing more, so that nothing unwritten is acknowledged."""
        self.may_commit = False
        if not isinstance(error, OSError | UserError):
            logger.error("Internal error", exc_info=error)
        message = f"A write failed: {error}" if isinstance(error, OSError) else str(error)
        reason = "write_failed" if isinstance(error, OSError) else "error"
        self.stop(reason, message or type(error).__name__, "fast")

    def stop(self, reason: str, failure: str | None = None, mode: Any = "graceful") -> None:
        self.failure = self.failure or failure
        engine = self._crawler.engine
        if engine.running or mode == "fast":
            self.start_task(
                engine.close_spider_async(reason=reason, mode=mode, error=bool(failure))
            )


class Component:
    """Anything that Scrapy builds, or that needs its crawler and the session."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @cached_property
    def _session(self) -> Session:
        return Session.of(self._crawler)
