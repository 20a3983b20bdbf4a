"""`webcrawl search`."""

from __future__ import annotations

import argparse
import json
import re
import sys
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webcrawl.display import counted, printable
from webcrawl.errors import UserError
from webcrawl.terminal.command import QuietCommand
from webcrawl.terminal.progress import showing_progress

if TYPE_CHECKING:
    from webcrawl.search import Hit, Results

_LONGEST_TITLE = 200


class Command(QuietCommand):
    """Search the pages, PDFs and images of a crawl.

    A query may hold words, "a phrase", this OR that, -unwanted, site:example.org, type:pdf and
    lang:fa.
    """

    usage = '[options] <crawl folder>... "<query>"'
    words = range(2, sys.maxsize)

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--limit", type=int, default=10, help="results to show (default: 10)")
        parser.add_argument("--offset", type=int, default=0, help="results to skip")
        parser.add_argument("--json", action="store_true", help="print JSON Lines")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        results = _search(args, opts.limit, opts.offset)
        if opts.json:
            sys.stdout.writelines(json.dumps(_plain(hit)) + "\n" for hit in results.hits)
        else:
            _show(results, opts.offset)
        return int(not results.total)


def _search(args: list[str], limit: int, offset: int) -> Results:
    from webcrawl.reading import Crawl
    from webcrawl.search import SearchIndex, parse_query

    if limit < 1 or offset < 0:
        raise UserError("--limit must be at least 1, and --offset at least 0")
    if unknown := [word for word in args if re.fullmatch(r"--\w\S*", word)]:
        raise UserError(f"There is no option {unknown[0]}. To search for it, leave out the dashes")
    folders = [args[0], *takewhile(_names_a_folder, args[1:-1])]
    crawl, query = Crawl(*folders), parse_query(" ".join(args[len(folders) :]))
    if query.error:
        raise UserError(query.error)
    index = SearchIndex(crawl)
    with showing_progress() as progress:
        index.update(progress)
    return index.search(query, limit=limit, offset=offset)


def _names_a_folder(word: str) -> bool:
    """A mistyped path counts too, or it would silently become a word of the query."""
    try:
        return ("/" in word and ":" not in word) or Path(word, "crawl.json").exists()
    except OSError:
        return False


def _plain(hit: Hit) -> dict[str, Any]:
    names = "url", "title", "kind", "language", "snippet", "duplicates", "score"
    return {name: getattr(hit, name) for name in names}


def _show(results: Results, offset: int) -> None:
    from rich.console import Console
    from rich.text import Text

    lines = Text()
    for number, hit in enumerate(results.hits, offset + 1):
        notes = [] if hit.kind == "page" else [hit.kind]
        notes += [f"and {hit.duplicates:,} like it"] if hit.duplicates else []
        lines.append(f"{number}. {printable(hit.title[:_LONGEST_TITLE]) or 'Untitled'}", "bold")
        lines.append(f"  ({', '.join(notes)})" if notes else "", "dim")
        lines.append(f"\n   {printable(hit.url)}\n   ", "green")
        for text, is_match in hit.snippet:
            lines.append(printable(text), "bold yellow" if is_match else None)
        lines.append("\n\n")
    about = "" if results.exact else "About "
    lines.append(f"{about}{counted(results.total, 'result')}")
    Console(soft_wrap=True).print(lines)
