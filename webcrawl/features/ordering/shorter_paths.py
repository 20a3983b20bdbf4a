"""Keeps `max_depth` exact when pages are not fetched in order of depth.

A page may be fetched before the shortest path to it is known, and its links then be refused as too
deep. So its links are kept, and are admitted again when it turns up nearer to a seed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from msgspec import msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.records import Entry, UrlRecord, decode_url, encode
from webcrawl.frontier.store import Store

#: How much deeper they are (0 after a redirect), and the URLs.
_decode = msgpack.Decoder(tuple[int, list[str]]).decode


class ShorterPaths:
    def __init__(
        self, store: Store, admit: Callable[[Entry], object], priority_at: Callable[[int], int]
    ) -> None:
        self._store, self._admit, self._priority_at = store, admit, priority_at
        self._moved: deque[tuple[bytes, Entry, int]] = deque()

    def keep_links(self, key: bytes, entry: Entry, links: list[str]) -> None:
        """Call before the links are admitted: `entry` may have come nearer while it was fetched."""
        if saved := self._store.get(key):
            entry.depth = min(entry.depth, decode_url(saved).depth)
        if entry.depth and links:
            self._store.put(keys.in_table(keys.KEPT_LINKS, key), encode((1, links)))

    def keep_redirect(self, target: Entry) -> None:
        """Takes any request that a visit gives. Its record will tell if that was a redirect."""
        key = keys.in_table(keys.KEPT_LINKS, target.via)
        if target.depth and not self._store.get(key):
            self._store.put(key, encode((0, [target.url])))

    def move_nearer(self, key: bytes, record: UrlRecord, found: Entry) -> None:
        """Note a shorter path to a URL that has been handed out."""
        record.depth = found.depth
        self._store.put(key, encode(record))
        self._moved.append((key, found, record.status))
        if len(self._moved) > 1:  # a call further up is at work
            return
        while self._moved:
            key, found, status = self._moved[0]
            if saved := self._store.get(keys.in_table(keys.KEPT_LINKS, key)):
                step, urls = _decode(saved)
                depth = found.depth + step
                for url in urls if step or 300 <= status < 400 else ():
                    self._admit(Entry(url, depth, self._priority_at(depth), key, found.found_at))
            self._moved.popleft()
