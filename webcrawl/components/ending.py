"""How a run ended, as its folder, its statistics and its exit status tell it."""

from __future__ import annotations

import logging
import signal
import sys
import time

from scrapy.crawler import Crawler

from webcrawl.cluster.board import Board
from webcrawl.cluster.workers import ask_for_restart
from webcrawl.components.internals import launch
from webcrawl.components.session import Session
from webcrawl.components.startup.opening import Configurable
from webcrawl.outcome import Group, Outcome, by_cause
from webcrawl.storage.folder import Ending, Status

logger = logging.getLogger(__name__)

#: By Scrapy's reason. Any other is a budget, such as CLOSESPIDER_TIMEOUT, or the spider's choice.
ENDINGS: dict[str, Ending] = {
    "finished": "finished",
    "incomplete": "incomplete",
    "shutdown": "stopped",
}
_INCOMPLETE = 3


def decide_ending(session: Session, reason: str, board: Board | None) -> None:
    opening, manifest = session.opening, session.opening.manifest
    manifest.ending = "failed" if session.failure else ENDINGS.get(reason, "finished")
    manifest.finished = manifest.ending == "finished"
    if manifest.finished:
        manifest.incomplete_at = None
    elif manifest.ending == "incomplete":
        manifest.incomplete_at = manifest.incomplete_at or time.time()
    total = session.total(committed=True)
    has_results = (
        total.tally.get("items") or total.tally.get(Outcome.PAGE) or (board and board.pages)
    )
    is_judged = not (opening.number or opening.inspecting or reason == "shutdown")
    if is_judged and not (session.failure or has_results):
        manifest.ending, session.failure = "failed", f"Nothing was fetched: {why_nothing(total)}"


def why_nothing(total: Status) -> str:
    tally = total.tally
    causes = by_cause(tally, Group.FAILED) | by_cause(tally, Group.SKIPPED) | total.parked_urls()
    return ", ".join(causes or by_cause(tally, Group.FETCHED)) or "there was no usable seed"


def complain(crawler: Crawler, level: int, text: str) -> None:
    """Said by any worker, and with the log switched off too."""
    if crawler.settings["LOG_FILE"]:
        logger.log(level, "%s", text)
    print(f"{logging.getLevelName(level).lower()}: {text}", file=sys.stderr, flush=True)


class ExitStatus:
    def __init__(self, crawler: Crawler) -> None:
        # A stop that no signal asked for is given Ctrl-C's status.
        self._crawler, self._command, self._signal = crawler, launch.command(), int(signal.SIGINT)
        launch.on_stop_signal(self._note_signal)

    def _note_signal(self, number: int) -> None:
        self._signal = number

    def set(self, session: Session, reason: str) -> None:
        opening, stats = session.opening, self._crawler.stats
        ending = opening.manifest.ending
        if opening.inspecting:  # such a command has a status of its own
            return
        if session.failure:
            stats.set_value("finish_reason_error", True)
            complain(self._crawler, logging.ERROR, session.failure)
        if opening.number:
            if ending == "stopped":
                ask_for_restart()
            return
        # An ordinary spider's tools know a stop, or a crawl of nothing, by Scrapy's word for it.
        is_unfinished = ending == "failed" and not opening.manifest.finished
        if (isinstance(self._crawler.spider, Configurable) or is_unfinished) and reason in ENDINGS:
            stats.set_value("finish_reason", ending)
        if self._command and ending in ("incomplete", "stopped"):
            self._command.exitcode = _INCOMPLETE if ending == "incomplete" else 128 + self._signal
