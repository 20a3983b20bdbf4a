"""Which entries are within the crawl's bounds."""

from __future__ import annotations

from collections.abc import Callable

from webcrawl.bounds import Bounds, matches, prefix_of, within_prefixes
from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import PAGES, Entry
from webcrawl.outcome import Outcome
from webcrawl.urls import registered_domain


class Scope:
    """Judges entries by the crawl's bounds, and by the seeds of all its runs."""

    def __init__(
        self, frontier: Frontier, bounds: Bounds, max_url_length: int, review: Callable[[int], None]
    ) -> None:
        """`review` is told of a shard whose kept-out URLs may be wanted now."""
        self._frontier, self._bounds, self._review = frontier, bounds, review
        self._max_url_length = max_url_length

    def refusal(self, host: Host, entry: Entry) -> Outcome | None:
        bounds, url = self._bounds, entry.url
        if 0 < self._max_url_length < len(url):
            return Outcome.URL_TOO_LONG
        if bounds.max_depth is not None and entry.depth > bounds.max_depth and entry.lane == PAGES:
            return Outcome.TOO_DEEP
        if entry.depth:  # patterns do not hold for a seed, or for where it redirects
            if bounds.deny and any(matches(pattern, url) for pattern in bounds.deny):
                return Outcome.DENIED
            if bounds.allow and entry.is_page and not matches(bounds.allow, url):
                return Outcome.NOT_ALLOWED
        # What a page embeds is part of it, wherever it is served from.
        is_wanted = bounds.scope == "web" or entry.lane != PAGES or self._includes(host, entry)
        return None if is_wanted else Outcome.OUT_OF_SCOPE

    def _includes(self, host: Host, entry: Entry) -> bool:
        by_prefix = self._bounds.scope == "prefix" and entry.is_page
        if within_prefixes(entry.url, host.prefixes) if by_prefix else host.prefixes:
            return True
        if entry.depth and self._bounds.scope != "domain":
            return False
        is_seeded = self._frontier.store.get(_domain_key(host.shard, registered_domain(host.name)))
        if is_seeded and not entry.depth:  # the seed redirects within its domain, as to www.
            self.widen(host, entry.url)
        return bool(is_seeded)

    def add_seed(self, host: Host, url: str) -> None:
        if not host.seeded:  # it may now be at a private address
            self._review(host.shard)
        host.seeded = True
        self.widen(host, url)

    def widen(self, host: Host, url: str) -> None:
        """Remember what each kind of scope would allow, as a resume may name another kind."""
        self._frontier.hosts.changed(host)
        if not host.prefixes:
            self.add_domain(host.shard, registered_domain(host.name))
        has_room = self._bounds.scope == "prefix" or len(host.prefixes) < 16
        if has_room and not (host.prefixes and within_prefixes(url, host.prefixes)):
            host.prefixes += (prefix_of(url),)
            self._review(host.shard)

    def add_domain(self, shard: int, domain: str) -> None:
        self._frontier.store.put(_domain_key(shard, domain), b"1")
        self._review(shard)


def _domain_key(shard: int, domain: str) -> bytes:
    return keys.SEEDED_DOMAINS + keys.domain_id(shard, domain)
