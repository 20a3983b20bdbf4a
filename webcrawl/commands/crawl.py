"""Scrapy's `crawl`, with a plain message for a bad setting or a spider that does not exist."""

from __future__ import annotations

import argparse

from scrapy.commands import crawl
from scrapy.exceptions import UsageError

from webcrawl.components.startup.setting_checks import check_assignments


class Command(crawl.Command):
    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        check_assignments(opts.set)
        super().process_options(args, opts)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process is not None
        names = sorted(self.crawler_process.spider_loader.list())
        if len(args) == 1 and args[0] not in names:
            raise UsageError(f"there is no spider {args[0]!r}: the choices are {', '.join(names)}")
        super().run(args, opts)
