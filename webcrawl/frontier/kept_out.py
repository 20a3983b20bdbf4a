"""URLs that a bound or a robots.txt has kept out. They are judged again when that may have changed.

Each shard notes the rules under which its URLs were last judged. The note is blank while a
review is due, so that a crash in the middle of one only starts it again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier, key_of
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, State, decode_entry, decode_url, encode
from webcrawl.urls import host_of, origin_of

OUT_OF_SCOPE, TOO_LONG, TOO_DEEP = "out of scope", "URL too long", "deeper than max_depth"
DENIED, NOT_ALLOWED, ROBOTS_TXT = "matches deny", "does not match allow", "robots.txt"
_REVERSIBLE = (
    *(OUT_OF_SCOPE, TOO_LONG, TOO_DEEP, DENIED, NOT_ALLOWED, ROBOTS_TXT),
    *("private address", "unwanted "),
)
#: The kinds of key. The first two go on with the host, the origin and the URL.
_BOUNDS, _ROBOTS, _NOTE = b"b", b"r", b"!"
_URL_BYTES = 8
_SLICE = 200
_LONGEST_URL = 65_536


class KeptOut:
    def __init__(self, frontier: Frontier, admit: Callable[[Entry], object]) -> None:
        self._frontier, self._store, self._admit = frontier, frontier.store, admit
        #: Stands for all the arguments and settings that can keep a URL out.
        self.rules = b""
        #: Has an origin's robots.txt fetched again.
        self.expire_robots: Callable[[Host, str], None] = lambda host, origin: None
        #: Fills the table for shards that have URLs from before it existed.
        self.migrate: Callable[[set[int]], Iterator[None]] | None = None
        self._unmigrated: set[int] = set()
        self._reviews: dict[int, deque[Iterator[None]]] = {}
        self._whole: set[int] = set()

    @property
    def reviewing(self) -> bool:
        return bool(self._reviews)

    def add(self, key: bytes, entry: Entry, reason: str) -> None:
        storable = entry.request != b"" and len(entry.url) <= _LONGEST_URL
        if storable and reason.startswith(_REVERSIBLE) and not entry.revisit:
            prefix = _prefix(key[1], _ROBOTS if reason == ROBOTS_TXT else _BOUNDS)
            origin = keys.digest(origin_of(entry.url))[:2] if reason == ROBOTS_TXT else b""
            value = encode(replace(entry, unfiltered=False) if entry.unfiltered else entry)
            self._store.put_listed(prefix, prefix + key[2:10] + origin + key[10:], value)

    def open(self, shards: set[int]) -> None:
        if self.migrate and (old := set(filter(self._predates_table, shards))):
            self._unmigrated |= old
            migration = self._migrate(old, self.migrate(old))
            for shard in old:
                self._plan(shard, migration)
        for shard in shards:
            self._plan(shard, self._recheck_robots(shard))
            if self._store.get(_prefix(shard, _NOTE)) != self.rules:
                self.review_shard(shard)

    def _predates_table(self, shard: int) -> bool:
        urls = self._store.keys(keys.shard_prefix(keys.URLS, shard))
        return self._store.get(_prefix(shard, _NOTE)) is None and next(urls, None) is not None

    def _migrate(self, shards: set[int], steps: Iterator[None]) -> Iterator[None]:
        yield from steps
        self._unmigrated -= shards

    def review_shard(self, shard: int) -> None:
        if shard not in self._whole:
            self._whole.add(shard)
            self._plan(shard, self._review_shard(shard))

    def review_robots(self, host: Host) -> None:
        self._plan(host.id[0], self._review(_prefix(host.id[0], _ROBOTS), host.id[1:]))

    def _plan(self, shard: int, review: Iterator[None]) -> None:
        self._reviews.setdefault(shard, deque()).append(review)

    def step(self) -> None:
        """Review a slice. Call while `reviewing`."""
        while self._reviews:
            shard, reviews = next(iter(self._reviews.items()))
            while reviews and shard in self._frontier.shards:
                if next(reviews[0], True) is None:
                    return
                reviews.popleft()
            del self._reviews[shard]
            self._whole.discard(shard)
            if not reviews and self._store.get(note := _prefix(shard, _NOTE)) != self.rules:
                self._store.put(note, self.rules)

    def save(self) -> None:
        for shard in (self._reviews.keys() & self._frontier.shards) - self._unmigrated:
            self._store.put(_prefix(shard, _NOTE), b"")

    def _review_shard(self, shard: int) -> Iterator[None]:
        self._whole.remove(shard)  # from now on, a further change needs a further review
        for kind in _BOUNDS, _ROBOTS:
            yield from self._review(_prefix(shard, kind))

    def _review(self, prefix: bytes, host: bytes = b"") -> Iterator[None]:
        start = prefix + host
        while batch := self._store.first(prefix, _SLICE, start):
            for key, value in batch:
                if not key.startswith(prefix + host):
                    return
                self._judge_again(key, decode_entry(value))
            start = batch[-1][0] + b"\0"
            yield

    def _recheck_robots(self, shard: int) -> Iterator[None]:
        """Queue one URL of each origin, which has its robots.txt looked at for a change."""
        prefix = start = _prefix(shard, _ROBOTS)
        while batch := self._store.first(prefix, 1, start):
            key, entry = batch[0][0], decode_entry(batch[0][1])
            self.expire_robots(self._frontier.hosts[host_of(entry.url)], origin_of(entry.url))
            is_queued = self._judge_again(key, entry)
            start = key[:-_URL_BYTES] + b"\xff" * (_URL_BYTES + 1) if is_queued else key + b"\0"
            yield

    def _judge_again(self, kept_key: bytes, entry: Entry) -> bool:
        """True if it is queued now."""
        key = key_of(self._frontier.hosts[host_of(entry.url)], entry)
        record = decode_url(saved) if (saved := self._store.get(key)) else None
        if record and record.state is State.SKIPPED and record.cause.startswith(_REVERSIBLE):
            record.state = State.REFUSED  # which admission judges again
            self._store.put(key, encode(record))
        is_refused = record is not None and record.state is State.REFUSED
        is_queued = is_refused and self._admit(entry) is not None
        if is_queued or not is_refused:
            self._store.put(kept_key, None)
        return is_queued


def _prefix(shard: int, kind: bytes) -> bytes:
    return keys.shard_prefix(keys.KEPT_OUT, shard) + kind
