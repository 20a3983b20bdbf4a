"""`webcrawl export`."""

from __future__ import annotations

import argparse
import sys

from webcrawl.display import counted
from webcrawl.terminal.command import QuietCommand
from webcrawl.terminal.progress import showing_progress


class Command(QuietCommand):
    """Export a crawl as JSON Lines, CSV, Parquet, a link graph, CDXJ or WACZ."""

    usage = "[options] <crawl folder>..."

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("-o", "-O", "--output", default="-", metavar="FILE", help="default: standard output")
        add("--format", help="jsonl, csv, parquet, cdxj or wacz (default: by the file's name)")
        add("--links", action="store_true", help="the link graph, in place of the items")
        add("--latest", action="store_true", help="only the latest document for each URL")
        add("--fields", default="", metavar="A,B", help="only these fields, in this order")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        from webcrawl.exports import export
        from webcrawl.reading import Crawl

        output = None if opts.output == "-" else opts.output
        with showing_progress() as progress:
            count = export(
                Crawl(*args),
                output,
                format=opts.format,
                links=opts.links,
                latest=opts.latest,
                fields=[name.strip() for name in opts.fields.split(",") if name.strip()],
                progress=progress,
            )
        if output:
            print(f"Wrote {counted(count, 'record')} to {output}", file=sys.stderr)
        return 0
