"""`webcrawl why`: whether a URL was fetched, what led to it, or what kept it out."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar
from urllib.parse import unquote

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from webcrawl.errors import UserError
from webcrawl.frontier.history import History, Known
from webcrawl.frontier.records import SITEMAP, State
from webcrawl.seed_urls import shown, to_url, why_not
from webcrawl.storage.folder import CrawlFolder
from webcrawl.summary import printable
from webcrawl.urls import host_of, origin_of

_STATES = {
    State.QUEUED: "queued",
    State.IN_MEMORY: "queued",
    State.FETCHED: "fetched",
    State.FAILED: "failed",
    State.REFUSED: "kept out",
    State.SKIPPED: "kept out",
    State.SET_ASIDE: "set aside",
}
_ARGUMENT_BEHIND = {
    "out of scope": "scope",
    "matches deny": "deny",
    "does not match allow": "allow",
    "deeper than max_depth": "max_depth",
}
_OVERRIDE = "Resume with -a trust=REGEX or -a traps=off to fetch it."
_RULES = {
    "trap": "The pattern {} has stopped giving new content. " + _OVERRIDE,
    "ignored parameter": "{} does not change the page, which is fetched already. " + _OVERRIDE,
    "robots.txt": "The site's robots.txt disallows it.",
    "private address": "Its host has a private address, outside ALLOWED_NETWORKS.",
    "URL too long": "It is longer than URLLENGTH_LIMIT.",
    "fruitless sitemaps": "Too many of the host's sitemaps in a row have listed nothing more.",
    "fruitless feeds": "Too many of the host's feeds in a row have listed nothing new.",
}
_ESCAPED_TEXT = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")


class Command(ScrapyCommand):
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_ENABLED": False}

    def syntax(self) -> str:
        return "[options] <crawl folder> <URL>..."

    def short_desc(self) -> str:
        return "Say whether a URL was fetched, what led to it, or what kept it out"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--json", action="store_true", help="print JSON Lines")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) < 2:
            raise UsageError
        try:
            folder = CrawlFolder.existing(args[0])
            manifest = folder.manifest()
            with History(folder) as history:
                answers = [
                    _answer(history, text, manifest.arguments if manifest else {})
                    for text in args[1:]
                ]
        except (UserError, OSError) as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            self.exitcode = 2
            return
        if opts.json:
            print("\n".join(map(json.dumps, answers)))
        else:
            print("\n\n".join("\n".join(map(printable, _lines(answer))) for answer in answers))
        self.exitcode = int(any(answer["state"] == "unknown" for answer in answers))


def _answer(history: History, text: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if (url := to_url(text)) is None:
        raise UserError(f"{shown(text)}: {why_not(text)}")
    if (known := history.find(url)) is None:
        similar = [_public(other) for other in _spellings(url) if history.find(other)]
        host = history.host(host_of(url))
        note = "No seed, page or sitemap that has been read names it."
        note += f" Its host has given {host.pages:,} pages." if host else ""
        return {"url": _public(url), "state": "unknown", "note": note, "similar": similar}
    record, chain = known.record, history.chain(known)
    return {
        **_step(known),
        "note": _note(known, arguments),
        "decision": known.held_for,
        "found_at": _time(record.found_at),
        "fetched_at": _time(record.fetched_at),
        "depth": record.depth,
        "warc": record.archived._asdict() if record.archived else None,
        "hints": record.hints or {},
        "chain": list(map(_step, chain)),
        "chain_is_whole": not (chain[0] if chain else known).record.via,
    }


def _step(known: Known) -> dict[str, Any]:
    record = known.record
    return {
        "url": _public(record.url),
        "state": _STATES[record.state],
        "cause": record.cause or None,
        "status": record.status or None,
    }


def _note(known: Known, arguments: dict[str, Any]) -> str | None:
    state, cause = known.record.state, known.record.cause
    if state is State.SET_ASIDE:
        return "It is tried again later, or when the crawl is resumed."
    if known.parked:
        return f"Its host is parked: {known.parked}."
    if _STATES[state] == "queued":
        names = [name for name in ("max_pages", "max_pages_per_host") if arguments.get(name)]
    else:
        names = [name for name in [_ARGUMENT_BEHIND.get(cause, "")] if name in arguments]
    if names:
        return f"The crawl has {' '.join(f'-a {name}={arguments[name]}' for name in names)}"
    return _RULES[cause].format(known.held_for) if cause in _RULES else None


def _spellings(url: str) -> list[str]:
    """The same address with the other scheme, with or without www. and a closing slash."""
    host, _, target = url.partition("://")[2].partition("/")
    path, mark, query = target.partition("?")
    bare, stem = host.removeprefix("www."), path.rstrip("/")
    spellings = (
        f"{scheme}://{name}/{other_path}{mark}{query}"
        for scheme in ("https", "http")
        for name in (bare, f"www.{bare}")
        for other_path in (stem, f"{stem}/")
    )
    return [other for other in dict.fromkeys(map(to_url, spellings)) if other]


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    yield _readable(answer["url"])
    rows = [(answer["state"].capitalize(), _outcome(answer)), ("", answer["note"])]
    rows += [("Similar", _readable(url)) for url in answer.get("similar", ())]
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
        steps.append(_readable(step["url"]) + kind)
    for number, text in enumerate(steps):
        yield ("", f"→ {text}") if number else ("Through", text)


def _time(seconds: float) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None


def _public(url: str) -> str:
    """Without any password."""
    return origin_of(url) + url[url.index("/", 8) :] if url.startswith("http") else url


def _readable(url: str) -> str:
    def decode(run: re.Match[str]) -> str:
        text = unquote(run[0])
        return text if "\ufffd" not in text and printable(text) == text else run[0]

    return _ESCAPED_TEXT.sub(decode, url)
