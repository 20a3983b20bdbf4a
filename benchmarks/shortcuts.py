"""What each of the shortcuts through Scrapy saves on a page of the main job.

    python benchmarks/shortcuts.py [--pages 30000] [engine] [middlewares]

Whole runs differ by more than a shortcut saves. So one crawl switches it on and off about every
second, and the CPU time of each item is compared between the two states.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import harness
from scrapy import signals

from webcrawl.components.run import Run
from webcrawl.components.session import Component
from webcrawl.testing import Web, news_web

HOSTS = 100


def stock_parts(crawler):
    """For each shortcut: an object, its attribute, and the value that leaves the work to Scrapy."""
    engine = crawler.engine
    manager = SimpleNamespace(run=engine.downloader.middleware.download_async)
    return {
        # Only the half from the response to the pipelines. The rest is a page's life itself.
        "engine": (engine._start_scheduled_request.__self__, "_has_spider_middlewares", True),
        "middlewares": (Run.of(crawler).lifecycle, "_middlewares", manager),
    }


class Switch(Component):
    def __init__(self, crawler):
        super().__init__(crawler)
        self.name, self.ratios = crawler.settings["SHORTCUT"], []
        crawler.signals.connect(self.start, signals.spider_opened)
        crawler.signals.connect(self.report, signals.spider_closed)

    def start(self):
        self.task = asyncio.create_task(self.alternate())

    async def alternate(self):
        await asyncio.sleep(2)
        owner, attribute, stock = stock_parts(self._crawler)[self.name]
        values = {"ours": getattr(owner, attribute), "stock": stock}
        while True:
            costs = {}
            for state in random.sample(list(values), 2):
                setattr(owner, attribute, values[state])
                await asyncio.sleep(0.3)  # for the requests that began in the other state
                costs[state] = await self.cost_of_an_item()
            self.ratios.append(costs["stock"] / costs["ours"])

    async def cost_of_an_item(self):
        items, began = self._session.tally["items"], time.process_time()
        await asyncio.sleep(1)  # as long as a commit's interval, so that each sample has one
        return (time.process_time() - began) / max(self._session.tally["items"] - items, 1)

    def report(self):
        gain = statistics.geometric_mean(self.ratios) - 1
        error = statistics.stdev(self.ratios) / len(self.ratios) ** 0.5
        Path("result").write_text(f"{self.name:12} {gain:+.1%} ± {error:.1%} without it")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=30_000)
    parser.add_argument("names", nargs="*", default=["engine", "middlewares"])
    options = parser.parse_args()
    for name in options.names:
        with Web() as web, tempfile.TemporaryDirectory() as folder:
            seeds = ",".join(news_web(web, HOSTS, options.pages // HOSTS))
            given = {"EXTENSIONS": '{"shortcuts.Switch": 0}', "SHORTCUT": name, **harness.NO_DELAYS}
            command = harness.webcrawl("crawl", "broad", "-o", "items.jsonl", seeds=seeds, **given)
            harness.run(command, Path(folder), PYTHONPATH=str(Path(__file__).resolve().parent))
            print(Path(folder, "result").read_text())


if __name__ == "__main__":
    main()
