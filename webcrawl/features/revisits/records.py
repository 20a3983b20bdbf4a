"""A revisited document's history, and how each check adds to it."""

from __future__ import annotations

from msgspec import msgpack

from webcrawl.features.revisits.change_rates import Evidence
from webcrawl.frontier import keys
from webcrawl.frontier.records import UrlRecord
from webcrawl.frontier.versions import FAILED, GONE, UNCHANGED, Check, Versions

_VERSIONS_KEPT, _CHECKS_KEPT = 20, 10


class Tracked(Versions):
    evidence: Evidence

    @classmethod
    def of(cls, record: UrlRecord) -> Tracked:
        return cls(record.cause, record, [Check.first(record)], [], Evidence(), record.fetched_at)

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
    return keys.in_table(keys.VERSIONS, url_key)
