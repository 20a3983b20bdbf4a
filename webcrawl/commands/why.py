"""`webcrawl why`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from webcrawl.display import printable, readable
from webcrawl.frontier.history import History
from webcrawl.frontier.records import SITEMAP
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder
from webcrawl.terminal.command import QuietCommand


class Command(QuietCommand):
    """Say whether a URL was fetched, what led to it, or what kept it out."""

    usage = "[options] <crawl folder> <URL>..."
    words = range(2, sys.maxsize)

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--json", action="store_true", help="print JSON Lines")

    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        from webcrawl.reading.explanation import explain

        folder, manifest = CrawlFolder.with_manifest(args[0])
        if folder.statuses() and not any(folder.path.glob("state/*/CURRENT")):
            raise DamageError(folder.path, f"{folder.path}/state is missing or unreadable")
        with History(folder) as history:
            answers = [explain(history, text, manifest.arguments) for text in args[1:]]
        if opts.json:
            print("\n".join(map(json.dumps, answers)))
        else:
            print("\n\n".join("\n".join(map(printable, _lines(answer))) for answer in answers))
        return int(any(answer["state"] == "unknown" for answer in answers))


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    yield readable(answer["url"])
    rows = [(answer["state"].capitalize(), _outcome(answer)), ("", answer["note"])]
    rows += [("Similar", readable(url)) for url in answer.get("similar", ())]
    if warc := answer.get("warc"):
        rows.append(("Archived", f"{warc['file']}, at byte {warc['offset']:,}"))
    if "chain" in answer:
        hints = answer["hints"]
        said = [f"{k} {hints[k]}" for k in ("lastmod", "changefreq", "priority") if k in hints]
        rows += [("Listed", ", ".join(said)), *_origin_rows(answer)]
    rows = [row for row in rows if row[1]]
    for number, (label, text) in enumerate(rows):
        yield f"  {label or ('' if number else answer['state'].capitalize()):<10}{text}"


def _outcome(answer: dict[str, Any]) -> str:
    status, cause = answer.get("status"), answer.get("cause")
    parts = [answer.get("fetched_at"), status and f"HTTP {status}"]
    parts.append(f"counted under {cause}" if answer["state"] == "fetched" else cause)
    return ", ".join(filter(None, dict.fromkeys(parts))) or (
        "waiting for its turn" if answer["state"] == "queued" else ""
    )


def _origin_rows(answer: dict[str, Any]) -> Iterator[tuple[str, str]]:
    chain, whole = answer["chain"], answer["chain_is_whole"]
    how = "as a seed" if whole and not chain and not answer["depth"] else ""
    if source := answer["hints"].get(SITEMAP):
        how = f"as a sitemap or feed ({source})"
    yield "Found", ", ".join(filter(None, [answer["found_at"], f"depth {answer['depth']}", how]))
    steps = [] if whole else ["(a page that this folder has no record of)"]
    for step in chain:
        kind = "" if step["cause"] in (None, "pages") else f"  ({step['cause'].removesuffix('s')})"
        steps.append(readable(step["url"]) + kind)
    for number, text in enumerate(steps):
        yield ("", f"→ {text}") if number else ("Through", text)
