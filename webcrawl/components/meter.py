"""Measures responses and failures, for the dashboard and for Prometheus."""

from __future__ import annotations

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from pathlib import Path

from webcrawl import clock
from webcrawl.components.file_sink import FILE_KINDS
from webcrawl.exchange import Exchange
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.state import CrawlState
from webcrawl.outcome import Outcome, by_cause
from webcrawl.storage import series
from webcrawl.storage.failures import FailureLog, failures_path

logger = logging.getLogger(__name__)

LATENCY_SUM = "latency microseconds"
_FILES = [kind.fetched for kind in FILE_KINDS.values()]
#: The weight of the latest response in a host's latency.
_SMOOTHING = 0.3


class Meter:
    """Counts in memory. Before each commit, it adds to the tally and to the time series."""

    def __init__(self, folder: Path, state: CrawlState) -> None:
        self._state, writer = state, state.checkpoint.writer
        self._path = series.series_path(folder, writer)
        self._failures = FailureLog(failures_path(folder, writer))
        self._statuses: defaultdict[int, int] = defaultdict(int)
        self._buckets: defaultdict[int, int] = defaultdict(int)
        self._waited = 0.0
        self._since, self._earlier = clock.now(), _totals(state.tally)
        self._has_warned = False

    def answered(self, host: Host, exchange: Exchange) -> None:
        status, latency, traffic = exchange.status, exchange.latency, host.traffic
        self._statuses[status] += 1
        self._buckets[bisect_left(series.LATENCIES, latency)] += 1
        self._waited += latency
        traffic.requests += 1
        traffic.last = status
        usual = traffic.latency or latency
        traffic.latency = usual + _SMOOTHING * (latency - usual)

    def unanswered(self, host: Host, cause: str) -> None:
        self._state.tally[f"unanswered/{cause}"] += 1
        host.traffic.requests += 1
        host.traffic.last = cause

    def failed(self, host: Host, url: str, cause: str) -> None:
        """A visit has ended in failure, after any retries."""
        host.traffic.failures += 1
        self._failures.add(cause, url, clock.now())

    def save(self) -> None:
        tally = self._state.tally
        tally.update({f"responses/{status}": n for status, n in self._statuses.items()})
        tally.update({series.BUCKETS[bucket]: n for bucket, n in self._buckets.items()})
        tally[LATENCY_SUM] += round(self._waited * 1e6)
        self._statuses.clear()
        self._buckets.clear()
        self._waited = 0.0
        try:
            self._path.parent.mkdir(exist_ok=True)
            self._record(clock.now())
            self._failures.save()
        except OSError as error:  # a gap in a chart is no reason to stop a crawl
            if not self._has_warned:
                logger.warning("Cannot record the crawl's activity: %s", error)
            self._has_warned = True

    def _record(self, now: float) -> None:
        if now > (since := self._since):
            totals = _totals(self._state.tally)
            amounts: dict[str, float] = {
                name: n - self._earlier[name] for name, n in totals.items()
            }
            amounts |= {
                "seconds": now - since,
                "queued": self._state.frontier.queued * (now - since),
            }
            self._since, self._earlier = now, totals
            series.record(self._path, since, now, [amounts.get(f, 0) for f in series.FIELDS])


def _totals(tally: Counter[str]) -> Counter[str]:
    totals = Counter({name: tally[name] for name in ("bytes", *series.BUCKETS)})
    totals["pages"], totals["files"] = tally[Outcome.PAGE], sum(tally[name] for name in _FILES)
    totals["unanswered"] = sum(by_cause(tally, "unanswered").values())
    for status, count in by_cause(tally, "responses").items():
        totals[f"{min(max(int(status) // 100, 2), 5)}xx"] += count
    return totals
