"""Moves shards between the stores of one crawl folder, when its number of workers changes."""

from __future__ import annotations

from contextlib import ExitStack, closing
from itertools import islice

from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.shards import assign
from webcrawl.storage.folder import CrawlFolder, Manifest


def shares(manifest: Manifest, workers: int) -> dict[str, frozenset[int]]:
    """The shards in each worker's store. None for a crawl in Redis, whose shards need no move."""
    names = [manifest.writer(number) for number in range(workers)]
    return dict.fromkeys(names, frozenset()) if manifest.shared else assign(names)


def rebalance(folder: CrawlFolder, manifest: Manifest, workers: int) -> None:
    """A crash at any point is harmless: the manifest says whose copy of a shard counts."""
    if workers == manifest.workers:
        return
    before, after = shares(manifest, manifest.workers), shares(manifest, workers)
    with ExitStack() as stack:
        # Opening also cuts back the files of a worker that will not run again.
        writers = {
            name: stack.enter_context(closing(Checkpoint(folder, name)))
            for name in {*before, *after}
        }
        for name, share in after.items():
            target = writers[name].store
            for old_name, old_share in before.items():
                for shard in share & old_share if old_name != name else ():
                    target.erase([shard])
                    for table in keys.SHARDED_TABLES:
                        pairs = writers[old_name].store.scan(keys.shard_prefix(table, shard))
                        while batch := dict(islice(pairs, 50_000)):
                            target.write({**batch})
        # Commit each, so that a store from before the move is known to be out of date.
        for writer in writers.values():
            writer.commit_now()
        manifest.workers = workers
        folder.save(manifest)
        for name, writer in writers.items():
            writer.store.erase(before.get(name, frozenset()) - after.get(name, frozenset()))
