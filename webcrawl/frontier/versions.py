"""Each revisited document's history, and how to read it from a crawl folder."""

from __future__ import annotations

from dataclasses import dataclass
from heapq import merge

from msgspec import Struct, msgpack

from webcrawl.exchange import WarcPosition
from webcrawl.features.revisits.change_rates import DAY, Evidence
from webcrawl.frontier import keys
from webcrawl.frontier.history import History
from webcrawl.frontier.records import UrlRecord

NEW, CHANGED, GONE, UNCHANGED, FAILED = "new", "changed", "gone", "unchanged", "failed"
#: The kinds of fetch that are revisited. Listings give no items, but tell of changes elsewhere.
LISTINGS = frozenset({"sitemaps", "feeds"})
KINDS = LISTINGS | {"pages", "images", "videos", "PDFs"}

_VERSIONS_KEPT, _CHECKS_KEPT = 20, 10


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


class Tracked(Struct, array_like=True, omit_defaults=True):
    """A document that is revisited."""

    kind: str
    #: Describes its latest version. It is a copy, since queuing a retry overwrites the original.
    record: UrlRecord
    #: The checks that gave a version or found it gone, and the others. Oldest first.
    versions: list[Check]
    checks: list[Check]
    evidence: Evidence
    #: When a check last succeeded, and how many have failed since.
    checked_at: float
    failures: int = 0
    #: Its place in the agenda, unless it has been queued.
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

    @classmethod
    def of(cls, record: UrlRecord) -> Tracked:
        first = Check(record.fetched_at, NEW, record.status, record.archived)
        return cls(record.cause, record, [first], [], Evidence(), record.fetched_at)

    @property
    def gone(self) -> bool:
        return self.versions[-1].outcome == GONE

    @property
    def tried_at(self) -> float:
        return self.checks[-1].at if self.failures else self.checked_at

    def note(self, check: Check) -> None:
        if check.outcome in (UNCHANGED, FAILED):
            self.checks = [*self.checks, check][-_CHECKS_KEPT:]
        else:
            self.versions = [*self.versions, check][-_VERSIONS_KEPT:]
        if check.outcome == FAILED:
            self.failures += 1
            return
        changed = check.outcome != UNCHANGED
        if check.at >= self.checked_at:  # or the clock has gone back, and the interval is unknown
            self.evidence.observe(check.at - self.checked_at, changed=changed)
        self.false_alarms = 0 if changed else self.false_alarms + self.announced
        self.checked_at, self.failures, self.announced = check.at, 0, False


decode_tracked = msgpack.Decoder(Tracked).decode


def tracked_key(url_key: bytes) -> bytes:
    return keys.VERSIONS + url_key[1:]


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
        found = list(map(decode_tracked, self.saved(tracked_key(known.key))))
        if not found:
            is_document = known.record.signature and known.record.cause in KINDS
            return Timeline(Tracked.of(known.record).versions) if is_document else None
        tracked = max(found, key=lambda tracked: tracked.checked_at)  # while a shard moves
        # Sorting would reorder the versions of a crawl whose clock went back.
        checks = list(merge(tracked.versions, tracked.checks, key=lambda check: check.at))
        return Timeline(
            checks, tracked.due, tracked.rate * DAY if tracked.evidence.checks else None
        )
