"""The one way into the frontier, for batches of plain URLs and for Scrapy requests alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from webcrawl.features.ordering.shorter_paths import ShorterPaths
from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier, key_of
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.kept_out import (
    DENIED,
    NOT_ALLOWED,
    OUT_OF_SCOPE,
    TOO_DEEP,
    TOO_LONG,
    KeptOut,
)
from webcrawl.frontier.records import (
    PAGES,
    SITEMAP,
    Entry,
    State,
    UrlRecord,
    decode_entry,
    decode_url,
    encode,
)
from webcrawl.frontier.scope import Bounds, matches, prefix_of, within_prefixes
from webcrawl.lru import LruDict, key_length
from webcrawl.urls import host_of, registered_domain

#: Gives the reason to keep an entry out, or None.
Rule = Callable[[Host, Entry], str | None]

TRAP = "trap"
_RECENT_BYTES = 24 * 2**20
_UNKNOWN_DEPTH = 2**62


class Router(Protocol):
    def is_remote(self, host: str, via: bytes) -> bool: ...
    def forward(self, host: str, entry: Entry) -> None: ...


def _is_page(entry: Entry) -> bool:
    return entry.lane == PAGES and not (entry.hints and SITEMAP in entry.hints)


class Admission:
    def __init__(
        self, frontier: Frontier, tally: Counter[str], bounds: Bounds, max_url_length: int = 0
    ) -> None:
        self._frontier, self._tally, self._bounds = frontier, tally, bounds
        self._max_url_length = max_url_length
        self.kept_out = KeptOut(frontier, self.admit_here)
        #: Asked in order; the first reason given is recorded.
        self.rules: list[Rule] = [self._check_limits]
        #: Shown each entry that leaves for another worker, who cannot look up its referrer.
        self.before_posting: Callable[[Entry], None] | None = None
        if bounds.allow or bounds.deny:
            self.rules.append(self._check_patterns)
        if bounds.scope != "web":
            self.rules.append(self._check_scope)
        #: While true, a link that is out of scope may yet be brought in by a seed.
        self.loading_seeds = True
        #: Told the key of a URL that has been fetched, and what is now said of it.
        self.on_hints: Callable[[bytes, dict[str, Any]], None] | None = None
        #: In a crawl by importance: told of merit for a known URL, and of a host's backers.
        self.recount: Callable[[Host, bytes, UrlRecord, Entry], None] | None = None
        self.back: Callable[[Host, int], None] | None = None
        self.shortcuts: ShorterPaths | None = None
        #: Takes the entries for other workers' hosts, if there are others.
        self.router: Router | None = None
        #: The URL keys of this run's requests that cannot be stored.
        self.in_memory: set[bytes] = set()
        #: The least depth at which each was seen. Most links end here, unhashed.
        self._recent: LruDict[str, int] = LruDict(_RECENT_BYTES, key_length)

    def admit_links(
        self,
        urls: Iterable[str],
        depth: int,
        priority: int,
        via: bytes,
        now: float,
    ) -> None:
        """Admit normalised URLs that were found together."""
        recent, found_at = self._recent, int(now)
        known_depth = recent.get
        for url in [url for url in urls if known_depth(url, _UNKNOWN_DEPTH) > depth]:
            recent.keep(url, depth)
            self.admit(Entry(url, depth, priority, via, found_at))

    def admit(self, entry: Entry) -> bytes | None:
        """Return the entry's key in the queue: empty if forwarded, None if seen or refused."""
        name = host_of(entry.url)
        if self.shortcuts and entry.request and entry.via and not entry.unfiltered:
            self.shortcuts.keep_redirect(entry)
        if self.router and self.router.is_remote(name, entry.via):
            if self.before_posting:
                self.before_posting(entry)
            self.router.forward(name, entry)
            return b""
        return self.admit_here(entry, name)

    def is_remote(self, entry: Entry) -> bool:
        return bool(self.router and self.router.is_remote(host_of(entry.url), entry.via))

    def forget_recent(self) -> None:
        self._recent.clear()

    def admit_here(self, entry: Entry, host_name: str | None = None) -> bytes | None:
        frontier = self._frontier
        host = frontier.hosts[host_name or host_of(entry.url)]
        key = key_of(host, entry)
        if entry.seed:
            self.mark_seed(host, entry.url)
        saved = frontier.seen.get(key)
        record = decode_url(saved) if saved else None
        if record and not entry.unfiltered and not self._is_open(key, record, entry):
            self._note_again(host, key, record, entry)
            return None
        for rule in self.rules:
            if reason := rule(host, entry):
                self._refuse(key, record, entry, reason)
                return None
        if record and record.state in (State.REFUSED, State.SKIPPED):
            self._tally[f"skipped/{record.cause}"] -= 1
        self._note_backers(host, entry)
        if entry.request == b"":
            self.in_memory.add(key)
        return frontier.push(host, entry, key, known=record is not None)

    def _note_again(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        if found.hints and _is_page(found):
            record = self._add_hints(host, key, record, found.hints)
        if found.depth < record.depth and (found.request is None or self.shortcuts):
            self._shorten_path(host, key, record, found)
            record = decode_url(self._frontier.store.get(key) or b"")
        if found.inlinks and self.recount and found.request is None:
            self._note_backers(host, found)
            self.recount(host, key, record, found)

    def _note_backers(self, host: Host, entry: Entry) -> None:
        # A redirect carries the merit of its source, which must not be lent out to any domain.
        if entry.inlinks and entry.inlinks.domain_bits and self.back and entry.request is None:
            self.back(host, entry.inlinks.domain_bits)

    def has_seen(self, entry: Entry) -> bool:
        """Whether `admit` would find it a duplicate: a way to skip the work of completing it."""
        if self.shortcuts:  # even a duplicate may show a shorter path
            return False
        key = key_of(self._frontier.hosts[host_of(entry.url)], entry)
        saved = self._frontier.seen.get(key)
        return bool(saved and not entry.seed and not self._is_open(key, decode_url(saved), entry))

    def refusal(self, host: Host, entry: Entry) -> str | None:
        """The outcome for a queued entry that the rules no longer want, now its turn has come."""
        for rule in self.rules:
            if reason := rule(host, entry):
                return f"skipped/{reason}"
        return None

    def _is_open(self, key: bytes, record: UrlRecord, entry: Entry) -> bool:
        """A refusal can depend on the path to a URL and on the arguments, so it is not final."""
        if record.state is State.IN_MEMORY:
            return key not in self.in_memory
        if record.state is State.SKIPPED:
            return entry.seed or record.cause == TRAP
        return record.state is State.REFUSED

    def _add_hints(
        self, host: Host, key: bytes, record: UrlRecord, hints: dict[str, Any]
    ) -> UrlRecord:
        """Keep what is said of a URL that is already known, and return its record."""
        store = self._frontier.store
        if not record.place:
            if self.on_hints:
                self.on_hints(key, hints)
            record.hints = {**(record.hints or {}), **hints}
            store.put(key, encode(record))
            return record
        entry = self._frontier.waiting_entry(host, record)
        if entry is None or entry.request is not None:
            return record
        if (merged := {**(entry.hints or {}), **hints}) != entry.hints:
            entry.hints = merged
            self._frontier.promote(host, key, record, entry)
        return decode_url(store.get(key) or b"")

    def _shorten_path(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        """A queued URL that turns up nearer to a seed moves up, so `max_depth` cuts it right."""
        entry = self._frontier.waiting_entry(host, record)
        if entry is not None and entry.request is None:
            entry.depth, entry.via = found.depth, found.via
            entry.priority = max(entry.priority, found.priority)
            self._frontier.promote(host, key, record, entry)
        elif self.shortcuts and found.lane == PAGES:
            self.shortcuts.move_nearer(key, record, found)

    def _refuse(self, key: bytes, record: UrlRecord | None, entry: Entry, reason: str) -> None:
        if reason == OUT_OF_SCOPE and self.loading_seeds:
            prefix = keys.shard_prefix(keys.UNDECIDED, key[1])
            self._frontier.store.put_listed(prefix, prefix + key[2:], encode(entry))
            return
        if record:
            is_news = record.cause != reason or entry.depth < record.depth
            if not (is_news and record.state is State.REFUSED):
                return
            self._tally[f"skipped/{record.cause}"] -= 1
        refused = UrlRecord.of(entry, State.REFUSED, reason)
        refused.url = ""  # whoever asks about it has it
        (self._frontier.store.put if record else self._frontier.seen.add)(key, encode(refused))
        self._tally[f"skipped/{reason}"] += 1
        self.kept_out.add(key, entry, reason)

    def mark_seed(self, host: Host, url: str) -> None:
        if not host.seeded:  # it may now be at a private address
            self.kept_out.review_shard(host.id[0])
        host.seeded = True
        self.widen_scope(host, url)

    def widen_scope(self, host: Host, url: str) -> None:
        """Remember what each kind of scope would allow, as a resume may name another kind."""
        store = self._frontier.store
        self._frontier.hosts.changed.add(host)
        if not host.prefixes:
            store.put(self._domain_key(host), b"1")
        if not host.prefixes or not within_prefixes(url, host.prefixes):
            wanted = self._bounds.scope == "prefix" or len(host.prefixes) < 16
            if wanted:
                host.prefixes += (prefix_of(url),)
                self.kept_out.review_shard(host.id[0])

    def decide_undecided(self, shards: Iterable[int]) -> None:
        """Decide on the links that were found while seeds were still coming."""
        store = self._frontier.store
        for shard in shards:
            prefix, start = keys.shard_prefix(keys.UNDECIDED, shard), b""
            while batch := store.first(prefix, 10_000, start):
                for start, value in batch:
                    store.put(start, None)
                    self.admit_here(decode_entry(value))

    @staticmethod
    def _domain_key(host: Host) -> bytes:
        return keys.SEEDED_DOMAINS + host.id[:1] + keys.digest(registered_domain(host.name))

    def _check_limits(self, host: Host, entry: Entry) -> str | None:
        if 0 < self._max_url_length < len(entry.url):
            return TOO_LONG
        max_depth = self._bounds.max_depth
        if max_depth is not None and entry.depth > max_depth and entry.lane == PAGES:
            return TOO_DEEP
        return None

    def _check_patterns(self, host: Host, entry: Entry) -> str | None:
        allow, deny = self._bounds.allow, self._bounds.deny
        if not entry.depth:  # a seed, or where it redirects
            return None
        if any(matches(pattern, entry.url) for pattern in deny):
            return DENIED
        if allow and _is_page(entry) and not matches(allow, entry.url):
            return NOT_ALLOWED
        return None

    def _check_scope(self, host: Host, entry: Entry) -> str | None:
        if entry.lane != PAGES:  # what a page embeds is part of it, wherever it is served from
            return None
        scope = self._bounds.scope
        if scope == "prefix" and _is_page(entry):
            inside = within_prefixes(entry.url, host.prefixes)
        else:
            inside = bool(host.prefixes)
        if inside:
            return None
        if (scope == "domain" or not entry.depth) and self._frontier.store.get(
            self._domain_key(host)
        ):
            if not entry.depth:  # the seed redirects within its domain, as to www.
                self.widen_scope(host, entry.url)
            return None
        return OUT_OF_SCOPE
