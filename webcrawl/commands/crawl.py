"""Scrapy's `crawl`, with a plain message for a spider that does not exist."""

from __future__ import annotations

import argparse

from scrapy.commands import crawl
from scrapy.exceptions import UsageError


class Command(crawl.Command):
    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process is not None
        names = sorted(self.crawler_process.spider_loader.list())
        if len(args) == 1 and args[0] not in names:
            raise UsageError(f"there is no spider {args[0]!r}: the choices are {', '.join(names)}")
        super().run(args, opts)
