"""Each revisited document's history, and how to read it from a crawl folder."""

from __future__ import annotations

from dataclasses import dataclass
from heapq import merge

from msgspec import Struct, msgpack

from webcrawl.exchange import WarcPosition
from webcrawl.frontier import keys
from webcrawl.frontier.history import History
from webcrawl.frontier.records import UrlRecord
from webcrawl.outcome import COUNTED, Outcome

NEW, CHANGED, GONE, UNCHANGED, FAILED = "new", "changed", "gone", "unchanged", "failed"
#: The kinds of fetch that are revisited. Listings give no items, but tell of changes elsewhere.
LISTINGS = {Outcome.SITEMAP.cause, Outcome.FEED.cause}
KINDS = LISTINGS | {outcome.cause for outcome in COUNTED.values()}


class Check(Struct, array_like=True, omit_defaults=True, gc=False):
    #: Seconds since the epoch.
    at: float
    #: "new", "changed", "gone", "unchanged" or "failed".
    outcome: str
    #: 0 if there was no response.
    status: int = 0
    #: For `read_exchange`, which follows a revisit record to its payload.
    archived: WarcPosition | None = None
    #: Why it failed.
    cause: str = ""

    @classmethod
    def first(cls, record: UrlRecord) -> Check:
        return cls(record.fetched_at, NEW, record.status, record.archived)


class Intervals(Struct, array_like=True, omit_defaults=True):
    #: The sum of those in which a document did not change, and the latest in which it did.
    unchanged: float = 0.0
    changed: list[float] = []
    checks: int = 0


class Versions(Struct, array_like=True, omit_defaults=True):
    """A document that is revisited."""

    kind: str
    #: Describes its latest version. It is a copy, since queuing a retry overwrites the original.
    record: UrlRecord
    #: The checks that gave a version or found it gone, and the others. Oldest first.
    versions: list[Check]
    checks: list[Check]
    evidence: Intervals
    #: When a check last succeeded, and how many have failed since.
    checked_at: float
    failures: int = 0
    #: Its place among the documents that are due, unless it has been queued.
    tier: int = 0
    due: float | None = None
    queued: bool = False
    #: As it is counted in the census of that generation.
    worth: bytes = b""
    generation: int = 0
    rate: float = 0.0
    #: A sitemap says that it has changed, and how often that has been untrue.
    announced: bool = False
    false_alarms: int = 0


_decode = msgpack.Decoder(Versions).decode


@dataclass(frozen=True, slots=True)
class Timeline:
    #: Oldest first: the latest versions, and the latest checks that gave none.
    checks: list[Check]
    #: None while it is queued, or if the crawl has never been told to revisit.
    due: float | None = None
    #: An estimate, once it has been revisited.
    changes_a_day: float | None = None


class Timelines(History):
    """`with Timelines(folder) as crawl: crawl.timeline(url)`, even while the crawl runs."""

    def timeline(self, url: str) -> Timeline | None:
        """None unless `url`, which is normalised, has given a document."""
        if (known := self.find(url)) is None:
            return None
        found = list(map(_decode, self.saved(keys.in_table(keys.VERSIONS, known.key))))
        if not found:
            is_document = known.record.signature and known.record.cause in KINDS
            return Timeline([Check.first(known.record)]) if is_document else None
        tracked = max(found, key=lambda tracked: tracked.checked_at)  # while a shard moves
        # Sorting would reorder the versions of a crawl whose clock went back.
        checks = list(merge(tracked.versions, tracked.checks, key=lambda check: check.at))
        changes_a_day = tracked.rate * 86400 if tracked.evidence.checks else None
        return Timeline(checks, tracked.due, changes_a_day)
