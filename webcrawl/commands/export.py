"""`webcrawl export`: a crawl's items, links or archive as a file for other programs."""

from __future__ import annotations

import argparse
import sys
from typing import Any, ClassVar

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from webcrawl.terminal.endings import exit_status
from webcrawl.terminal.progress import showing_progress


class Command(ScrapyCommand):
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_ENABLED": False}

    def syntax(self) -> str:
        return "[options] <crawl folder>..."

    def short_desc(self) -> str:
        return "Export a crawl as JSON Lines, CSV, Parquet, a link graph, CDXJ or WACZ"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("-o", "-O", "--output", default="-", metavar="FILE", help="default: standard output")
        add("--format", help="jsonl, csv, parquet, cdxj or wacz (default: by the file's name)")
        add("--links", action="store_true", help="the link graph, in place of the items")
        add("--latest", action="store_true", help="only the latest document for each URL")
        add("--fields", default="", metavar="A,B", help="only these fields, in this order")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if not args:
            raise UsageError
        self.exitcode = exit_status(lambda: _export(args, opts))


def _export(folders: list[str], opts: argparse.Namespace) -> int:
    from webcrawl.exports import export
    from webcrawl.reading import Crawl

    output = None if opts.output == "-" else opts.output
    with showing_progress() as progress:
        count = export(
            Crawl(*folders),
            output,
            format=opts.format,
            links=opts.links,
            latest=opts.latest,
            fields=[name.strip() for name in opts.fields.split(",") if name.strip()],
            progress=progress,
        )
    if output:
        print(f"Wrote {count:,} record{'' if count == 1 else 's'} to {output}", file=sys.stderr)
    return 0
