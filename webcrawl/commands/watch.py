"""`webcrawl watch`."""

from __future__ import annotations

import argparse
import sys

from scrapy.exceptions import UsageError

from webcrawl.errors import UserError
from webcrawl.terminal.command import QuietCommand

_OPTIONS = {
    "add": ("query", "url", "text", "file", "except", "name", "past", "feed", "webhook"),
    "run": ("follow", "json"),
    "list": ("json",),
    "alerts": ("json",),
    "change": ("feed", "webhook"),
    "remove": (),
}


class Command(QuietCommand):
    """Raise alerts for a query, a URL or copies of a text.

    `add` saves a watch, `run` raises and delivers the new alerts, `list` shows the watches and
    `alerts` all their alerts. `change` gives a watch another feed or webhook, and `remove` ends it.
    """

    usage = f"{'|'.join(_OPTIONS)} <crawl folder>... [watch number]... [options]"
    words = range(sys.maxsize)

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        for name, value, purpose in [
            ("query", "QUERY", "watch for matches, as in `webcrawl search`"),
            ("url", "URL", "watch a document for changes"),
            ("text", "TEXT", "watch for whole or partial copies of a text"),
            ("file", "FILE", "the same, for the text of a plain, HTML or PDF file"),
            ("except", "SITE", "a site that may have the text"),
            ("feed", "FILE", "also write the alerts to this Atom file"),
            ("webhook", "URL", "also post the alerts here, as JSON"),
        ]:
            parser.add_argument(f"--{name}", action="append", metavar=value, help=purpose)
        add = parser.add_argument
        add("--name", help="what alerts call the watch")
        add("--past", action="store_true", help="also look at what is crawled already")
        add("--follow", action="store_true", help="keep running, and follow the crawl")
        add("--json", action="store_true", help="print JSON Lines")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        if len(args) < 2 or args[0] not in _OPTIONS:
            raise UsageError(f"Give one of {', '.join(_OPTIONS)}, and then a crawl folder")
        return _do(args[0], args[1:], opts)


def _do(verb: str, words: list[str], opts: argparse.Namespace) -> int:
    from webcrawl.watching.verbs import VERBS

    # A misplaced URL may be a webhook's, so it is not repeated.
    for word in words:
        if word.startswith("-"):
            raise UserError(f"There is no option {word.partition('=')[0].partition(':')[0]}")
        if "://" in word:
            raise UserError("A URL goes after --url or --webhook")
    for other, names in _OPTIONS.items():
        for name in names:
            if getattr(opts, name) and name not in _OPTIONS[verb]:
                raise UserError(f"--{name} goes with `watch {other}`, not with `watch {verb}`")
    return VERBS[verb](words, opts)
