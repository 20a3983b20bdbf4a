"""Scrapy's `runspider`, with a plain message for a bad setting."""

from __future__ import annotations

import argparse

from scrapy.commands import runspider

from webcrawl.components.startup.setting_checks import check_assignments


class Command(runspider.Command):
    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        check_assignments(opts.set)
        super().process_options(args, opts)
