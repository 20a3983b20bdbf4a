"""`webcrawl status`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import msgspec
from scrapy.settings import BaseSettings

from webcrawl.cluster.overview import Overview, of_folder, of_redis
from webcrawl.cluster.scrapy_redis import redis_url
from webcrawl.display import printable
from webcrawl.errors import UserError
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.terminal.command import QuietCommand
from webcrawl.terminal.summary import summary_lines

#: Long enough for each worker of a live crawl to commit again, which gives its rate.
_SAMPLE_SECONDS = 1.5


class Command(QuietCommand):
    """Show a crawl's workers, rates and backlog."""

    usage = "[options] [FOLDER | REDIS_URL]"
    words = range(2)
    error_status = 1

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        assert self.settings is not None
        overview = _gather(args[0] if args else None, self.settings)
        if opts.json:
            print(msgspec.json.format(msgspec.json.encode(overview)).decode())
        else:
            print("\n".join(map(printable, _describe(overview))))
        return 0


def _gather(place: str | None, settings: BaseSettings) -> Overview:
    place = place or settings["CRAWL_DIR"] or redis_url(settings) or _latest_folder(settings)
    if "://" in place:
        from webcrawl.cluster.redis_access import RedisAccess

        access = RedisAccess(place, settings.getdict("REDIS_PARAMS"))
        return of_redis(access, settings["REDIS_CRAWL"])
    path = Path(place).expanduser()
    if "@" in place and not path.exists():  # it may hold a password, so it is not repeated
        raise UserError("That is neither a crawl folder nor a URL that starts with redis://")
    overview = of_folder(folder := CrawlFolder(path))
    if overview.state == "running":
        time.sleep(_SAMPLE_SECONDS)
        overview = of_folder(folder, overview)
    return overview


def _latest_folder(settings: BaseSettings) -> str:
    root = Path(settings["CRAWLS_ROOT"]).expanduser()
    if not (manifests := list(root.glob("*/crawl.json"))):
        raise UserError(f"There is no crawl under {root}: name a crawl folder or a Redis URL")
    return str(max(manifests, key=lambda path: path.stat().st_mtime).parent)


def _describe(overview: Overview) -> list[str]:
    lines = [
        f"{overview.name} is {overview.state}: {overview.pages:,} pages, {overview.rate:,.1f}/s, "
        f"{overview.queued:,} queued on {overview.hosts:,} hosts"
    ]
    if overview.tally is not None:
        lines += summary_lines(Status(tally=overview.tally, parked=overview.parked or {}))
    if overview.memory is not None:
        lines.append(
            f"  Redis    {overview.memory / 1e6:,.1f} MB, "
            f"{overview.letters:,} batches of links in transit"
        )
    rows = [["Worker", "State", "Shards", "Pages", "Pages/s", "Queued", "Hosts"]]
    for worker in overview.workers:
        counts = worker.shards, worker.pages, worker.rate, worker.queued, worker.hosts
        name = f"{worker.name} {worker.machine}".strip()
        rows.append([name, worker.state, *("-" if n is None else f"{n:,}" for n in counts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines.append("")
    for row in rows:
        cells = (f"{cell:{'<' if n < 2 else '>'}{widths[n]}}" for n, cell in enumerate(row))
        lines.append("  " + "  ".join(cells))
    return lines
