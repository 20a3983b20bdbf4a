"""`webcrawl serve`: a dashboard for a crawl, running or finished, on loopback."""

from __future__ import annotations

import argparse
import threading
from pathlib import Path

from scrapy.exceptions import UsageError

from webcrawl.terminal.command import QuietCommand


class Command(QuietCommand):
    def syntax(self) -> str:
        return "[options] <crawl folder>..."

    def short_desc(self) -> str:
        return "Show a crawl in the browser: charts, hosts, search and media"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--port", type=int, help="default: 8077, or a free one if it is taken")
        parser.add_argument("--open", action="store_true", help="open it in the default browser")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        if not args:
            raise UsageError
        if opts.port is not None and not 0 <= opts.port <= 65535:
            raise UsageError("--port must be from 0 to 65535", print_help=False)
        import webbrowser

        from webcrawl.dashboard.server import listen, serve
        from webcrawl.reading import Crawl

        crawl = Crawl(*(Path(folder).expanduser() for folder in args))
        listener = listen(opts.port)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        print(f"The dashboard is at {address} (Ctrl-C stops it)", flush=True)
        if opts.open:  # a text browser does not return until it is closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        serve(crawl, listener)
        return 0
