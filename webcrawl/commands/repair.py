"""`webcrawl repair`: makes a damaged crawl folder fit to be resumed and read."""

from __future__ import annotations

import argparse
from pathlib import Path

from scrapy.exceptions import UsageError

from webcrawl.display import printable
from webcrawl.terminal.command import QuietCommand
from webcrawl.terminal.progress import showing_progress


class Command(QuietCommand):
    error_status = 1

    def syntax(self) -> str:
        return "<crawl folder>"

    def short_desc(self) -> str:
        return "Rebuild a crawl's lost store, and set its damaged records aside"

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        from webcrawl.repair import repair

        if len(args) != 1:
            raise UsageError
        with showing_progress() as progress:
            lines = repair(Path(args[0]).expanduser(), progress)
        print("\n".join(map(printable, lines)))
        return 0
