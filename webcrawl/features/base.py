"""Every point at which a feature takes part in a crawl."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from webcrawl.cluster.board import Member
from webcrawl.components.seeded import SeededSpider
from webcrawl.components.session import Session
from webcrawl.exchange import Exchange, Original
from webcrawl.extraction.page import Document
from webcrawl.frontier import keys
from webcrawl.frontier.hooks import HostGate
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Entry, UrlRecord
from webcrawl.frontier.table import Table
from webcrawl.frontier.visit import Links, Visit
from webcrawl.items import Page
from webcrawl.outcome import Outcome
from webcrawl.politeness.robots import RobotsRules

Output = Iterable[Any] | AsyncIterator[Any]
_V = TypeVar("_V")


class Feature:
    """Override only what is needed: a hook that is left as it is here is never called.

    Any number of features may use a hook, and they are called in the order of `BROAD_FEATURES`.
    """

    #: The `-a` arguments that it reads from `self.arguments`.
    argument_names: ClassVar[tuple[str, ...]] = ()
    #: Those of them that do not make a command another crawl.
    run_arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spider: SeededSpider) -> None:
        """Check arguments and settings. The crawl folder is not open yet.

        Raise UserError for a mistake, or NotConfigured to stay out of this crawl.
        """
        self.spider, self.arguments = spider, spider.arguments_for(self)

    def attach(self, session: Session) -> None:
        self.session = session
        self.open()
        for name, functions in vars(session.hooks).items():
            if name == "host_gates":
                functions += self.host_gates()
            elif getattr(type(self), name) is not getattr(Feature, name):
                functions.append(getattr(self, name))

    def table(self, name: str, kind: type[_V]) -> Table[_V]:
        """Lasting values by a host's id, of any type that msgspec can store. Call in `open`."""
        return Table(self.session.frontier.store, kind, keys.CUSTOM, keys.digest(name))

    # The crawl's life

    @classmethod
    def update_settings(cls, settings: BaseSettings, spider: type[object]) -> None:
        """Add the Scrapy components that it needs. This is called for ordinary spiders too."""

    @classmethod
    def reopens(cls, arguments: Mapping[str, Any]) -> bool:
        """Whether, with no CRAWL_DIR, these arguments go on with a crawl that has finished."""
        return False

    def open(self) -> None:
        """`self.session` is ready, and no seed has been admitted yet."""

    def shards_changed(self, shards: set[int]) -> None:
        """These have come to this worker or left it, so what is cached of them is stale."""

    def save(self) -> None:
        """A commit follows. A `table` needs no saving."""

    def has_work(self) -> bool:
        """True keeps the crawl open, even with nothing to fetch."""
        return False

    def shared_counts(self) -> Mapping[str, int]:
        """For the other workers, who find them in each `Member.counts`."""
        return {}

    def peers_reported(self, peers: Mapping[str, Member]) -> None:
        """The last report of each other worker, living or not. It comes about once a second."""

    def report(self) -> Iterable[tuple[str, str]]:
        """Rows for the closing summary: a label and a text."""
        return ()

    async def close(self) -> None:
        """After the last commit. It may still set `session.failure`."""

    # Admission

    def refuse(self, host: Host, entry: Entry) -> Outcome | None:
        """A reason to keep an entry out. It is asked at admission, and when its turn comes."""
        return None

    def queued(self, host: Host, entry: Entry) -> None:
        """An entry has passed admission."""

    def found_again(self, host: Host, key: bytes, record: UrlRecord, found: Entry) -> None:
        """An entry names a URL that is known."""

    def new_hints(self, key: bytes, hints: dict[str, Any]) -> None:
        """More is said of a URL that is no longer queued. Its record has yet to take that in."""

    def requested(self, entry: Entry) -> None:
        """A visit has given a whole request, such as a redirect, and not a plain URL."""

    def forwarded(self, entry: Entry) -> None:
        """An entry leaves for another worker, who cannot look up the page that it was on."""

    # A page's life

    def host_gates(self) -> Iterable[HostGate]:
        """Asked once, for objects that can make a ready host wait for others."""
        return ()

    def may_start(self, now: float) -> bool:
        """False pauses the whole crawl. It then ends, unless some feature `has_work`."""
        return True

    def robots_fetched(self, host: Host, origin: str, rules: RobotsRules) -> None:
        """An origin's robots.txt has just been read."""

    def prepare(self, visit: Visit, request: Request) -> None:
        """Adjust a request as it leaves the scheduler."""

    def find_original(self, visit: Visit, exchange: Exchange) -> Original | None:
        """Before a response is archived: the record that it only repeats."""
        return None

    def claim(self, visit: Visit, response: Response) -> Output | None:
        """Deal with a response, of any status, or return None to leave it to the others.

        Set `visit.outcome` to say what it was: only `Outcome.PAGE` spends the page budget.
        """
        return None

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        """Look at a page before its links are followed. Only `broad` gives `page` as an item."""

    def admit_links(self, visit: Visit, links: Links) -> bool | None:
        """Queue links as their visit ends, and return True. If none does, they go breadth first."""
        return None

    def settle(self, visit: Visit, record: UrlRecord, now: float) -> UrlRecord:
        """The record to keep for a visit that is being acknowledged."""
        return record

    # What features ask of one another

    def wants_file(self, kind: str) -> bool:
        """Whether embedded files of this kind, such as "images", are to be fetched."""
        return False

    def link_priority(self, depth: int, links: int) -> int:
        """The priority of each of so many links on an ordinary page at this depth."""
        return -depth - 1
