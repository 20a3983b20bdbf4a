"""What the workers of a crawl agree on. Each reads and rewrites the board about once a second.

The rules are here, once. A hub only has to make each rewrite atomic.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field, msgpack

from webcrawl.shards import SHARDS, assign

#: The most pages of `max_pages` that a worker is granted in advance.
_LARGEST_GRANT = 5000


class Member(Struct, omit_defaults=True):
    """One worker's last report, and what it has been given."""

    #: Its heartbeat, which counts its reports. It owns its shards for as long as this keeps rising.
    beat: int = 0
    #: For how many seconds it may go on fetching after a report.
    lease: float = 0.0
    alive: bool = True
    shards: bytes = b""
    #: It has no work, and everything it did is committed.
    quiet: bool = False
    #: Rises whenever it has had work.
    activity: int = 0
    seeding: bool = True
    #: The pages that it has fetched over all its runs, and how many of `max_pages` it may fetch.
    pages: int = 0
    granted: int = 0
    #: By request number: other workers' hosts that it asks to fetch from, and its answers to such
    #: requests for its own hosts. An answer is empty for "go ahead", or else the reason not to.
    asks: dict[int, str] = {}
    answers: dict[int, str] = {}
    # Only for display.
    machine: str = ""
    reported_at: float = 0.0
    rate: float = 0.0
    hosts: int = 0
    #: In this run, for CLOSESPIDER_PAGECOUNT and its like.
    counts: dict[str, int] = {}


class Board(Struct, omit_defaults=True):
    """The shared record of a crawl's workers. No shard has more than one owner in it."""

    #: Tells this crawl from an earlier one of the same name.
    id: str
    format: int
    members: dict[str, Member] = {}
    arguments: dict[str, Any] = {}
    #: Every shard is drained and nothing is in transit.
    finished: bool = False
    #: Some worker has been given seeds.
    seeded: bool = False
    #: Only for display: each shard's backlog, as its last owner reported it.
    queued: list[int] = field(default_factory=lambda: [0] * SHARDS)
    #: The shards whose URLs make the crawl incomplete, should it end now, and how many they have.
    left: dict[int, int] = {}

    def living(self) -> dict[str, Member]:
        return {name: member for name, member in self.members.items() if member.alive}

    @property
    def pages(self) -> int:
        return sum(member.pages for member in self.members.values())

    @property
    def expects_seeds(self) -> bool:
        return not self.seeded or any(member.seeding for member in self.living().values())

    def share_of(self, name: str) -> frozenset[int]:
        return assign(self.living())[name]

    def take_shards(self, name: str, avoid: set[int]) -> None:
        """Give a member those of its share that nobody owns."""
        member = self.members[name]
        owned = {shard for other in self.members.values() for shard in other.shards}
        member.shards += bytes(sorted(self.share_of(name) - owned - avoid))

    def retire(self, name: str) -> None:
        member = self.members[name]
        member.alive, member.shards, member.granted = False, b"", member.pages
        member.rate, member.hosts = 0.0, 0

    def grant_pages(self, name: str, limit: int, needed: int, *, wants_more: bool) -> None:
        """Let a member have `needed` pages of the budget, and a part of what is left."""
        others = sum(max(m.granted, m.pages) for n, m in self.members.items() if n != name)
        left = limit - others - needed
        part = min(left // len(self.living()) + 1, left, _LARGEST_GRANT)
        self.members[name].granted = needed + (part if wants_more and part > 0 else 0)


decode_board = msgpack.Decoder(Board).decode


class Watch:
    """Detects dead members and the crawl's end. It never compares two machines' clocks."""

    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._last_beats: dict[str, tuple[int, float]] = {}
        self._checked_at = 0.0
        self._quiet_state: tuple[object, dict[str, int]] | None = None
        self._quiet_since = 0.0

    def silent(self, board: Board, now: float) -> list[str]:
        """The members that have not reported for a whole lease."""
        if now - self._checked_at > self._lease / 2:  # the hub, or this worker, may have stalled
            self._last_beats.clear()
        self._checked_at = now
        for name, member in board.living().items():
            if name not in self._last_beats or self._last_beats[name][0] != member.beat:
                self._last_beats[name] = member.beat, now
        return [
            name
            for name, member in board.living().items()
            if now - self._last_beats[name][1] > max(self._lease, member.lease)
        ]

    def is_over(self, board: Board, now: float, linger: float) -> bool:
        """Whether all have been quiet for `linger`, and no link can be on its way.

        A member reads its inboxes between any two reports. So if all were quiet, and each has
        since reported twice with no activity, each has found its inboxes empty since then.
        """
        living = board.living()
        settled = all(m.quiet and set(m.shards) == board.share_of(n) for n, m in living.items())
        state = {name: member.activity for name, member in living.items()}
        if not settled:
            self._quiet_state = None
        elif self._quiet_state is None or self._quiet_state[0] != state:
            self._quiet_state = state, {name: member.beat for name, member in living.items()}
            self._quiet_since = now
        if self._quiet_state is None or now - self._quiet_since < linger:
            return False
        return all(member.beat >= self._quiet_state[1][name] + 2 for name, member in living.items())
