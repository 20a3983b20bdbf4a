"""The folders that are being served, and what is kept in memory of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webcrawl.cluster.overview import Overview, WorkerOverview, of_folder
from webcrawl.dashboard.hosts import HostTable
from webcrawl.dashboard.recent import Recent
from webcrawl.frontier.versions import Timeline, Timelines
from webcrawl.reading import Crawl
from webcrawl.reading.explanation import explain
from webcrawl.storage.folder import Status

if TYPE_CHECKING:
    from webcrawl.search import SearchIndex


@dataclass(frozen=True, slots=True)
class Totals:
    #: "running", "failed", "stopped", "incomplete" or "finished".
    state: str
    status: Status
    #: Each with the name of its folder.
    workers: list[tuple[str, WorkerOverview]]


@dataclass(frozen=True, slots=True)
class UrlState:
    """What the frontier knows of a URL."""

    #: As `webcrawl why --json` gives it.
    answer: dict[str, Any]
    timeline: Timeline | None


class Folders:
    """Nothing costly is read, and nothing is indexed, until a view asks for it."""

    def __init__(self, crawl: Crawl) -> None:
        self.crawl = crawl
        self.name = " + ".join(source.path.name for source in crawl.sources)
        self.hosts = Recent(partial(HostTable.read, crawl.sources), self._version)
        self.catalogue = Recent(lambda: crawl.catalogue.refresh(), self._version)
        self.indexing = Recent(lambda: self.index.update(self._note_progress), self._version)
        #: The stage that indexing is at, how much of it is done, and its size.
        self.progress = "Reading", 0, 0
        self.url_state = lru_cache(32)(lambda url: Recent(partial(self._find, url), self._version))

    @cached_property
    def index(self) -> SearchIndex:
        """Raises UserError without the `search` extra."""
        from webcrawl.search import SearchIndex

        return SearchIndex(self.crawl)

    def _note_progress(self, stage: str, done: int, size: int) -> None:
        self.progress = stage, done, size

    def paths(self, pattern: str) -> list[Path]:
        return [path for source in self.crawl.sources for path in sorted(source.path.glob(pattern))]

    def _version(self) -> object:
        return [path.read_bytes() for path in self.paths("status/*.json")]

    def totals(self) -> Totals:
        sources = self.crawl.sources
        views = [of_folder(source.folder) for source in sources]
        current = _without_lost_nodes(views)
        status = Status.sum(
            [Status(tally=view.tally or {}) for view in views]
            + [Status(queued=v.queued, hosts=v.hosts, parked=v.parked or {}) for v in current]
        )
        workers = [
            (source.path.name, worker)
            for source, view in zip(sources, views, strict=True)
            for worker in view.workers
        ]
        status.at = max(worker.reported_at for _, worker in workers)
        states = {view.state for view in current}
        worst_first = "running", "failed", "stopped", "incomplete", "finished"
        state = next(state for state in worst_first if state in states)
        return Totals(state, status, workers)

    def _find(self, url: str) -> UrlState:
        states = []
        for source in self.crawl.sources:
            manifest = source.folder.manifest()
            with Timelines(source.folder) as history:
                answer = explain(history, url, manifest.arguments if manifest else {})
                states.append(UrlState(answer, history.timeline(url)))
        return max(
            states, key=lambda s: (s.answer.get("fetched_at") or "", s.answer["state"] != "unknown")
        )


def _without_lost_nodes(views: list[Overview]) -> list[Overview]:
    """If other nodes have gone on, they have taken over the queues of those that stopped."""
    nodes = [view for view in views if view.workers[0].shards is None]
    lost = [view for view in nodes if view.state in ("stopped", "failed")]
    return views if lost == nodes else [view for view in views if view not in lost]
