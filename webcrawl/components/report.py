"""What a person sees: the opening line, progress, and the closing summary."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections import deque
from typing import TYPE_CHECKING, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl import clock
from webcrawl.components.session import Session
from webcrawl.frontier.ledger import PAGE
from webcrawl.summary import by_cause, progress_line, summary_lines

if TYPE_CHECKING:
    from rich.live import Live

logger = logging.getLogger(__name__)


class Report:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._session = crawler, Session.of(crawler)
        self._began = clock.now()
        self._samples = deque([(self._began, self._session.tally[PAGE])], maxlen=20)
        self._display: Live | None = None
        self._ticker: asyncio.Task[None] | None = None
        folder, queued = self._session.folder.path, self._session.frontier.queued
        if self._session.resumed:
            pages = self._session.tally[PAGE]
            self._say(f"Resuming the crawl in {folder}: {pages:,} pages done, {queued:,} queued")
        else:
            self._say(f"Starting a new crawl in {folder}")
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)
        crawler.signals.connect(self._set_exit_status, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _say(self, text: str, *, always: bool = False) -> None:
        settings = self._crawler.settings
        if settings["LOG_FILE"]:
            logger.info("%s", text)
        if always or settings.getbool("LOG_ENABLED"):
            print(text, file=sys.stderr, flush=True)

    def _start(self) -> None:
        settings = self._crawler.settings
        interval = settings.getfloat("LOGSTATS_INTERVAL")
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
        session = self._session
        while True:
            await asyncio.sleep(interval)
            now, pages = clock.now(), session.tally[PAGE]
            then, earlier = self._samples[0 if self._display else -1]
            self._samples.append((now, pages))
            frontier = session.frontier
            rate = (pages - earlier) / (now - then)
            line = progress_line(session.tally, rate, frontier.queued, frontier.live_hosts)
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
        tally, parked = session.checkpoint.status.tally, session.parked()
        if not (session.failure or reason == "shutdown" or _has_results(tally)):
            session.failure = f"Nothing was fetched: {_why_nothing(tally, parked)}"
        ending = "Finished" if reason == "finished" else f"Stopped ({reason})"
        lines = [f"{ending} after {clock.now() - self._began:,.1f} s"]
        lines += summary_lines(tally, parked, session.frontier.queued, session.notes)
        places = [session.folder.path, *session.feeds.paths]
        lines.append(f"  {'Data':<9}{', '.join(map(str, places))}")
        if not session.manifest.finished:
            lines.append("Run the same command to carry on.")
        self._say("\n".join(lines))
        if session.failure:
            self._say(f"error: {session.failure}", always=True)

    def _set_exit_status(self) -> None:
        if self._session.failure:
            self._crawler.stats.set_value("finish_reason_error", True)


def _has_results(tally: dict[str, int]) -> bool:
    return bool(tally.get("items") or tally.get(PAGE))


def _why_nothing(tally: dict[str, int], parked: dict[str, int]) -> str:
    causes = {**by_cause(tally, "failed"), **by_cause(tally, "skipped"), **parked}
    return ", ".join(causes) or ", ".join(by_cause(tally, "fetched")) or "there was no usable seed"
