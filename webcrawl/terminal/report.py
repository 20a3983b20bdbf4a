"""What a person sees: the opening line, progress, and the closing summary."""

from __future__ import annotations

import argparse
import asyncio
import logging
import shlex
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from webcrawl import clock
from webcrawl.components.ending import ENDINGS, complain, why_nothing
from webcrawl.components.failures import OutcomeError
from webcrawl.components.internals import launch
from webcrawl.components.run import Run
from webcrawl.components.session import Component
from webcrawl.components.startup import saved_settings, scrapyd_job
from webcrawl.components.startup.opening import Configurable, without_passwords
from webcrawl.display import counted, printable
from webcrawl.outcome import Group, Outcome, by_cause
from webcrawl.terminal.summary import progress_line, summary_lines

if TYPE_CHECKING:
    from rich.live import Live

logger = logging.getLogger(__name__)


class Report(Component):
    """Only prints. A crawl without it commits and ends just the same."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._began = clock.now()
        pages = self._session.total().tally.get(Outcome.PAGE, 0)
        self._samples = deque([(self._began, pages)], maxlen=20)
        self._display: Live | None = None
        self._ticker: asyncio.Task[None] | None = None
        # Only the first worker speaks, for all.
        self._silent = bool(self._session.opening.number)
        self._say(self._opening_line(pages))
        if earlier := self._session.opening.folder.follows:
            self._say(f"To go on with the last one instead: {carry_on(crawler, earlier)}")
        if scrapyd_job.is_running() and not self._silent:
            scrapyd_job.pin_version()
            for warning in scrapyd_job.shadowing_warnings():
                complain(crawler, logging.WARNING, warning)
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._stop_progress, signals.spider_closed)
        Run.of(crawler).on_end.append(self._summarise)

    def _opening_line(self, pages: int) -> str:
        opening = self._session.opening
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
            now, pages = clock.now(), total.tally.get(Outcome.PAGE, 0)
            then, earlier = self._samples[0 if self._display else -1]
            self._samples.append((now, pages))
            line = progress_line(total, (pages - earlier) / (now - then))
            if self._display is None:
                logger.info("%s", line)
            else:
                stopping = "" if self._crawler.engine.running else "Stopping (Ctrl-C to hurry): "
                self._spinner.update(text=stopping + line)
                self._display.refresh()

    def _stop_progress(self) -> None:
        if self._ticker:
            self._ticker.cancel()
        if self._display:
            self._display.stop()
            self._route_log(logging.NOTSET)

    def _summarise(self, reason: str, rows: list[tuple[str, str]]) -> None:
        if not self._silent:
            self._say("\n".join(self._summary(reason, rows)))

    def _summary(self, reason: str, rows: list[tuple[str, str]]) -> Iterator[str]:
        session, opening, run = self._session, self._session.opening, Run.of(self._crawler)
        ending, folder = opening.manifest.ending or "", opening.folder.path
        cause = "" if reason in ENDINGS else f" ({reason})"
        left = f": {counted(run.left(), 'URL')} left" if ending == "incomplete" else ""
        yield f"{ending.title()}{cause} after {clock.now() - self._began:,.1f} s{left}"
        denied = [pattern.pattern for pattern in opening.bounds.deny]
        notes = [("Deny", "  ".join(denied) if len(denied) > 1 else ""), *rows]
        yield from summary_lines(session.total(committed=True), notes)
        places = [folder, *(run.feeds.paths if run.feeds else ())]
        yield f"  {'Data':<9}{', '.join(map(str, places))}"
        if cause or not opening.manifest.finished:
            yield f"To carry on: {printable(carry_on(self._crawler, folder))}"


class InspectionReport(Component):
    """For `shell`, `fetch` and the like, whose output and exit status are their own."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        Run.of(crawler).on_end.append(self._warn_if_empty)

    def process_exception(self, request: Request, exception: Exception) -> None:
        """The shell passes over an ignored request without a word."""
        if isinstance(exception, OutcomeError) and request.id not in self._session.by_request:
            logger.warning("Nothing was fetched: %s", exception)

    def _warn_if_empty(self, *_: object) -> None:
        total = self._session.total(committed=True)
        has_errors = any(cause.startswith("HTTP") for cause in by_cause(total.tally, Group.FAILED))
        if not (has_errors or by_cause(total.tally, Group.FETCHED)):
            logger.warning("Nothing was fetched: %s", why_nothing(total))


def carry_on(crawler: Crawler, folder: Path) -> str:
    """The command that goes on with a crawl, without seeds and settings that can be secret."""
    place = f"CRAWL_DIR={folder}"
    if launch.command_name() not in ("crawl", "runspider") or scrapyd_job.is_running():
        return f"run it again with {place}"
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-a", action="append", default=[])
    parser.add_argument("-s", "--set", action="append", default=[])
    program, typed = _command_line()
    given, others = parser.parse_known_args(typed)
    words = [*program, *others]
    for argument in given.a:
        if not (argument.startswith("seeds=") and isinstance(crawler.spider, Configurable)):
            words += "-a", without_passwords(argument)
    for setting in given.set:
        name, _, value = setting.partition("=")
        if name != "CRAWL_DIR" and not saved_settings.can_save(name, value):
            shown = "***" if saved_settings.is_secret(name) else without_passwords(value, "//***@")
            words += "-s", f"{name}={shown}"
    return shlex.join([*words, "-s", place])


def _command_line() -> tuple[list[str], list[str]]:
    """The program as its user would name it, and its words. Scrapy has taken one out of argv."""
    words = sys.orig_argv
    start = words.index(launch.command_name() or "")
    script = Path(words[start - 1])
    if start == 2 and script.name in ("webcrawl", "scrapy"):
        return [script.name if shutil.which(script.name) == str(script) else str(script)], words[2:]
    return words[:start], words[start:]
