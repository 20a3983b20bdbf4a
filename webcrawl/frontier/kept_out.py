"""URLs that a bound or a robots.txt has kept out. They are judged again when that may have changed.

Each shard notes the rules under which its URLs were last judged. The note is blank while a
review is due, so that a crash in the middle of one only starts it again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, State, decode_entry, encode
from webcrawl.outcome import Outcome
from webcrawl.urls import host_of, origin_of

#: A resume with other arguments, or a change in robots.txt, can undo these.
_REVERSIBLE = {
    *(Outcome.OUT_OF_SCOPE, Outcome.URL_TOO_LONG, Outcome.TOO_DEEP, Outcome.DENIED),
    *(Outcome.NOT_ALLOWED, Outcome.ROBOTS_TXT, Outcome.PRIVATE_ADDRESS, Outcome.UNWANTED_IMAGE),
    *(Outcome.UNWANTED_VIDEO, Outcome.UNWANTED_PDF, Outcome.UNWANTED_FILE),
}
#: The kinds of key. The first two go on with the host, the origin and the URL.
_BOUNDS, _ROBOTS, _NOTE = b"b", b"r", b"!"
_URL_BYTES = 8
_SLICE = 200
_LONGEST_URL = 65_536
#: Has an origin's robots.txt fetched again.
_Expire = Callable[[Host, str], None]


class KeptOut:
    def __init__(self, frontier: Frontier, admit: Callable[[Entry], object]) -> None:
        self._frontier, self._store, self._admit = frontier, frontier.store, admit
        self._rules = b""
        #: Shards from before this table existed. They get no note until it is filled.
        self.unmigrated: set[int] = set()
        self._reviews: dict[int, deque[Iterator[None]]] = {}
        self._whole: set[int] = set()

    @property
    def reviewing(self) -> bool:
        return bool(self._reviews)

    def add(self, key: bytes, entry: Entry, outcome: Outcome) -> None:
        storable = entry.request != b"" and len(entry.url) <= _LONGEST_URL
        if storable and outcome in _REVERSIBLE and not entry.revisit:
            by_robots = outcome is Outcome.ROBOTS_TXT
            prefix = _prefix(key[keys.SHARD], _ROBOTS if by_robots else _BOUNDS)
            origin = keys.digest(origin_of(entry.url))[:2] if by_robots else b""
            value = encode(replace(entry, unfiltered=False) if entry.unfiltered else entry)
            place = _of_host(prefix, key[keys.HOST]) + origin + key[keys.AFTER_HOST]
            self._store.put_listed(prefix, place, value)

    def open(self, shards: set[int], rules: bytes, expire_robots: _Expire) -> None:
        """`rules` is a hash of all the arguments and settings that can keep a URL out."""
        self._rules = rules
        for shard in shards:
            self.plan(shard, self._recheck_robots(shard, expire_robots))
            if self.rules_of(shard) != rules:
                self.review_shard(shard)

    def rules_of(self, shard: int) -> bytes | None:
        return self._store.get(_prefix(shard, _NOTE))

    def review_shard(self, shard: int) -> None:
        if shard not in self._whole:
            self._whole.add(shard)
            self.plan(shard, self._review_shard(shard))

    def review_robots(self, host: Host) -> None:
        prefix = _prefix(host.shard, _ROBOTS)
        self.plan(host.shard, self._review(prefix, _of_host(prefix, host.id)))

    def plan(self, shard: int, review: Iterator[None]) -> None:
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
            if not reviews and self.rules_of(shard) != self._rules:
                self._store.put(_prefix(shard, _NOTE), self._rules)

    def save(self) -> None:
        for shard in (self._reviews.keys() & self._frontier.shards) - self.unmigrated:
            self._store.put(_prefix(shard, _NOTE), b"")

    def _review_shard(self, shard: int) -> Iterator[None]:
        self._whole.remove(shard)  # from now on, a further change needs a further review
        for kind in _BOUNDS, _ROBOTS:
            yield from self._review(_prefix(shard, kind), _prefix(shard, kind))

    def _review(self, prefix: bytes, part: bytes) -> Iterator[None]:
        for batch in self._store.batches(prefix, _SLICE, part):
            for key, value in batch:
                if not key.startswith(part):
                    return
                self._judge_again(key, decode_entry(value))
            yield

    def _recheck_robots(self, shard: int, expire: _Expire) -> Iterator[None]:
        """Queue one URL of each origin, which has its robots.txt looked at for a change."""
        prefix = start = _prefix(shard, _ROBOTS)
        while batch := self._store.first(prefix, 1, start):
            key, entry = batch[0][0], decode_entry(batch[0][1])
            expire(self._frontier.hosts[host_of(entry.url)], origin_of(entry.url))
            is_queued = self._judge_again(key, entry)
            start = key[:-_URL_BYTES] + b"\xff" * (_URL_BYTES + 1) if is_queued else key + b"\0"
            yield

    def _judge_again(self, kept_key: bytes, entry: Entry) -> bool:
        """True if it is queued now."""
        key = self._frontier.hosts[host_of(entry.url)].key_of(entry)
        record = self._frontier.record(key)
        if record and record.state is State.SKIPPED and record.outcome in _REVERSIBLE:
            record.state = State.REFUSED  # which admission judges again
            self._store.put(key, encode(record))
        is_refused = record is not None and record.state is State.REFUSED
        is_queued = is_refused and self._admit(entry) is not None
        if is_queued or not is_refused:
            self._store.put(kept_key, None)
        return is_queued


def _prefix(shard: int, kind: bytes) -> bytes:
    return keys.shard_prefix(keys.KEPT_OUT, shard) + kind


def _of_host(prefix: bytes, host_id: bytes) -> bytes:
    return prefix + host_id[keys.ID_SHARD + 1 :]
