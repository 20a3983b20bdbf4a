"""`webcrawl serve`."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from pathlib import Path

from scrapy.exceptions import UsageError

from webcrawl.terminal.command import QuietCommand


class Command(QuietCommand):
    """Show a crawl in the browser: charts, hosts, search and media."""

    usage = "[options] <crawl folder>..."

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--port", type=int, help="default: 8077, or a free one if it is taken")
        parser.add_argument("--open", action="store_true", help="open it in the default browser")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        if opts.port is not None and not 0 <= opts.port <= 65535:
            raise UsageError("--port must be from 0 to 65535", print_help=False)
        from webcrawl.dashboard.access import new_token, open_in_browser
        from webcrawl.dashboard.server import listen, serve
        from webcrawl.reading import Crawl

        crawl = Crawl(*(Path(folder).expanduser() for folder in args))
        listener, token = listen(opts.port), new_token()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        print(f"The dashboard is at {address} (Ctrl-C stops it)", flush=True)
        with open_in_browser(address) if opts.open else nullcontext():
            serve(crawl, listener, token)
        return 0
