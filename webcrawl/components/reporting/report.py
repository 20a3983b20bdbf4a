"""What a person sees: the opening line, progress, and the closing summary."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections import deque
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl import clock
from webcrawl.cluster.workers import ask_for_restart
from webcrawl.components.session import Session
from webcrawl.components.startup import scrapyd_job
from webcrawl.components.throttle import TurnedAway
from webcrawl.frontier.ledger import PAGE
from webcrawl.storage.folder import Status
from webcrawl.terminal.summary import by_cause, parked_urls, progress_line, summary_lines

if TYPE_CHECKING:
    from rich.live import Live

logger = logging.getLogger(__name__)


class Report:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._session = crawler, Session.of(crawler)
        self._began = clock.now()
        self._samples = deque([(self._began, self._session.pages_before)], maxlen=20)
        self._display: Live | None = None
        self._ticker: asyncio.Task[None] | None = None
        # Only the first worker speaks, for all.
        self._silent = bool(self._session.opening.number)
        self._say(self._opening_line())
        if scrapyd_job.is_running() and not self._silent:
            scrapyd_job.pin_version()
            for warning in scrapyd_job.shadowing_warnings():
                self._complain(logging.WARNING, warning)
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)
        crawler.signals.connect(self._set_exit_status, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _opening_line(self) -> str:
        opening, pages = self._session.opening, self._session.pages_before
        path = opening.folder.path
        if (shared := opening.shared) and shared.board.finished:
            return (
                f"Joining the crawl {shared.name} in Redis, which had finished (set REDIS_CRAWL "
                f"to start another); this node's data is in {path}"
            )
        if shared:
            verb = "Joining" if shared.board.members else "Starting"
            return f"{verb} the crawl {shared.name} in Redis; this node's data is in {path}"
        if opening.resumed:
            queued = opening.folder.total().queued
            return f"Resuming the crawl in {path}: {pages:,} pages done, {queued:,} queued"
        return f"Starting a new {'offline ' * opening.replaying}crawl in {path}"

    def _say(self, text: str) -> None:
        settings = self._crawler.settings
        if self._silent:
            return
        if settings["LOG_FILE"]:
            logger.info("%s", text)
        if settings.getbool("LOG_ENABLED"):
            print(text, file=sys.stderr, flush=True)

    def _complain(self, level: int, text: str) -> None:
        """Said by any worker, and with the log switched off too."""
        if self._crawler.settings["LOG_FILE"]:
            logger.log(level, "%s", text)
        print(f"{logging.getLevelName(level).lower()}: {text}", file=sys.stderr, flush=True)

    def _start(self) -> None:
        settings = self._crawler.settings
        interval = settings.getfloat("LOGSTATS_INTERVAL")
        if self._silent:
            on_terminal = sys.stderr.isatty() and settings.getbool("PROGRESS_ENABLED")
            self._route_log(logging.WARNING if on_terminal else logging.NOTSET)
            return
        if sys.stderr.isatty() and settings.getbool("PROGRESS_ENABLED"):
            self._open_display()
            interval = 0.25
        if interval:
            self._ticker = asyncio.create_task(self._tick(interval))

    def _open_display(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._spinner = Spinner("dots")
        console = Console(stderr=True, highlight=False, markup=False)
        self._display = Live(
            self._spinner,
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._display.start()
        self._route_log(logging.WARNING)

    def _route_log(self, level: int) -> None:
        """Send the log through whatever stands for stderr now, so it appears above the display."""
        handler = get_scrapy_root_handler()
        if type(handler) is logging.StreamHandler:
            handler.setStream(sys.stderr)
            handler.setLevel(max(level, handler.level))

    async def _tick(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            total = self._session.total()
            now, pages = clock.now(), total.tally.get(PAGE, 0)
            then, earlier = self._samples[0 if self._display else -1]
            self._samples.append((now, pages))
            line = progress_line(total, (pages - earlier) / (now - then))
            if self._display is None:
                logger.info("%s", line)
            else:
                stopping = "" if self._crawler.engine.running else "Stopping (Ctrl-C to hurry): "
                self._spinner.update(text=stopping + line)
                self._display.refresh()

    async def _close(self, reason: str) -> None:
        session = self._session
        if self._ticker:
            self._ticker.cancel()
        if self._display:
            self._display.stop()
            self._route_log(logging.NOTSET)
        await session.close(reason)
        total = session.total()
        if self._silent:
            if reason == "shutdown" and not session.failure:
                ask_for_restart()
        elif not (session.failure or reason == "shutdown" or self._has_results(total)):
            session.failure = f"Nothing was fetched: {_why_nothing(total)}"
        ending = "Finished" if reason == "finished" else f"Stopped ({reason})"
        lines = [f"{ending} after {clock.now() - self._began:,.1f} s"]
        lines += summary_lines(total, session.notes)
        places = [session.folder.path, *(session.feeds.paths if session.feeds else ())]
        lines.append(f"  {'Data':<9}{', '.join(map(str, places))}")
        if not session.manifest.finished:
            lines.append("Run the same command to carry on.")
        self._say("\n".join(lines))
        if session.failure:
            self._complain(logging.ERROR, session.failure)

    def _set_exit_status(self) -> None:
        if self._session.failure:
            self._crawler.stats.set_value("finish_reason_error", True)

    def _has_results(self, total: Status) -> bool:
        board = self._session.team.node.board if self._session.team else None
        return bool(total.tally.get("items") or total.tally.get(PAGE) or (board and board.pages))


class InspectionReport:
    """For `shell`, `fetch` and the like, whose output and exit status are their own."""

    def __init__(self, crawler: Crawler) -> None:
        self._session = Session.of(crawler)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_exception(self, request: Request, exception: Exception) -> None:
        """The shell passes over an ignored request without a word."""
        if isinstance(exception, TurnedAway) and request.id not in self._session.trips:
            logger.warning("Nothing was fetched: %s", exception)

    async def _close(self, reason: str) -> None:
        await self._session.close(reason)
        total = self._session.total()
        if not any(outcome.startswith(("fetched/", "failed/HTTP")) for outcome in total.tally):
            logger.warning("Nothing was fetched: %s", _why_nothing(total))


def _why_nothing(total: Status) -> str:
    tally = total.tally
    causes = {**by_cause(tally, "failed"), **by_cause(tally, "skipped"), **parked_urls(total)}
    return ", ".join(causes) or ", ".join(by_cause(tally, "fetched")) or "there was no usable seed"
