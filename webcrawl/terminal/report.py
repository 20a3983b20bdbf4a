"""What a person sees: the opening line, progress, and the closing summary."""

from __future__ import annotations

import asyncio
import logging
import signal
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl import clock
from webcrawl.cluster.workers import ask_for_restart
from webcrawl.components.internals import launch
from webcrawl.components.session import Session
from webcrawl.components.startup import scrapyd_job
from webcrawl.components.startup.opening import Configurable
from webcrawl.components.throttle import OutcomeError
from webcrawl.display import counted, printable
from webcrawl.frontier.visits import PAGE
from webcrawl.terminal.carry_on import carry_on
from webcrawl.terminal.summary import progress_line, summary_lines

if TYPE_CHECKING:
    from rich.live import Live

logger = logging.getLogger(__name__)

_INCOMPLETE = 3
#: The reasons for closing that the ending's own word says enough about.
_ENDINGS = "finished", "incomplete", "shutdown"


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
        if earlier := self._session.folder.follows:
            self._say(f"To go on with the last one instead: {carry_on(crawler, earlier)}")
        if scrapyd_job.is_running() and not self._silent:
            scrapyd_job.pin_version()
            for warning in scrapyd_job.shadowing_warnings():
                self._complain(logging.WARNING, warning)
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)
        # A stop that no signal asked for is given Ctrl-C's status.
        self._command, self._signal = launch.command(), int(signal.SIGINT)
        launch.on_stop_signal(self._note_signal)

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

    async def _close(self, reason: str, error: bool) -> None:
        session = self._session
        if self._ticker:
            self._ticker.cancel()
        if self._display:
            self._display.stop()
            self._route_log(logging.NOTSET)
        await session.close(reason, error=error)
        ending = session.manifest.ending
        if not self._silent:
            self._set_exit_status(reason)
            self._say("\n".join(self._summary(reason)))
        elif ending == "stopped":
            ask_for_restart()
        if session.failure:
            self._crawler.stats.set_value("finish_reason_error", True)
            self._complain(logging.ERROR, session.failure)

    def _set_exit_status(self, reason: str) -> None:
        manifest = self._session.manifest
        ending = manifest.ending
        # An ordinary spider's tools know a stop, or a crawl of nothing, by Scrapy's word for it.
        is_ours = isinstance(self._crawler.spider, Configurable)
        is_unfinished = ending == "failed" and not manifest.finished
        if (is_ours or is_unfinished) and reason in _ENDINGS:
            self._crawler.stats.set_value("finish_reason", ending)
        if self._command and ending in ("incomplete", "stopped"):
            self._command.exitcode = _INCOMPLETE if ending == "incomplete" else 128 + self._signal

    def _note_signal(self, number: int) -> None:
        self._signal = number

    def _summary(self, reason: str) -> Iterator[str]:
        session = self._session
        ending, folder = session.manifest.ending or "", session.folder.path
        cause = "" if reason in _ENDINGS else f" ({reason})"
        left = f": {counted(session.left(), 'URL')} left" if ending == "incomplete" else ""
        yield f"{ending.title()}{cause} after {clock.now() - self._began:,.1f} s{left}"
        denied = [pattern.pattern for pattern in session.bounds.deny]
        notes = [("Deny", "  ".join(denied) if len(denied) > 1 else ""), *session.notes]
        yield from summary_lines(session.total(), notes)
        places = [folder, *(session.feeds.paths if session.feeds else ())]
        yield f"  {'Data':<9}{', '.join(map(str, places))}"
        if cause or not session.manifest.finished:
            yield f"To carry on: {printable(carry_on(self._crawler, folder))}"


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
        if isinstance(exception, OutcomeError) and request.id not in self._session.trips:
            logger.warning("Nothing was fetched: %s", exception)

    async def _close(self, reason: str) -> None:
        await self._session.close(reason)
        total = self._session.total()
        if not any(outcome.startswith(("fetched/", "failed/HTTP")) for outcome in total.tally):
            logger.warning("Nothing was fetched: %s", self._session.why_nothing())
