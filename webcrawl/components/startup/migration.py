"""Brings forward a store that has no table of the URLs that were kept out.

Its seen set says which they are, but has only a hash for most. The link log has their spelling.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from webcrawl.frontier import keys
from webcrawl.frontier.records import Entry, State, UrlRecord, decode_url
from webcrawl.frontier.store import Store
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.links import iter_links

_SLICE = 500


def find_kept_out(
    folder: CrawlFolder, store: Store, shards: set[int], add: Callable[[bytes, Entry, str], None]
) -> Iterator[None]:
    """Takes a slice at each step."""

    def keep(key: bytes, record: UrlRecord, url: str) -> None:
        # A request with a fingerprint of its own was more than its URL.
        is_plain = url and key == keys.url_key(key[1:10], url)
        if is_plain and record.state in (State.REFUSED, State.SKIPPED):
            entry = Entry(url, record.depth, -record.depth, record.via, record.found_at)
            entry.hints = record.hints
            add(key, entry, record.cause)

    total = folder.total()
    if not any(name.startswith("skipped/") for name in total.tally):
        return
    for shard in shards:
        prefix, start = keys.shard_prefix(keys.URLS, shard), b""
        while batch := list(islice(store.scan(prefix, start), _SLICE)):
            for key, saved in batch:
                keep(key, record := decode_url(saved), record.url)
            start = batch[-1][0] + b"\0"
            yield
    for page in iter_links(folder.path, total.lengths):
        for url, _ in page.links:
            key = keys.plain_key(url)
            if key[1] in shards and (found := store.get(key)):
                keep(key, decode_url(found), url)
        yield
