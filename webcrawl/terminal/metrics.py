"""Prometheus metrics for all of a folder's workers, served by the first."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from webcrawl.cluster.overview import of_folder
from webcrawl.cluster.workers import assignment
from webcrawl.components.meter import LATENCY_SUM
from webcrawl.components.session import Component
from webcrawl.components.startup import options
from webcrawl.errors import UserError, require
from webcrawl.outcome import by_cause
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.series import BUCKETS

if TYPE_CHECKING:
    from prometheus_client import Metric

logger = logging.getLogger(__name__)

#: A metric's name, its group in the tally, its label and its help text.
_COUNTERS = (
    ("fetched", "fetched", "kind", "URLs fetched."),
    ("responses", "responses", "status", "HTTP responses, with those to retries and robots.txt."),
    ("unanswered", "unanswered", "cause", "Requests that got no response."),
)
#: These fall when a URL is tried again, or let in after all.
_GAUGES = (
    ("failed_urls", "failed", "cause", "URLs whose last attempt failed."),
    ("skipped_urls", "skipped", "cause", "URLs that were kept out."),
)


class Metrics(Component):
    """It is built before the session, so that a port in use stops the crawl before it begins."""

    def __init__(self, crawler: Crawler) -> None:
        port, address = crawler.settings["METRICS_PORT"], crawler.settings["METRICS_ADDRESS"]
        if port in (None, "") or assignment() or options.is_inspection():
            raise NotConfigured
        if not str(port).isdecimal() or not 1 <= int(port) <= 65535:
            raise UserError(f"METRICS_PORT must be from 1 to 65535, not {port!r}")
        if not address:
            raise UserError("METRICS_ADDRESS must be an address, such as 127.0.0.1 or 0.0.0.0")
        require("metrics", "prometheus_client")
        from prometheus_client import CollectorRegistry, start_http_server

        self._crawler, self._registry = crawler, CollectorRegistry()
        try:
            self._server, _ = start_http_server(int(port), address, self._registry)
        except (OSError, UnicodeError) as error:
            raise UserError(f"Cannot serve metrics on {address}, port {port}: {error}") from None
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._stop, signals.engine_stopped)

    def _start(self) -> None:
        self._registry.register(FolderCollector(self._session.opening.folder))
        logger.info("Serving metrics on %s, port %d", *self._server.server_address[:2])

    def _stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class FolderCollector:
    """Reads what the workers have committed, so counters outlast a crash and a resume."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._folder = folder

    def collect(self) -> Iterator[Metric]:
        from prometheus_client import core

        counter, gauge = core.CounterMetricFamily, core.GaugeMetricFamily
        overview = of_folder(self._folder)
        tally = overview.tally or {}
        for family, rows in (counter, _COUNTERS), (gauge, _GAUGES):
            for name, group, label, about in rows:
                metric = family(f"webcrawl_{name}", about, labels=[label])
                for value, count in sorted(by_cause(tally, group).items()):
                    metric.add_metric([value], count)
                yield metric
        parked = gauge("webcrawl_parked_urls", "URLs kept for later.", labels=["cause"])
        for cause, count in Status(tally=tally, parked=overview.parked or {}).parked_urls().items():
            parked.add_metric([cause], count)
        yield parked
        yield counter("webcrawl_items", "Items written.", tally.get("items", 0))
        yield counter("webcrawl_received_bytes", "Bytes of responses.", tally.get("bytes", 0))
        yield gauge("webcrawl_queued_urls", "URLs in the frontier.", overview.queued)
        yield gauge("webcrawl_active_hosts", "Hosts that have work.", overview.hosts)
        bounds = (bucket.partition("/")[2] for bucket in BUCKETS)
        counts = accumulate(tally.get(bucket, 0) for bucket in BUCKETS)
        yield core.HistogramMetricFamily(
            "webcrawl_latency_seconds",
            "From a request to the first byte of its response.",
            list(zip(bounds, counts, strict=True)),
            tally.get(LATENCY_SUM, 0) / 1e6,
        )
        committed = gauge(
            "webcrawl_last_commit_timestamp_seconds", "When it last committed.", labels=["worker"]
        )
        for worker in overview.workers:
            if worker.state == "running" and worker.reported_at:
                committed.add_metric([worker.name], worker.reported_at)
        yield committed
