"""Gathers what each page shows. These run in threads, and give their template's variables.

A page whose variables include a true `live` refreshes itself.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any
from urllib.parse import urlencode

from webcrawl.dashboard.charts import SPANS, Window, charts
from webcrawl.dashboard.folders import Folders, Totals
from webcrawl.dashboard.hosts import COLUMNS
from webcrawl.errors import UserError
from webcrawl.outcome import by_cause
from webcrawl.seeds.typed_urls import to_url
from webcrawl.storage.failures import latest_failures

Variables = dict[str, Any]

_HOSTS_A_PAGE, _RESULTS_A_PAGE, _FILES_A_PAGE = 50, 10, 48
#: Each later page of a ranking costs more, so results past this many pages need a filter.
_RANKED_PAGES = 100
_LAST_PAGE = 100_000
#: The charts wait this many seconds for the worker that commits last.
_LAG = 3


@dataclass(frozen=True, slots=True)
class Query:
    """What a request asks for."""

    path: str
    values: Mapping[str, str]
    #: False when an open page is refreshing itself.
    eager: bool

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        if (value := self.text(name) or default) not in choices:
            raise UserError(f"{name} must be one of {', '.join(choices)}")
        return value

    def page(self, last: int = _LAST_PAGE) -> int:
        given = self.text("page") or "1"
        if not (given.isdecimal() and len(given) < 10 and 1 <= int(given) <= last):
            raise UserError(f"page must be a number from 1 to {last:,}")
        return int(given)

    def link(self, **changes: object) -> str:
        """This view with other values, and on its first page unless told otherwise."""
        values = {**self.values, "page": None, **changes}
        return f"{self.path}?{urlencode({k: v for k, v in values.items() if v})}"


def _paging(page: int, count: int, size: int, most: float = float("inf")) -> Variables:
    return {"page": page, "pages": min(ceil(count / size), most), "count": count}


def overview(folders: Folders, totals: Totals, query: Query) -> Variables:
    running, end = totals.state == "running", totals.status.at
    span = query.choice("span", SPANS, "10 min" if running else "All")
    commits = [worker.reported_at for _, worker in totals.workers if worker.state == "running"]
    began = folders.crawl.sources[0].created_at
    end = max(min(commits, default=end), end - _LAG, began)
    paths = folders.paths("activity/*.series")
    window = Window.read(paths, max(end - SPANS[span], began), end, live=running)
    lately = Window.read(paths, end - 10, end, live=True) if running else window
    return {
        "live": True,
        "spans": SPANS,
        "span": span,
        "window": window,
        "charts": charts(window),
        "rate": lately.rate("pages"),
        "byte_rate": lately.rate("bytes"),
    }


def hosts(folders: Folders, totals: Totals, query: Query) -> Variables:
    column, page = query.choice("sort", COLUMNS, "pages"), query.page(_RANKED_PAGES)
    variables: Variables = {"live": True, "column": column}
    if (table := folders.hosts.get(eager=query.eager)) is not None:
        end = page * _HOSTS_A_PAGE
        rows, count = table.select(query.text("name").lower(), query.text("reason"), column, end)
        variables |= {"rows": rows[end - _HOSTS_A_PAGE :]}
        variables |= _paging(page, count, _HOSTS_A_PAGE, _RANKED_PAGES)
    return variables | {"table": table}


def problems(folders: Folders, totals: Totals, query: Query) -> Variables:
    page, table = query.page(), folders.hosts.get(eager=query.eager)
    traps, end = table.traps if table else [], page * _HOSTS_A_PAGE
    return _paging(page, len(traps), _HOSTS_A_PAGE) | {
        "live": True,
        "table": table,
        "traps": traps[end - _HOSTS_A_PAGE : end],
        "failed": by_cause(totals.status.tally, "failed"),
        "parked": totals.status.parked_urls(),
        "examples": latest_failures(folders.paths("activity/*.failures.json")),
    }


def search(folders: Folders, totals: Totals, query: Query) -> Variables:
    words = query.text("q")
    url = to_url(words) if words.startswith(("http://", "https://")) else None
    variables: Variables = {"words": words, "url": url, "results": None, "problem": None}
    if not words:
        return variables | _newest(folders, query, ("page", "item"), _RESULTS_A_PAGE)
    page = query.page(_RANKED_PAGES)
    try:
        index = folders.index
        folders.indexing.get(eager=query.eager)
        live, offset = folders.indexing.busy, (page - 1) * _RESULTS_A_PAGE
        results = index.search(words, limit=_RESULTS_A_PAGE, offset=offset)
    except UserError as error:
        return variables | {"problem": str(error)}
    variables |= {"results": results, "problem": results.error, "progress": folders.progress}
    return variables | {"live": live} | _paging(page, results.total, _RESULTS_A_PAGE, _RANKED_PAGES)


def gallery(folders: Folders, totals: Totals, query: Query) -> Variables:
    kinds = {"image": "Images", "video": "Videos", "pdf": "PDFs"}
    kind = query.choice("kind", kinds, "image")
    variables = _newest(folders, query, (kind,), _FILES_A_PAGE)
    counts = {kind: folders.crawl.catalogue.count(kind) for kind in kinds}
    return variables | {"kinds": kinds, "kind": kind, "counts": counts}


def _newest(folders: Folders, query: Query, kinds: tuple[str, ...], size: int) -> Variables:
    """Of the first of `kinds` that the crawl has."""
    page, catalogue = query.page(), folders.crawl.catalogue
    folders.catalogue.get(eager=query.eager)
    live = folders.catalogue.busy
    kind = next((kind for kind in kinds if catalogue.newest(kind, 1, 0)), kinds[0])
    items = catalogue.newest(kind, size, (page - 1) * size)
    return {"live": live, "items": items} | _paging(page, catalogue.count(kind), size)
