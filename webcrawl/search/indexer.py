"""Brings the index up to date with the logs.

tantivy commits first and SQLite second. Each step replaces what it writes, so after a crash
between the two it is simply done again.
"""

from __future__ import annotations

import shutil
from functools import cached_property
from pathlib import Path

import tantivy

from webcrawl.reading import Crawl, Item
from webcrawl.reading.catalogue import Snapshot, short_hash, url_key
from webcrawl.reading.derived import Database
from webcrawl.reading.sources import bytes_between
from webcrawl.search import graph
from webcrawl.search.graph import Graph, node_of
from webcrawl.search.schema import SCHEMA, body_of, is_searchable, open_index, to_document
from webcrawl.storage.links import iter_links
from webcrawl.terminal.progress import Progress

TABLES = f"""{graph.TABLES}
CREATE TABLE IF NOT EXISTS documents(
    key INTEGER PRIMARY KEY, item INTEGER, node INTEGER, family INTEGER, anchors INTEGER,
    stale INTEGER
);
CREATE INDEX IF NOT EXISTS by_node ON documents(node);
CREATE INDEX IF NOT EXISTS by_staleness ON documents(stale) WHERE stale > 0;
CREATE TRIGGER IF NOT EXISTS new_anchor AFTER INSERT ON anchors BEGIN
    UPDATE documents SET stale = stale + 1 WHERE node = new.node;
END;
"""
RANKS_FILE = "pagerank.npy"
_HEAP = 192_000_000
_ITEMS_PER_COMMIT = 50_000
_ITEMS_PER_STEP = 1000
#: However few items are new, an update may index this many again for their new anchor text.
_LEAST_REFRESHED = 1000
#: PageRank is computed again when this share of the crawl is new, and always for a small crawl.
_RANK_GROWTH = 0.1
_SMALL_CRAWL = 5000


class Indexer:
    """One update. The caller holds the database's lock."""

    def __init__(self, crawl: Crawl, database: Database, path: Path, progress: Progress) -> None:
        self._crawl, self._database, self._path, self._progress = crawl, database, path, progress
        self._graph = Graph(database)
        self._written = 0

    @cached_property
    def _writer(self) -> tantivy.IndexWriter:
        return open_index(self._path).writer(_HEAP, 1)

    def run(self) -> int:
        database, snapshot = self._database, self._crawl.catalogue.refresh()
        try:
            if database.note("edition", None) != snapshot.edition or not self._path.exists():
                self._start_afresh(snapshot)
            self._read_links(snapshot)
            self._read_items(snapshot)
            self._refresh_anchors(max(_LEAST_REFRESHED, self._written // 2))
            self._rank(snapshot)
        finally:
            if writer := self.__dict__.pop("_writer", None):
                writer.wait_merging_threads()
        return self._written

    def _start_afresh(self, snapshot: Snapshot) -> None:
        with self._database.transaction():
            for table in "notes", "documents", "links", "anchors":
                self._database.run(f"DELETE FROM {table}")
        shutil.rmtree(self._path, ignore_errors=True)
        self._path.mkdir()
        open_index(self._path)
        self._database.set_note("edition", snapshot.edition)

    def _read_links(self, snapshot: Snapshot) -> None:
        """Before the items, so that most of those are indexed once, with their anchor text."""
        database = self._database
        done = database.note("links", {})
        for source in self._crawl.sources:
            for name, length in sorted(source.lengths(snapshot.cursor).items()):
                file = f"{source.id}/{name}"
                if bytes_between(done, {file: length}, "links"):
                    pages = iter_links(source.path, {name: length}, source.lengths(done))
                    with database.transaction():
                        self._count_unranked(self._graph.add(pages, self._progress))
                        done[file] = length
                        database.set_note("links", done)

    def _read_items(self, snapshot: Snapshot) -> None:
        database, last = self._database, snapshot.last_id
        first: int = database.note("item", 0)
        for start in range(first, last, _ITEMS_PER_COMMIT):
            end = min(start + _ITEMS_PER_COMMIT, last)
            with database.transaction():
                # Remove what an earlier run added, if it crashed between the two commits.
                added = tantivy.Query.range_query(
                    SCHEMA, "item", tantivy.FieldType.Integer, start + 1
                )
                self._writer.delete_documents_by_query(added)
                for item_id, item in self._crawl.catalogue.between(start, end):
                    if item_id % _ITEMS_PER_STEP == 0:
                        self._progress("Indexing", item_id - first, last - first)
                    self._index_item(item_id, item)
                self._writer.commit()
                self._count_unranked(end - start)
                database.set_note("item", end)

    def _index_item(self, item_id: int, item: Item) -> None:
        # Mined items may share a URL without replacing one another.
        key = -item_id if item.kind == "item" else url_key(item.url)
        if self._database.run("DELETE FROM documents WHERE key = ?", key).rowcount:
            self._writer.delete_documents_by_term("key", key)
        if item.gone:
            self._graph.forget(item.url)
        if is_searchable(item):
            node = node_of(item.url)
            self._add(key, item_id, item, self._family(item), self._graph.anchors(node))

    def _family(self, item: Item) -> int:
        """The id that it shares with its duplicates. A page that changes gets a new one."""
        if original := item.string("duplicate_of", "near_duplicate_of"):
            rows = self._database.run("SELECT family FROM documents WHERE key=?", url_key(original))
            if row := rows.fetchone():
                return int(row[0])
        if item.kind == "item":
            return short_hash(repr(item.fields))
        return short_hash(item.string("sha256") or f"{item.title}\n{body_of(item) or item.url}")

    def _add(self, key: int, item_id: int, item: Item, family: int, anchors: list[str]) -> None:
        node, copy = node_of(item.url), bool(item.string("duplicate_of", "near_duplicate_of"))
        self._writer.add_document(
            to_document(item, anchors, key=key, item=item_id, node=node, family=family, copy=copy)
        )
        self._database.run(
            "REPLACE INTO documents VALUES (?, ?, ?, ?, ?, 0)",
            *(key, item_id, node, family, _digest(anchors)),
        )
        self._written += 1

    def _refresh_anchors(self, most: int) -> None:
        """Index again the `most` documents with the most new anchor text. The rest wait."""
        database, written = self._database, self._written
        statement = (
            "SELECT key, item, node, family, anchors FROM documents WHERE stale > 0 "
            "ORDER BY stale DESC LIMIT ?"
        )
        if not (rows := database.run(statement, most).fetchall()):
            return
        with database.transaction():
            for key, item_id, node, family, digest in rows:
                anchors = self._graph.anchors(node)
                if _digest(anchors) != digest and (item := self._crawl.catalogue.by_id(item_id)):
                    self._writer.delete_documents_by_term("key", key)
                    self._add(key, item_id, item, family, anchors)
                else:
                    database.run("UPDATE documents SET stale = 0 WHERE key = ?", key)
            if self._written > written:
                self._writer.commit()

    def _count_unranked(self, count: int) -> None:
        self._database.set_note("unranked", self._database.note("unranked", 0) + count)

    def _rank(self, snapshot: Snapshot) -> None:
        size, unranked = snapshot.last_id, self._database.note("unranked", 0)
        # A page counts twice: by its links and by its item.
        if unranked and (size < _SMALL_CRAWL or unranked > 2 * _RANK_GROWTH * size):
            self._progress("Ranking", 0, 0)
            nodes = (node for (node,) in self._database.run("SELECT node FROM documents"))
            self._graph.rank(nodes, self._path / RANKS_FILE)
            self._database.set_note("unranked", 0)


def _digest(anchors: list[str]) -> int:
    return short_hash("\n".join(anchors))
