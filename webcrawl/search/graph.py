"""The link graph in the form that ranking needs: each page's targets, and each target's anchors."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from webcrawl.reading.catalogue import short_hash
from webcrawl.reading.derived import Database
from webcrawl.search.pagerank import pagerank, save_ranks
from webcrawl.storage.links import PageLinks
from webcrawl.terminal.progress import Progress
from webcrawl.urls import canonical

TABLES = """
CREATE TABLE IF NOT EXISTS links(node INTEGER UNIQUE, targets BLOB);
CREATE TABLE IF NOT EXISTS anchors(node INTEGER, text TEXT, PRIMARY KEY(node, text)) WITHOUT ROWID;
"""
MOST_ANCHORS = 100
_LONGEST_ANCHOR = 200
_PAGES_AT_ONCE = 5000


def node_of(url: str) -> int:
    """The same for the spellings that usually redirect to one another."""
    return short_hash(canonical(url).partition("://")[2].removeprefix("www.").rstrip("/"))


class Graph:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, pages: Iterable[PageLinks], progress: Progress) -> int:
        """A page's links replace its earlier ones. Gives the number of pages."""
        pages, count = iter(pages), 0
        while True:
            rows, anchors = [], set[tuple[int, str]]()
            for page in islice(pages, _PAGES_AT_ONCE):
                source = node_of(page.url)
                links = {node_of(target): text for target, text in page.links}
                links.pop(source, None)
                rows.append((source, array("q", links).tobytes()))
                anchors.update(links.items())
            if not rows:
                return count
            count += len(rows)
            progress("Reading links", count, 0)
            self._database.run_many("REPLACE INTO links VALUES (?, ?)", rows)
            self._database.run_many(
                f"INSERT OR IGNORE INTO anchors VALUES (?, substr(?, 1, {_LONGEST_ANCHOR}))",
                sorted((pair for pair in anchors if pair[1]), key=itemgetter(0)),
            )

    def forget(self, url: str) -> None:
        self._database.run("DELETE FROM links WHERE node = ?", node_of(url))

    def anchors(self, node: int) -> list[str]:
        """Each wording counts once, so a menu on every page weighs no more than one link."""
        statement = "SELECT text FROM anchors WHERE node=? LIMIT ?"
        return [text for (text,) in self._database.run(statement, node, MOST_ANCHORS)]

    def rank(self, documents: Iterable[int], path: Path) -> None:
        """Pages that are kept out of the index still pass rank on."""
        run = self._database.run
        sources = np.fromiter((node for (node,) in run("SELECT node FROM links")), np.int64)
        nodes = np.union1d(sources, np.fromiter(documents, np.int64))
        if len(nodes):
            ranks = pagerank(nodes, run("SELECT node, targets FROM links"), path.parent)
            save_ranks(path, nodes, ranks)
