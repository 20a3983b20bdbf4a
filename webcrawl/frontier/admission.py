"""The one way into the frontier, for batches of plain URLs and for Scrapy requests alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Protocol

from webcrawl import clock
from webcrawl.bounds import Bounds
from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.kept_out import KeptOut
from webcrawl.frontier.records import Entry, State, UrlRecord, decode_entry, encode
from webcrawl.frontier.scope import Scope
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.outcome import Group, Outcome
from webcrawl.shards import SHARDS, shard_of, spans_shards
from webcrawl.urls import host_of, registered_domain

_UNKNOWN_DEPTH = 2**62
#: The hint of an entry that only tells this shard that its URL is a seed.
_NOTICE = "seed notice"


class Router(Protocol):
    def is_remote(self, shard: int, via: bytes) -> bool: ...
    def forward(self, shard: int, entry: Entry) -> None: ...


class Admission:
    """Queues each URL once, or records why not, or forwards it to the worker that owns its host."""

    def __init__(
        self, frontier: Frontier, tally: Counter[str], bounds: Bounds, max_url_length: int = 0
    ) -> None:
        self._frontier, self._tally, self._hooks = frontier, tally, frontier.hooks
        self.kept_out = KeptOut(frontier, self.admit_here)
        self.scope = Scope(frontier, bounds, max_url_length, self.kept_out.review_shard)
        #: A shorter path to a URL can bring its links within `max_depth`.
        self._depth_matters = bounds.max_depth is not None
        #: While true, a link that is out of scope may yet be brought in by a seed.
        self.loading_seeds = True
        #: Set if the crawl has other workers.
        self.router: Router | None = None
        #: The URL keys of this run's requests that cannot be stored.
        self._in_memory: set[bytes] = set()
        #: The least depth at which each was seen. Most links end here, unhashed.
        self.recent: LruDict[str, int] = LruDict(24 * MB, key_length)

    def admit_links(self, urls: Iterable[str], depth: int, via: bytes) -> None:
        """Admit normalised URLs that were found together, breadth first."""
        known_depth = self.recent.get
        for url in [url for url in urls if known_depth(url, _UNKNOWN_DEPTH) > depth]:
            self.recent.keep(url, depth)
            self.admit(Entry(url, depth, -depth, via))

    def admit(self, entry: Entry) -> bytes | None:
        """Return the entry's key in the queue: empty if forwarded, None if seen or refused."""
        name, entry.found_at = host_of(entry.url), entry.found_at or int(clock.now())
        if entry.seed and spans_shards(name) and registered_domain(name) not in self.recent:
            self.recent.keep(registered_domain(name), 0)
            for shard in range(SHARDS):  # any may have hosts of its domain, and each judges its own
                if not self._forward(shard, notice := Entry(entry.url, hints={_NOTICE: shard})):
                    self.admit_here(notice)
        for requested in self._hooks.requested if entry.request and entry.via else ():
            requested(entry)
        is_forwarded = self.router and self._forward(shard_of(name), entry)
        return b"" if is_forwarded else self.admit_here(entry, name)

    def _forward(self, shard: int, entry: Entry) -> bool:
        if self.router is None or not self.router.is_remote(shard, entry.via):
            return False
        for forwarded in self._hooks.forwarded:
            forwarded(entry)
        self.router.forward(shard, entry)
        return True

    def is_remote(self, entry: Entry) -> bool:
        return bool(self.router and self.router.is_remote(shard_of(host_of(entry.url)), entry.via))

    def admit_here(self, entry: Entry, host_name: str | None = None) -> bytes | None:
        frontier, name = self._frontier, host_name or host_of(entry.url)
        if entry.hints and _NOTICE in entry.hints:
            self.scope.add_domain(entry.hints[_NOTICE], registered_domain(name))
            return None
        host = frontier.hosts[name]
        if entry.seed:
            self.scope.add_seed(host, entry.url)
        record = frontier.record(key := host.key_of(entry))
        if record and not entry.unfiltered and not self._is_open(key, record, entry):
            self._found_again(host, key, record, entry)
            return None
        if outcome := self.refusal(host, entry):
            self._refuse(key, record, entry, outcome)
            return None
        if record and (earlier := record.outcome) and earlier.group is Group.SKIPPED:
            self._tally[earlier] -= 1
        for queued in self._hooks.queued:
            queued(host, entry)
        if entry.request == b"":
            self._in_memory.add(key)
        return frontier.push(host, entry, key, known=record is not None)

    def refusal(self, host: Host, entry: Entry) -> Outcome | None:
        """The first reason to keep an entry out. It is asked again when the entry's turn comes."""
        outcome = self.scope.refusal(host, entry)
        for refuse in self._hooks.refuse:
            outcome = outcome or refuse(host, entry)
        return outcome

    def has_seen(self, entry: Entry) -> bool:
        """Whether `admit` would do nothing with it: a way to skip the work of completing it."""
        if self._depth_matters or entry.seed:
            return False
        key = self._frontier.hosts[host_of(entry.url)].key_of(entry)
        record = self._frontier.record(key)
        return bool(record and not self._is_open(key, record, entry))

    def _is_open(self, key: bytes, record: UrlRecord, entry: Entry) -> bool:
        """A refusal can depend on the path to a URL and on the arguments, so it is not final."""
        if record.state is State.IN_MEMORY:
            return key not in self._in_memory
        if record.state is State.SKIPPED:
            return entry.seed or record.outcome is Outcome.TRAP
        return record.state is State.REFUSED

    def _found_again(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        frontier = self._frontier
        if found.hints and found.is_page:
            self._add_hints(host, key, record, found.hints)
            record = frontier.record(key) or record
        # A queued URL that turns up nearer to a seed moves up, so `max_depth` cuts it right.
        if found.depth < record.depth and (found.request is None or self._depth_matters):
            entry = frontier.waiting_entry(host, record)
            if entry is not None and entry.request is None:
                entry.depth, entry.via = found.depth, found.via
                entry.priority = max(entry.priority, found.priority)
                frontier.promote(host, key, record, entry)
                record = frontier.record(key) or record
        for found_again in self._hooks.found_again:
            found_again(host, key, record, found)

    def _add_hints(self, host: Host, key: bytes, record: UrlRecord, hints: dict[str, Any]) -> None:
        if not record.place:
            for new_hints in self._hooks.new_hints:
                new_hints(key, hints)
            record.hints = {**(record.hints or {}), **hints}
            self._frontier.store.put(key, encode(record))
        elif (entry := self._frontier.waiting_entry(host, record)) and entry.request is None:
            earlier, entry.hints = entry.hints, {**(entry.hints or {}), **hints}
            if entry.hints != earlier:
                self._frontier.promote(host, key, record, entry)

    def _refuse(self, key: bytes, record: UrlRecord | None, entry: Entry, outcome: Outcome) -> None:
        store = self._frontier.store
        if outcome is Outcome.OUT_OF_SCOPE and self.loading_seeds:
            prefix = keys.shard_prefix(keys.UNDECIDED, key[keys.SHARD])
            store.put_listed(prefix, keys.in_table(keys.UNDECIDED, key), encode(entry))
            return
        if record:
            is_news = record.cause != outcome.cause or entry.depth < record.depth
            if not (is_news and record.state is State.REFUSED):
                return
            self._tally[Group.SKIPPED.because(record.cause)] -= 1
        refused = UrlRecord.of(entry, State.REFUSED, outcome.cause)
        refused.url = ""  # saves space, as a lookup starts from the URL
        (store.put if record else self._frontier.seen.add)(key, encode(refused))
        self._tally[outcome] += 1
        self.kept_out.add(key, entry, outcome)

    def decide_undecided(self, shards: Iterable[int]) -> None:
        """Decide on the links that were found while seeds were still coming."""
        store = self._frontier.store
        for shard in shards:
            for batch in store.batches(keys.shard_prefix(keys.UNDECIDED, shard), 10_000):
                for key, value in batch:
                    store.put(key, None)
                    self.admit_here(decode_entry(value))
