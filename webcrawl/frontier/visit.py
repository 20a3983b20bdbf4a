"""One URL, from the moment that it is leased until it is acknowledged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from webcrawl.exchange import Exchange
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import Archived, Entry
from webcrawl.outcome import Outcome


class Lease(NamedTuple):
    """An entry that is handed out. It stays in the store until it is acknowledged."""

    host: Host
    queue_key: bytes
    entry: Entry


class Links(NamedTuple):
    """Distinct, normalised URLs that were found together, and the text of each link."""

    urls: list[str]
    anchors: list[str]


@dataclass(slots=True, eq=False, weakref_slot=True)
class Visit:
    """Gathers all that comes of a URL, so that it is committed together or not at all.

    A feature keeps its own notes about a visit in a `WeakKeyDictionary`.
    """

    lease: Lease
    #: Identifies its URL in the seen set.
    key: bytes
    #: It checks a document that has been counted, so its outcome is not counted again.
    revisit: bool = False
    exchange: Exchange | None = None
    archived: Archived | None = None
    outcome: Outcome | None = None
    #: Its failure may pass, so it is set aside and tried again later.
    transient: bool = False
    #: Why its download failed, if it did in a way that may say more of the host than of the URL.
    failure: str | None = None
    #: What its item says: "new", "changed" or "gone". A revisit with no item has other words.
    change: str = "new"
    #: Whether its page says anything that its host has not said before. None if not judged.
    is_novel: bool | None = None
    links: list[Links] = field(default_factory=list)
    items: list[bytes] = field(default_factory=list)
    #: Names in the crawl's tally, each of which goes up by one.
    counts: list[str] = field(default_factory=list)
    #: Steps that must happen in the same commit as its items, and so only once.
    deferred: list[Callable[[], object]] = field(default_factory=list)
    #: Another entry for the same URL, such as a retry, takes over.
    superseded: bool = False
    #: A stop cut its work short. It stays in the frontier, and none of its output is written.
    abandoned: bool = False
