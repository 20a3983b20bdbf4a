"""`webcrawl repair`."""

from __future__ import annotations

import argparse
from pathlib import Path

from webcrawl.display import printable
from webcrawl.terminal.command import QuietCommand
from webcrawl.terminal.progress import showing_progress


class Command(QuietCommand):
    """Rebuild a crawl's lost store, and set its damaged records aside."""

    usage = "<crawl folder>"
    words = range(1, 2)
    error_status = 1

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        from webcrawl.repair.steps import repair

        with showing_progress() as progress:
            lines = repair(Path(args[0]).expanduser(), progress)
        print("\n".join(map(printable, lines)))
        return 0
