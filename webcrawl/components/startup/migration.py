"""Brings forward a store that has no table of the URLs that were kept out.

Its seen set says which they are, but has only a hash for most. The link log has their spelling.
"""

from __future__ import annotations

from collections.abc import Iterator

from webcrawl.frontier import keys
from webcrawl.frontier.kept_out import KeptOut
from webcrawl.frontier.records import Entry, UrlRecord, decode_url
from webcrawl.frontier.store import Store
from webcrawl.outcome import Group
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.links import iter_links

_SLICE = 500


def plan_migration(folder: CrawlFolder, store: Store, kept_out: KeptOut, shards: set[int]) -> None:
    """It runs a slice at a time, ahead of the shards' reviews."""
    old = {
        shard
        for shard in shards
        if kept_out.rules_of(shard) is None
        and next(store.keys(keys.shard_prefix(keys.URLS, shard)), None)
    }
    kept_out.unmigrated |= old
    steps = _fill(folder, store, kept_out, old)
    for shard in old:
        kept_out.plan(shard, steps)


def _fill(folder: CrawlFolder, store: Store, kept_out: KeptOut, shards: set[int]) -> Iterator[None]:
    def keep(key: bytes, record: UrlRecord, url: str) -> None:
        # A request with a fingerprint of its own was more than its URL.
        is_plain = url and key == keys.url_key(key[keys.HOST], url)
        if is_plain and (outcome := record.outcome) and outcome.group is Group.SKIPPED:
            entry = Entry(url, record.depth, -record.depth, record.via, record.found_at)
            entry.hints = record.hints
            kept_out.add(key, entry, outcome)

    total = folder.total()
    if any(name.startswith(Group.SKIPPED) for name in total.tally):
        for shard in shards:
            for batch in store.batches(keys.shard_prefix(keys.URLS, shard), _SLICE):
                for key, saved in batch:
                    keep(key, record := decode_url(saved), record.url)
                yield
        for page in iter_links(folder.path, total.lengths):
            for url, _ in page.links:
                key = keys.plain_key(url)
                if key[keys.SHARD] in shards and (found := store.get(key)):
                    keep(key, decode_url(found), url)
            yield
    kept_out.unmigrated -= shards
