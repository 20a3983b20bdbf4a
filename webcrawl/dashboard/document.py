"""The page for one URL: what became of it, what it holds, and how it has changed."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from webcrawl.dashboard import text
from webcrawl.dashboard.folders import Folders, Totals
from webcrawl.dashboard.views import Query
from webcrawl.errors import UserError
from webcrawl.extraction.changes import changed_passages
from webcrawl.frontier.versions import FAILED, UNCHANGED, Timeline
from webcrawl.reading import Item
from webcrawl.reading.catalogue import short_hash
from webcrawl.seeds.typed_urls import shown, to_url, why_not

_VERSIONS_SHOWN = 20
_LONGEST_TEXT, _MOST_PARAGRAPHS, _LONGEST_VALUE, _MOST_FIELDS = 100_000, 2000, 2000, 200
_LONGEST_SOURCE = 16 << 20
#: Fields that the page shows in another place, or that only a program would want.
_NOT_LISTED = frozenset({"url", "text", "title", "path", "thumbnail", "warc_offset", "warc_length"})


@dataclass(frozen=True, slots=True)
class Event:
    at: str
    outcome: str
    status: object
    cause: str = ""
    #: Names the version that it gave, if it gave one.
    version: str = ""


def document(folders: Folders, totals: Totals, query: Query) -> dict[str, Any]:
    url = _url(query)
    # Both are started before either is waited for.
    lookup = folders.url_state(url)
    lookup.start(eager=query.eager)
    folders.catalogue.get(eager=query.eager)
    known, live = lookup.result(), folders.catalogue.busy or lookup.busy
    versions = _versions(folders, url)
    variables = {
        "url": url,
        "live": live,
        "known": known,
        "events": _events(versions, known.timeline if known else None),
        "has_more_versions": len(versions) == _VERSIONS_SHOWN,
        "item": None,
    }
    if not versions:
        return variables
    chosen = _chosen(versions, query)
    item, *earlier = list(versions.values())[list(versions).index(chosen) :]
    paragraphs = [line for line in item.text[:_LONGEST_TEXT].splitlines() if line.strip()]
    before = next((one for one in earlier if not one.gone), None)
    is_comparable = before is not None and not item.gone and item.kind != "item"
    return variables | {
        "item": item,
        "version": chosen,
        "facts": _facts(item),
        "paragraphs": paragraphs[:_MOST_PARAGRAPHS],
        "is_cut": len(item.text) > _LONGEST_TEXT or len(paragraphs) > _MOST_PARAGRAPHS,
        "before": before if is_comparable else None,
        "changes": before and is_comparable and changed_passages(_prose(before), _prose(item)),
    }


def source(folders: Folders, query: Query) -> str:
    """The archived response, for serving as plain text."""
    versions = _versions(folders, url := _url(query))
    item = versions[_chosen(versions, query)] if versions else None
    if (page := folders.crawl.page(item or url, max_body=_LONGEST_SOURCE)) is None:
        raise UserError("The archive has no response for this URL")
    head = [f"{name}: {value}" for name, values in page.headers.items() for value in values]
    return "\n".join([f"HTTP {page.status}", *head, "", page.text])


def _url(query: Query) -> str:
    if (url := to_url(given := query.text("url"))) is None:
        raise UserError(f"{shown(given)}: {why_not(given)}" if given else "Name a URL")
    return url


def _versions(folders: Folders, url: str) -> dict[str, Item]:
    """The latest first, under names that stay the same as more come."""
    items = folders.crawl.catalogue.of_url(url, _VERSIONS_SHOWN)
    return {f"{short_hash(repr(item.position or item.fields)):x}": item for item in items}


def _chosen(versions: dict[str, Item], query: Query) -> str:
    if (name := query.text("version") or next(iter(versions))) not in versions:
        raise UserError(f"That is not one of this URL's latest {_VERSIONS_SHOWN} versions")
    return name


def _events(versions: dict[str, Item], timeline: Timeline | None) -> list[Event]:
    events = [
        Event(
            text.moment(item.string("fetched_at")),
            item.string("change") or "item",
            item.fields.get("status"),
            version=name,
        )
        for name, item in versions.items()
    ]
    for check in reversed(timeline.checks) if timeline else ():
        if check.outcome in (UNCHANGED, FAILED) or not versions:
            events.append(Event(text.moment(check.at), check.outcome, check.status, check.cause))
    return sorted(events, key=lambda event: event.at, reverse=True)


def _prose(item: Item) -> str:
    return f"{item.title}\n{item.text}"


def _facts(item: Item) -> list[tuple[str, str]]:
    facts = []
    for name, value in list(item.fields.items())[:_MOST_FIELDS]:
        if name not in _NOT_LISTED and value is not None and value is not False and value != "":
            written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            facts.append((name, written[:_LONGEST_VALUE]))
    return facts
