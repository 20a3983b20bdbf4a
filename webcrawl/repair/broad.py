"""Rebuilds the frontier of a `broad` crawl.

A URL that has an item is marked as fetched, and what it leads to is queued. Any other response,
such as a sitemap or a page whose item is lost, is left for the next run to read from the archive.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from webcrawl.arguments import read_bounds
from webcrawl.defaults import DOWNLOAD_MAXSIZE
from webcrawl.errors import ParserError, UserError
from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.extraction.page import Document
from webcrawl.features.media.embeds import embed_entries, wanted_kinds
from webcrawl.features.revisits.comparison import signature_of
from webcrawl.features.sitemaps.entries import IN_ROBOTS, LINKED, USUAL, named_in, sitemap_entry
from webcrawl.frontier import keys
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.records import (
    MEDIA,
    PAGES,
    SITEMAP,
    Entry,
    Signature,
    State,
    UrlRecord,
    encode,
)
from webcrawl.frontier.versions import GONE
from webcrawl.lru import MB, LruDict, key_length
from webcrawl.net.encodings import decode_body
from webcrawl.outcome import COUNTED, Group, Outcome, by_cause
from webcrawl.politeness.robots import RobotsRules
from webcrawl.repair.sources import HAS_LINKS, IS_TARGET, Answer, Logged, Sources
from webcrawl.repair.workers import AGAIN, Worker
from webcrawl.seeds.reader import read_seeds
from webcrawl.shards import spans_shards
from webcrawl.storage.folder import Manifest
from webcrawl.storage.links import LinkLog, PageLinks
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc import read_exchange
from webcrawl.urls import host_of, origin_of, registered_domain

_MOST_REDIRECTS = 20


class BroadFrontier:
    def __init__(
        self, folder: Path, manifest: Manifest, sources: Sources, owners: dict[int, Worker]
    ) -> None:
        self._folder, self._sources, self._owners = folder, sources, owners
        self._arguments = arguments = manifest.arguments
        self._bounds = read_bounds(arguments, "web")
        self._media = wanted_kinds(arguments.get("media"))
        self._finds_sitemaps = str(arguments.get("sitemaps", "on")).strip().lower() == "on"
        # The features' own rules, such as those for traps, are asked when an entry's turn comes.
        self._admissions = {
            worker: Admission(worker.frontier, worker.tally, self._bounds)
            for worker in set(owners.values())
        }
        for admission in self._admissions.values():
            admission.loading_seeds = False
        #: The least depth at which each link was admitted lately. Most links are repeats.
        self._recent = LruDict[str, int](4 * MB, key_length)
        #: The pages whose images and other embeds cannot be known.
        self.unread_pages = 0

    def _owner(self, key: bytes) -> Worker:
        return self._owners[key[keys.SHARD]]

    def mark_documents(self) -> None:
        for key, logged in self._sources.documents():
            worker = self._owner(key)
            fetched_at = datetime.fromisoformat(logged.fetched_at).timestamp()
            known = worker.record(key)
            is_known = known and known.signature and known.fetched_at >= fetched_at
            if not (worker.is_sound or is_known):
                worker.put_record(key, self._record_of(key, logged, fetched_at))
                worker.save_if_full()

    def _record_of(self, key: bytes, logged: Logged, fetched_at: float) -> UrlRecord:
        is_gone = logged.change == GONE
        record = UrlRecord(
            state=State.FAILED if is_gone else State.FETCHED,
            depth=logged.depth,
            url=logged.url,
            found_at=int(fetched_at),
            cause=GONE if is_gone else COUNTED[logged.kind].cause,
            fetched_at=fetched_at,
            status=logged.status,
            archived=logged.position,
            priority=-logged.depth,
            signature=Signature(),
            lane=PAGES if logged.kind == "page" else MEDIA,
        )
        answer = self._sources.answer(key)
        if answer and answer.archived.position == logged.position:
            record.checksum, record.fetched_at = answer.archived.checksum, answer.date
        return record

    def add_seeds(self, on_bad: Callable[[str], None]) -> None:
        """Those in the manifest, and any of earlier runs that gave a document."""
        for _, answer in self._sources.answers():
            if answer.location:
                self._sources.mark(IS_TARGET + keys.plain_key(answer.location))
        for key, logged in self._sources.documents():
            if not logged.depth:
                # Where a seed redirects is in scope, but may not be at a private address.
                self._widen(logged.url, is_seed=not self._sources.is_marked(IS_TARGET + key))
        for url in self._seeds(on_bad):
            self._widen(url, is_seed=True)
            self._admit(Entry(url))

    def _seeds(self, on_bad: Callable[[str], None]) -> Iterator[str]:
        spec = self._arguments.get("seeds")
        if spec == "-":
            on_bad("they came from standard input")
        elif spec and spec.startswith("/") and not Path(spec).is_file():
            on_bad(f"{spec} is no longer there")
        elif spec:
            try:
                yield from read_seeds(spec, lambda _: None)
            except UserError as error:
                on_bad(str(error))

    def _widen(self, url: str, *, is_seed: bool) -> None:
        worker = self._owner(keys.plain_key(url))
        admission, host = self._admissions[worker], worker.frontier.hosts[host_of(url)]
        if is_seed:
            admission.scope.add_seed(host, url)
        elif self._bounds.scope != "web":
            admission.scope.widen(host, url)
        if spans_shards(host.name):
            for shard, owner in self._owners.items():
                self._admissions[owner].scope.add_domain(shard, registered_domain(host.name))
        worker.save_if_full()

    def follow_logged(self, page: PageLinks) -> None:
        worker = self._owner(key := keys.plain_key(page.url))
        if (record := worker.record(key)) is None:  # the next run finds it, and reads it again
            return
        host = worker.frontier.hosts[host_of(page.url)]
        entry = worker.frontier.waiting_entry(host, record)
        if entry and entry.request is None and entry.priority < AGAIN:
            worker.frontier.promote(host, key, record, replace(entry, priority=AGAIN))
        depth, links = record.depth + 1, [url for url, _ in page.links]
        if self._bounds.max_depth is not None and depth > 1 and links:  # see `ShorterPaths`
            worker.store.put(keys.in_table(keys.KEPT_LINKS, key), encode((1, links)))
        worker.save_if_full()
        for url in links:
            if self._recent.get(url, depth + 1) > depth:
                self._recent.keep(url, depth)
                self._admit(Entry(url, depth, -depth, key))

    def read_document(self, key: bytes, logged: Logged) -> None:
        """The link log has neither a page's embeds nor its feeds, nor what a revisit compares."""
        worker, depth = self._owner(key), logged.depth + 1
        record = worker.record(key)
        if record is None or record.state is not State.FETCHED:
            return
        exchange, body = read_archived(self._folder, logged.position)
        if not worker.is_sound and record.signature == Signature():
            record.signature = signature_of(exchange, body) if exchange else record.signature
            record.archived = record.archived if exchange else None
            worker.store.put(key, encode(record))
            worker.save_if_full()
        if logged.kind != "page":
            return
        self._find_sitemaps(origin_of(logged.url), depth, key)
        if page := parse(exchange, body):
            self._add_embeds(page, depth, key)
        elif self._sources.is_marked(HAS_LINKS + key):
            self.unread_pages += 1
        elif not worker.is_sound:  # only the site can tell its links
            worker.logged.add(logged.url.encode())
            worker.visit_again(key, record)

    def _add_embeds(self, page: Document, depth: int, via: bytes) -> None:
        for entry in embed_entries(page, self._media, depth, via):
            self._admit(entry)
        for url in page.feeds:
            self._add_sitemap(url, LINKED, depth, via)

    def _find_sitemaps(self, origin: str, depth: int, via: bytes) -> None:
        """A run looks for them at an origin's first response, but none may be left to come."""
        if self._sources.is_marked(mark := f"{depth} {origin}".encode()):
            return
        self._sources.mark(mark)
        robots = self._sources.answer(keys.plain_key(f"{origin}/robots.txt"))
        if robots and (robots := self._chain(robots)[-1]).status == 200:
            _, body = read_archived(self._folder, robots.archived.position)
            for url in named_in(RobotsRules(body, ""), origin):
                self._add_sitemap(url, IN_ROBOTS, depth, via)
        self._add_sitemap(f"{origin}/sitemap.xml", USUAL, depth, via)

    def _add_sitemap(self, url: str, source: str, depth: int, via: bytes) -> None:
        if self._finds_sitemaps:
            self._admit(sitemap_entry(url, source, depth, via))

    def _chain(self, answer: Answer) -> list[Answer]:
        chain = [answer]
        while len(chain) <= _MOST_REDIRECTS and (target := chain[-1].location):
            if (following := self._sources.answer(keys.plain_key(target))) is None:
                break
            chain.append(following)
        return chain

    def _admit(self, entry: Entry) -> None:
        worker = self._owner(key := keys.plain_key(entry.url))
        worker.save_if_full()
        record, answer = worker.record(key), self._sources.answer(key)
        if record and record.signature and not record.via and 0 < entry.depth <= record.depth:
            worker.store.put(key, encode(record := replace(record, via=entry.via)))
        # A loop of redirects may only have been setting a cookie, so it is tried again.
        target = answer and len(self._chain(answer)) <= _MOST_REDIRECTS and answer.location
        is_error = answer and answer.status >= 400 and not (entry.hints and SITEMAP in entry.hints)
        is_open = record is None or (record.state is State.QUEUED and not worker.is_sound)
        if is_open and answer and (target or is_error):
            worker.put_record(key, record := _record_without_item(entry, answer))
        elif not (record and record.state in (State.FETCHED, State.FAILED)):
            self._admissions[worker].admit_here(entry)
        if target and record and record.outcome is Outcome.REDIRECT:
            self._admit(replace(entry, url=target, via=key))

    def recount(self, workers: list[Worker]) -> None:
        """A page was counted by the worker that fetched it, which may no longer own its host."""
        for worker in workers:
            counts = Counter(r.outcome for _, r in worker.records() if r.state is State.FETCHED)
            for cause in by_cause(worker.tally, Group.FETCHED):
                del worker.tally[Group.FETCHED.because(cause)]
            worker.tally.update({outcome: count for outcome, count in counts.items() if outcome})


def _record_without_item(entry: Entry, answer: Answer) -> UrlRecord:
    if answer.location:
        record = UrlRecord.of(entry, State.FETCHED, Outcome.REDIRECT.cause)
    else:
        record = UrlRecord.of(entry, State.FAILED, Outcome.http_error(answer.status).cause)
    record.fetched_at, record.status = answer.date, answer.status
    record.archived, record.checksum = answer.archived.position, answer.archived.checksum
    return record


def read_archived(folder: Path, position: WarcPosition | None) -> tuple[Exchange | None, bytes]:
    """The exchange and its decoded body, if they can be had."""
    if position:
        with suppress(UserError):
            exchange = read_exchange(folder, position, DOWNLOAD_MAXSIZE)
            return exchange, decode_body(exchange, DOWNLOAD_MAXSIZE)[0]
    return None, b""


def parse(exchange: Exchange | None, body: bytes) -> Document | None:
    if exchange:
        with suppress(ParserError):
            return Document(exchange.url, body, exchange.content_type, headers=exchange.headers)
    return None


def log_links(
    folder: Path, writer: str, lengths: dict[str, int], pages: Iterable[Logged]
) -> tuple[dict[str, int], int]:
    """Gives the writer's new lengths, and how many of the pages could not be read."""
    unread = 0
    with closing(Outputs(folder, writer, lengths)) as outputs:
        log = LinkLog(outputs)
        for logged in pages:
            if page := parse(*read_archived(folder, logged.position)):
                log.append(logged.url, page.links, page.link_texts)
            else:
                unread += 1
        log.flush()
        lengths = outputs.flush()
        outputs.sync()
    return lengths, unread
