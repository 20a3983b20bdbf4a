"""Queues each page's links in the crawl's order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from operator import neg
from weakref import WeakKeyDictionary

from msgspec import msgpack

from webcrawl import clock
from webcrawl.cluster.board import Member
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature
from webcrawl.features.ordering.importance import importance, link_weights, priority_of
from webcrawl.features.ordering.ranking import Ranking
from webcrawl.features.ordering.scoring import Scorer, read_order
from webcrawl.features.ordering.shorter_paths import ShorterPaths
from webcrawl.frontier.hooks import HostGate
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import PAGES, Entry, Inlinks, UrlRecord, encode
from webcrawl.frontier.versions import CHANGED, NEW
from webcrawl.frontier.visit import Links, Visit
from webcrawl.items import Page


class Ordering(Feature):
    argument_names = ("order", "topic")

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        is_ranked = spider.keeps_documents or self.arguments.get("topic")
        arguments = {"order": "importance" if is_ranked else "breadth", **self.arguments}
        self._order = read_order(arguments, is_given="order" in spider.given)
        self._relevance: WeakKeyDictionary[Visit, float] = WeakKeyDictionary()
        self._pages_elsewhere: int | None = None

    def open(self) -> None:
        session, order = self.session, self._order
        self._ranking = self._paths = None
        if session.opening.bounds.max_depth is not None:
            priority_at = neg if order.breadth_first else lambda depth: priority_of(0.5 / depth)
            self._paths = ShorterPaths(session.frontier.store, session.admission.admit, priority_at)
        if not order.breadth_first:
            score = Scorer(order, session.tally).score
            self._ranking = Ranking(session.frontier, session.admission, score, bool(self._paths))
        if order.topic:
            words, counts = msgpack.decode(session.notes.get("topic") or encode(("", ())))
            if words == order.topic.words:
                order.topic.counts = counts

    def host_gates(self) -> Iterable[HostGate]:
        return [self._ranking.shares] if self._ranking else ()

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if topic := self._order.topic:
            extractor = "precise" if self.spider.text_extractor == "precise" else "fast"
            self._relevance[visit] = topic.read(document.title, document.text(extractor))

    def admit_links(self, visit: Visit, links: Links) -> bool:
        entry, ranking, (urls, anchors) = visit.lease.entry, self._ranking, links
        # A revisit that finds no change gives only some of the links, and those are on record.
        if self._paths and visit.change in (NEW, CHANGED):
            self._paths.keep_links(visit.key, entry, urls)
        if ranking is None:
            return False
        ranking.note_fetched(entry)
        promises: Sequence[int] = ()
        if topic := self._order.topic:
            own = entry.inlinks.promise if entry.inlinks else 0
            promises = topic.promises(self._relevance.get(visit, 0.0), own, urls, anchors)
        texts, is_repeat = anchors if self._order.function else (), visit.is_novel is False
        ranking.follow(entry, visit.key, urls, promises, texts, is_repeat=is_repeat)
        return True

    def link_priority(self, depth: int, links: int) -> int:
        if self._ranking is None:
            return super().link_priority(depth, links)
        return priority_of(importance(Inlinks(*link_weights(None, depth, links)), depth + 1))

    def queued(self, host: Host, entry: Entry) -> None:
        if self._ranking:
            self._ranking.note_domains(host, entry)

    def found_again(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        if self._paths and found.depth < record.depth and found.lane == PAGES:
            self._paths.move_nearer(key, record, found)
            record = self.session.frontier.record(key) or record
        if self._ranking and found.inlinks and found.request is None:
            self._ranking.recount(host, key, record, found)

    def requested(self, entry: Entry) -> None:
        if self._paths and not entry.unfiltered:
            self._paths.keep_redirect(entry)

    def peers_reported(self, peers: Mapping[str, Member]) -> None:
        """A domain's share is of the whole crawl, even if a worker has nothing else to fetch."""
        before, self._pages_elsewhere = self._pages_elsewhere, sum(p.pages for p in peers.values())
        if self._ranking and before is not None:
            self._ranking.shares.note_fetches_elsewhere(self._pages_elsewhere - before, clock.now())

    def shards_changed(self, shards: set[int]) -> None:
        if self._ranking:
            self._ranking.forget()

    def save(self) -> None:
        if self._ranking:
            self._ranking.save()
        if topic := self._order.topic:
            self.session.notes["topic"] = encode((topic.words, topic.counts))
