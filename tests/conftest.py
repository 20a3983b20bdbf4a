"""Runs the real command line against a simulated web."""

import gzip
import json
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from warcio.archiveiterator import ArchiveIterator

from webcrawl.testing import Web

ROOT = Path(__file__).parent.parent
QUICK = {"DOWNLOAD_DELAY": 0, "AUTOTHROTTLE_ENABLED": False, "HOST_BACKOFF": 0.02}


@dataclass
class Result:
    status: int
    output: str


class Crawls:
    """Each call runs `webcrawl` on the same folder and feed, without delays unless asked.

    Upper-case keywords are settings and the others are spider arguments; None leaves one out.
    """

    def __init__(self, home):
        self.home, self.folder, self.feed = home, home / "crawl", home / "feed.jsonl"
        self.env = {**os.environ, "PYTHONPATH": str(ROOT)}
        self._processes = []

    def command(self, *words, **options):
        """Run any other verb to its end."""
        return self.wait(self._spawn(words, **options))

    def start(self, spider="broad", *, extra=(), popen=None, **options):
        words = ["runspider" if str(spider).endswith(".py") else "crawl", spider]
        words += extra or ["-o", self.feed]
        for name, value in {**QUICK, "CRAWL_DIR": self.folder, **options}.items():
            if value is not None:
                words += ["-s" if name.isupper() else "-a", f"{name}={value}"]
        return self._spawn(words, **(popen or {}))

    def run(self, spider="broad", *, expect=0, **options):
        result = self.wait(self.start(spider, **options))
        assert result.status == expect, result.output
        return result

    def kill_when(self, condition, spider="broad", *, signal=9, **options):
        process = self.start(spider, **options)
        wait_until(lambda: condition() or process.poll() is not None)
        assert process.poll() is None, "it ended too soon:\n" + self.wait(process).output
        process.send_signal(signal)
        return self.wait(process)

    def _spawn(self, words, program="webcrawl", **popen):
        log = self.home / f"run-{len(self._processes)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", program, *map(str, words)],
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **popen},
                cwd=self.home,
                env=self.env,
            )
        process.log = log
        self._processes.append(process)
        return process

    def wait(self, process, seconds=120):
        return Result(process.wait(seconds), process.log.read_text())

    def spider(self, source):
        """Write a spider's source to a file that `run` takes."""
        path = self.home / "mine.py"
        path.write_text("import scrapy\n" + source)
        return path

    def items(self):
        return [json.loads(line) for line in self.feed.read_bytes().splitlines()]

    def urls(self):
        """Of the items in the feed, sorted, with any repeats."""
        return sorted(item["url"] for item in self.items())

    def archived(self, *kinds):
        """How many response records, or records of the given kinds, each URL has."""
        found = Counter()
        for path in self.folder.rglob("*.warc.gz"):
            with gzip.open(path) as file:
                for record in ArchiveIterator(file):
                    if record.rec_type in (kinds or ("response",)):
                        found[record.rec_headers["WARC-Target-URI"]] += 1
        return found

    def committed(self, name):
        """A count as of the last commit."""
        paths = self.folder.glob("status/*.json")
        return sum(json.loads(path.read_text())["tally"].get(name, 0) for path in paths)

    @staticmethod
    def wait_for(condition):
        wait_until(condition)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


@pytest.fixture
def missing():
    """Ends a test that lacks a program. In CI that is a failure."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture
def web():
    with Web() as served:
        yield served


@pytest.fixture
def crawls(tmp_path):
    runner = Crawls(tmp_path)
    yield runner
    runner.close()
