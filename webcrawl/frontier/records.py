"""What the store holds. Records are MessagePack arrays, so new fields go at the end."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from msgspec import Struct, msgpack, structs

from webcrawl.exchange import WarcPosition
from webcrawl.outcome import Group, Outcome

encode = msgpack.Encoder().encode

#: A host serves its lanes in turn, so that neither starves the other.
PAGES, MEDIA = 0, 1
#: Where pages wait to be fetched again, as no page budget closes it. Their visits see PAGES.
REVISITS = 2
#: The hint that marks an entry as a sitemap or a feed, and not a page.
SITEMAP = "sitemap"
#: The hint that marks an entry as the submission of a search form.
FORM = "form"
#: What each failure takes off an entry's priority in its host's queue.
BEHIND = 2**50
#: From first to last: seeds (0), linked pages (minus their depth, or around ORDINARY if they are
#: ranked), and pages that only a sitemap lists (just above LISTED).
ORDINARY, LISTED = -(2**30), -(2**31) + 2000
#: What twice the importance adds to a ranked page's priority.
DOUBLING = 2**20


class Inlinks(Struct, array_like=True, omit_defaults=True, gc=False):
    """What the links to a URL say for it, where the crawl is ordered by that."""

    #: From its own domain: links, weighted by their pages' importance, and the rank they pass on.
    votes: int = 0
    flow: int = 0
    #: From other domains: a bit for each, and the most rank that one passed on.
    domain_bits: int = 0
    outside_flow: int = 0
    #: The most that a link to it suggested that it is on the topic.
    promise: int = 0
    #: The first words that it was linked with. Kept only for a user's scoring function.
    anchor: str = ""


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """A URL on its way into a queue, or in one."""

    url: str
    depth: int = 0
    priority: int = 0
    #: The key of the URL that led here; empty for a seed.
    via: bytes = b""
    found_at: int = 0
    lane: int = PAGES
    #: What the referrer said about the URL, such as a sitemap's `lastmod` or an image's `alt`.
    hints: dict[str, Any] | None = None
    #: The rest of a Scrapy request. None for a plain URL; empty if it lives only in memory.
    request: bytes | None = None
    #: Identifies a request that its URL does not, such as a POST.
    fingerprint: bytes = b""
    seed: bool = False
    #: Queue it even if it has been seen.
    unfiltered: bool = False
    times_set_aside: int = 0
    inlinks: Inlinks | None = None
    #: It has been fetched before, and is to be checked for a change.
    revisit: bool = False
    #: The tries that have failed, and its host's `Health.successes` at the last of them.
    failures: int = 0
    failed_at: int = 0

    @classmethod
    def embed(
        cls, url: str, kind: str | None, alt: str, page: str, depth: int, via: bytes
    ) -> Entry:
        """A file that the page at the URL `page` shows."""
        return cls(url, depth, -depth, via, 0, MEDIA, {"referrer": page, "alt": alt, "media": kind})

    @property
    def is_page(self) -> bool:
        return self.lane == PAGES and not (self.hints and SITEMAP in self.hints)

    @property
    def is_submission(self) -> bool:
        return bool(self.hints and FORM in self.hints)

    def as_revisit(self) -> Entry:
        lane = REVISITS if self.lane == PAGES else self.lane
        return structs.replace(self, lane=lane, revisit=True, unfiltered=True)


class Signature(Struct, array_like=True, omit_defaults=True, gc=False):
    """What a later fetch of a document is compared with. A hash that is not known is 0."""

    etag: bytes = b""
    last_modified: bytes = b""
    #: Hashes of the decoded body, of a page's text and links, and of both without their noise.
    body: int = 0
    text: int = 0
    substance: int = 0
    #: A hash of the links that are followed even if the page has not changed.
    leads: int = 0
    soft_404: bool = False


class State(IntEnum):
    QUEUED = 0
    #: Queued, but it cannot be stored: a later run has to be told of it again.
    IN_MEMORY = 1
    FETCHED = 2
    FAILED = 3
    #: Kept out of the queue; it is judged again if it is found again.
    REFUSED = 4
    #: Kept out when its turn came, as by robots.txt.
    SKIPPED = 5
    SET_ASIDE = 6


_GROUPS = {State.FETCHED: Group.FETCHED, State.FAILED: Group.FAILED}
_GROUPS |= dict.fromkeys((State.REFUSED, State.SKIPPED), Group.SKIPPED)


class UrlRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """A member of the seen set. While it is queued, its `Entry` holds the rest."""

    state: State
    depth: int = 0
    #: The lane and position of its entry, while it is queued.
    place: bytes = b""
    url: str = ""
    via: bytes = b""
    found_at: int = 0
    #: What it turned out to be, or why it failed or was kept out.
    cause: str = ""
    fetched_at: float = 0.0
    status: int = 0
    #: The payload's digest.
    checksum: bytes = b""
    archived: WarcPosition | None = None
    hints: dict[str, Any] | None = None
    #: As in its entry. Both go on growing with links that are found after it is fetched.
    priority: int = 0
    inlinks: Inlinks | None = None
    #: Set for a document that can be revisited, with the lane that it came through.
    signature: Signature | None = None
    lane: int = PAGES

    @classmethod
    def of(cls, entry: Entry, state: State, cause: str = "") -> UrlRecord:
        record = cls(state, entry.depth, b"", entry.url, entry.via, entry.found_at, cause)
        record.hints = entry.hints
        if state is not State.REFUSED:
            record.priority, record.inlinks = entry.priority, entry.inlinks
        return record

    @property
    def outcome(self) -> Outcome | None:
        """Where it is counted, if its visit is over."""
        return _GROUPS[self.state].because(self.cause) if self.state in _GROUPS else None


class Archived(NamedTuple):
    position: WarcPosition
    checksum: bytes
    #: The URL whose record holds the payload, if that is another.
    duplicate_of: str | None = None


class Progress(Struct, array_like=True, gc=False):
    """How far an unacknowledged request got, so that a resume repeats none of its output."""

    archived: Archived | None = None
    output_written: bool = False


decode_entry = msgpack.Decoder(Entry).decode
decode_url = msgpack.Decoder(UrlRecord).decode
decode_progress = msgpack.Decoder(Progress).decode
