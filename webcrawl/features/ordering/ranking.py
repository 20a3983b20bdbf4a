"""Admits each page's links, counts the links to known URLs, and raises those URLs in their queues.

Nearly every link leads to a known URL, and to rewrite its entry costs a hundred times as much as to
count it. So links are counted in memory, and a URL is due only when its count has grown by a good
part. The best of those that are due are written first, as they alone can change what is fetched
next. A slow crawl has time for all of them, and a crash loses only what was not yet written.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count, filterfalse, repeat
from random import Random
from sys import getsizeof
from typing import Any

from msgspec import Struct

from webcrawl.features.ordering.importance import (
    BASE_FLOW,
    Inlinks,
    domain_bit,
    link_weights,
    priority_of,
)
from webcrawl.features.ordering.shares import Shares
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, State, UrlRecord, encode
from webcrawl.lru import MB, LruDict
from webcrawl.shards import owner_of
from webcrawl.urls import host_of, registered_domain

#: Scores a URL from its merit, its depth and its hints.
Scorer = Callable[[str, Inlinks, int, Mapping[str, Any] | None], float]

_BARREN_DISCOUNT = 32
_TARGET_BYTES, _MOST_DOMAINS = 48 * MB, 100_000
#: Longer URLs are not raised, so that those waiting for it take bounded memory.
_LONGEST_RAISED = 2000
_MOST_DUE = 30_000
_RAISES_PER_PAGE = 0.6
#: For bursts, as when an index page raises a whole site.
_RAISES_IN_HAND = 2000
_RAISES_PER_COMMIT = 2000
#: How much votes times flow must grow before a URL is due again, and if it has been fetched.
_STEP, _FETCHED_STEP = 2, 16
#: A URL with so many links, or one that is fetched, is counted on one page in _MENU_SAMPLE.
_MENU_LINKS, _MENU_SAMPLE = 8, 8


class _Target(Struct, gc=False, eq=False):
    """What this worker has counted for a URL since it last came into memory."""

    url: str
    domain: str
    depth: int
    via: bytes
    links: int = 0
    votes: int = 0
    flow: int = BASE_FLOW
    #: It is due when votes times flow passes this.
    limit: int = 0
    written_votes: int = 0
    written_flow: int = BASE_FLOW
    domain_bits: int = 0
    outside_flow: int = 0
    promise: int = 0
    anchor: str = ""
    due: bool = False
    fetched: bool = False

    def inlinks(self) -> Inlinks:
        flow = self.flow - BASE_FLOW
        return Inlinks(
            self.votes, flow, self.domain_bits, self.outside_flow, self.promise, self.anchor
        )

    def take_news(self) -> Inlinks:
        """The part of its merit that the store lacks."""
        votes, flow = self.votes - self.written_votes, self.flow - self.written_flow
        self.written_votes, self.written_flow, self.due = self.votes, self.flow, False
        return Inlinks(votes, flow, self.domain_bits, self.outside_flow, self.promise, self.anchor)


def _weigh(url: str, target: _Target) -> int:
    return len(url) + getsizeof(target.anchor) + getsizeof(target)


class Ranking:
    def __init__(self, frontier: Frontier, admission: Admission, score: Scorer) -> None:
        self._frontier, self._admission, self._score = frontier, admission, score
        frontier.shares = Shares(frontier.store, frontier.hosts)
        admission.recount, admission.back = self._recount, frontier.shares.back
        self._targets: LruDict[str, _Target] = LruDict(_TARGET_BYTES, _weigh)
        self._menus: LruDict[str, set[str]] = LruDict(_MOST_DOMAINS)
        self._random = Random(0).random
        self._due: list[tuple[float, int, _Target]] = []
        self._due_fetched: deque[_Target] = deque(maxlen=_MOST_DUE)
        self._serial = count().__next__
        #: The backers that each domain has been told of.
        self._told: LruDict[str, int] = LruDict(_MOST_DOMAINS)
        self._introducing: Entry | None = None
        self._credit, self._pages, self._now = float(_RAISES_IN_HAND), 0, 0

    def _priority(
        self, url: str, inlinks: Inlinks, depth: int, hints: dict[str, Any] | None
    ) -> int:
        return priority_of(self._score(url, inlinks, depth, hints))

    def settle(self, entry: Entry) -> None:
        """Give a page that has been fetched the links that were counted while it waited."""
        if target := self._targets.get(entry.url):
            target.fetched = True
            target.limit = target.votes * target.flow * _FETCHED_STEP
            self._add(entry, target.take_news())

    def follow(
        self,
        page: Entry,
        key: bytes,
        links: Sequence[str],
        now: float,
        promises: Sequence[int] = (),
        anchors: Sequence[str] = (),
        *,
        barren: bool = False,
    ) -> None:
        """Admit and count the distinct `links` of the page whose URL has `key`."""
        self._now, self._pages = int(now), self._pages + 1
        if links:
            name = host_of(page.url)
            domain, depth = registered_domain(name), page.depth + 1
            votes, flow = link_weights(page.inlinks, page.depth, len(links))
            if barren:  # or a site's filters, which all link to each other, would come first
                votes, flow = votes // _BARREN_DISCOUNT, flow // _BARREN_DISCOUNT
            if page.revisit or promises or anchors:
                unusual = list(links)
            else:
                unusual = self._count_sampled(links, domain, depth, votes, flow)
            if unusual:
                source = _Source(key, domain, depth, votes, flow, domain_bit(owner_of(name)))
                said = zip(unusual, promises or repeat(0), anchors or repeat(""), strict=False)
                for url, promise, anchor in said:
                    # A revisited page voted when it was first read.
                    if not (page.revisit and url in self._targets):
                        self._count(source, url, promise, anchor, again=page.revisit)
        self._credit = min(self._credit + _RAISES_PER_PAGE, _RAISES_IN_HAND)
        self._credit -= self._write_due(int(self._credit))

    def _count_sampled(
        self, links: Sequence[str], domain: str, depth: int, votes: int, flow: int
    ) -> list[str]:
        """Most links are a menu's. Those are counted on some pages only, with more weight."""
        if self._admission.shortcuts:  # any link could be the shortest path
            return self._count_usual(links, domain, depth, votes, flow, set())
        if (menu := self._menus.get(domain)) is None:
            menu = self._menus.keep(domain, set())
        unusual = []
        if menu and self._random() * _MENU_SAMPLE < 1:
            usual = list(filter(menu.__contains__, links))
            weights = votes * _MENU_SAMPLE, flow * _MENU_SAMPLE
            unusual = self._count_usual(usual, domain, depth, *weights, menu)
        others = list(filterfalse(menu.__contains__, links))
        return unusual + self._count_usual(others, domain, depth, votes, flow, menu)

    def _count_usual(
        self, links: Sequence[str], domain: str, depth: int, votes: int, flow: int, menu: set[str]
    ) -> list[str]:
        """The fast path, for known URLs of the page's own domain. Returns the other links."""
        get, unusual = self._targets.get, []
        for url in links:
            target = get(url)
            if target is None or target.depth > depth or target.domain != domain:
                unusual.append(url)
                continue
            target.links += 1
            if target.links >= _MENU_LINKS or target.fetched:
                menu.add(target.url)
            target.votes = total_votes = target.votes + votes
            target.flow = total_flow = target.flow + flow
            if total_votes * total_flow > target.limit:
                self._make_due(target)
        return unusual

    def _count(self, source: _Source, url: str, promise: int, anchor: str, *, again: bool) -> None:
        target = self._targets.get(url)
        if unknown := target is None:
            domain = registered_domain(host_of(url))
            target = self._targets.add(url, _Target(url, domain, source.depth, source.key))
        assert target is not None
        urgent, grown = source.depth < target.depth, promise > target.promise
        if urgent:
            target.depth, target.via = source.depth, source.key
        if grown:
            target.promise = promise
        if anchor and not target.anchor:
            target.anchor, grown = anchor, True
            self._targets.add(url, target)
        if target.domain == source.domain:
            target.votes += source.votes
            target.flow += source.flow
            grown |= target.votes * target.flow > target.limit
        elif not target.domain_bits & source.domain_bit or source.flow > 2 * target.outside_flow:
            target.domain_bits |= source.domain_bit
            target.outside_flow, grown = max(target.outside_flow, source.flow), True
            if not (told := self._told.get(target.domain, 0)) & source.domain_bit:
                self._told.keep(target.domain, told | source.domain_bit)
                urgent = True
        if unknown and not urgent:
            self._introduce(target, again=again)
        elif urgent:
            self._write(target)
        elif grown:
            self._make_due(target)

    def _introduce(self, target: _Target, *, again: bool) -> None:
        """Queue a new URL. One that is only new to memory waits for its raise like any other."""
        target.limit = target.votes * target.flow * _STEP
        self._introducing = self._entry(target, target.inlinks())
        if self._admission.admit(self._introducing) is not None or again:
            target.take_news()
        else:
            self._make_due(target)

    def _make_due(self, target: _Target) -> None:
        if len(target.url) > _LONGEST_RAISED:
            return
        if target.fetched:
            target.limit = target.votes * target.flow * _FETCHED_STEP
            if not target.due:
                self._due_fetched.append(target)
        else:
            target.limit = target.votes * target.flow * _STEP
            score = self._score(target.url, target.inlinks(), target.depth, None)
            heappush(self._due, (-score, self._serial(), target))
        target.due = True

    def _entry(self, target: _Target, news: Inlinks) -> Entry:
        priority = self._priority(target.url, news, target.depth, None)
        return Entry(target.url, target.depth, priority, target.via, self._now, inlinks=news)

    def _write(self, target: _Target) -> None:
        self._admission.admit(self._entry(target, target.take_news()))

    def _write_due(self, most: int) -> int:
        due, written = self._due, 0
        while due and written < most:
            if (target := heappop(due)[2]).due:
                self._write(target)
                written += 1
        return written

    def _recount(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        """Add to a known URL the merit that has come for it, from this worker or another."""
        frontier, news = self._frontier, found.inlinks
        assert news is not None
        if not record.place and (target := self._targets.get(found.url)):
            target.fetched = True
        if found is self._introducing:
            return
        if record.place:
            entry = frontier.waiting_entry(host, record)
            if entry and entry.request is None and not entry.revisit and self._add(entry, news):
                frontier.promote(host, key, record, entry)
        elif record.state is State.FETCHED and self._add(record, news):
            frontier.store.put(key, encode(record))

    def _add(self, known: Entry | UrlRecord, news: Inlinks) -> bool:
        inlinks = known.inlinks.joined(news) if known.inlinks else news
        if inlinks == known.inlinks:
            return False
        known.inlinks = inlinks
        priority = self._priority(known.url, inlinks, known.depth, known.hints)
        known.priority = max(known.priority, priority)
        return True

    def save(self) -> None:
        """Spend on raises the time that pages have left over, and bound the memory in use."""
        spare, self._pages = _RAISES_PER_COMMIT // (1 + self._pages // 25), 0
        spare -= self._write_due(spare)
        for _ in range(min(spare, len(self._due_fetched))):
            self._write(self._due_fetched.popleft())
        if len(self._due) > _MOST_DUE:
            self._due = sorted(item for item in self._due if item[2].due)[: _MOST_DUE // 2]
        if self._targets.trim():
            self._menus.clear()

    def forget(self) -> None:
        """After shards have moved, what was admitted here may not have reached their new owner."""
        self._targets.clear()
        self._menus.clear()
        self._told.clear()


class _Source(Struct, gc=False):
    """A page, as what it gives to each of its links."""

    key: bytes
    domain: str
    depth: int
    votes: int
    flow: int
    domain_bit: int
