"""`webcrawl demo`: the real `broad` spider on a simulated web, with no network."""

from __future__ import annotations

import argparse
import shlex
import shutil
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from scrapy.commands import crawl
from scrapy.exceptions import UsageError


class Command(crawl.Command):
    requires_project = False

    def syntax(self) -> str:
        return "[options]"

    def short_desc(self) -> str:
        return "Crawl a small simulated web, offline"

    def complete_argument(self, args: list[str]) -> Iterable[str]:
        return ()

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        # The sites are this process's own, so the demo need not keep its user waiting.
        self.settings.setdict({"DOWNLOAD_DELAY": 0.1, "AUTOTHROTTLE_START_DELAY": 0.1}, "project")
        self.settings.set("HTTPPROXY_ENABLED", False, "project")
        super().process_options(args, opts)
        if not self.settings["CRAWL_DIR"]:
            folder = Path(self.settings["CRAWLS_ROOT"], time.strftime("demo-%Y%m%d-%H%M%S"))
            self.settings.set("CRAWL_DIR", str(folder), "cmdline")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from webcrawl.testing import Web, demo_web

        if args:
            raise UsageError
        with Web() as web:
            opts.spargs = {"seeds": ",".join(demo_web(web)), **opts.spargs}
            super().run(["broad"], opts)
        assert self.settings is not None
        if not self.exitcode:
            command = shlex.join([*_program(), "serve", self.settings["CRAWL_DIR"], "--open"])
            print(f"\nSee it in the dashboard:\n  {command}", file=sys.stderr)


def _program() -> list[str]:
    """What runs this installation in the user's shell, where its venv may not be active."""
    script = Path(sys.executable).with_name("webcrawl")
    if not script.exists():
        return [sys.executable, "-m", "webcrawl"]
    if shutil.which("webcrawl") == str(script):
        return ["webcrawl"]
    here = Path.cwd()
    return [str(script.relative_to(here) if here in script.parent.parents else script)]
