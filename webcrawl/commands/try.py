# ruff: noqa: N999 (Scrapy names a command after its module)
"""`webcrawl try`."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.http import Response

from webcrawl.display import printable
from webcrawl.errors import UserError
from webcrawl.mining import MiningSpider
from webcrawl.mining.context import PageTooCostlyError
from webcrawl.terminal.command import QuietCommand

if TYPE_CHECKING:
    from webcrawl.mining.miner import Miner
    from webcrawl.mining.source import Source

_ITEMS_SHOWN, _LINKS_SHOWN, _WIDTH = 5, 5, 200


class Command(QuietCommand):
    """Show what a rules file gives for one page (by default, its first seed)."""

    usage = "[options] <rules file> [URL or saved page]"
    words = range(1, 3)
    requires_crawler_process = True
    error_status = 1
    encoding_errors = "backslashreplace"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--json", action="store_true", help="print every item, as JSON Lines")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        from webcrawl.mining.miner import Miner
        from webcrawl.mining.rules import read_rules
        from webcrawl.seeds.reader import read_seeds

        rules = read_rules(args[0])
        seeds = read_seeds(rules.arguments.get("seeds", ""), lambda problem: None)
        page: Source | None
        if len(args) == 2 and "://" not in args[1] and Path(args[1]).is_file():
            page = _saved_page(Path(args[1]), next(seeds, "http://localhost/"))
        elif target := args[1] if len(args) == 2 else next(seeds, None):
            page = self._fetch(target)
        else:
            raise UserError(f"{args[0]} has no seeds, so name a URL")
        try:
            return int(page is None or not _show(Miner(rules), page, as_json=opts.json))
        except PageTooCostlyError as error:
            raise UserError(str(error)) from None

    def _fetch(self, url: str) -> Source | None:
        """As a crawl would, robots.txt and all. None if the crawl has said why it failed."""
        assert self.crawler_process is not None
        pages: list[Source] = []

        class OnePage(MiningSpider):
            name = "try"

            def links(self, response: Response) -> list[str]:
                return []

            def parse_page(self, response: Response) -> list[Any]:
                pages.append(self.page(response))
                return []

        with tempfile.TemporaryDirectory() as folder:
            crawler = self.crawler_process.create_crawler(OnePage)
            own = {"CRAWL_DIR": folder, "WARC_ENABLED": False, "RETRY_TIMES": 0, "FEEDS": {}}
            own |= {"CRAWL_WORKERS": 1, "REDIS_URL": None}
            crawler.settings.setdict(own, "cmdline")
            self.crawler_process.crawl(crawler, seeds=url, scope="web")
            self.crawler_process.start()
        return pages[0] if pages else None


def _saved_page(path: Path, url: str) -> Source:
    from webcrawl.mining.source import Source

    return Source(url, path.read_bytes())


def _show(miner: Miner, page: Source, *, as_json: bool) -> bool:
    """Whether the page gave any item."""
    mined = miner.mine(page, whatever_its_url=True)
    notes = []
    if not miner.wants(page.url):
        notes.append("This URL does not match `pages`, so a crawl would only follow its links.")
    notes += [f"Cannot read {name} from “{text}”: {reason}" for name, text, reason in page.examples]
    notes += [f"Left out {n} with no {name}" for name, n in Counter(mined.lacking).items()]
    if as_json:
        for item in mined.items:
            print(_as_json(item))
    else:
        for item in mined.items[:_ITEMS_SHOWN]:
            width = max(map(len, item)) + 2
            for name, value in item.items():
                text = "(empty)" if value is None else _as_json(value)
                print(f"{name:<{width}}{text[:_WIDTH]}{'…' * (len(text) > _WIDTH)}")
            print()
        names = mined.items[0] if mined.items else ()
        if empty := [name for name in names if all(i.get(name) is None for i in mined.items)]:
            notes.append(f"Never filled: {', '.join(empty)}")
        notes.append(f"Items: {len(mined.items):,}. Links, before the scope: {len(mined.links):,}")
        notes += [f"  {link}" for link in mined.links[:_LINKS_SHOWN]]
    for note in notes:
        print(printable(note), file=sys.stderr if as_json else sys.stdout)
    return bool(mined.items)


def _as_json(value: Any) -> str:
    """Escapes whatever could steer a terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if printable(c) == c else json.dumps(c)[1:-1] for c in text)
