"""A crawl's counts, in words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from webcrawl.display import printable
from webcrawl.outcome import Group, Outcome, by_cause
from webcrawl.storage.folder import Status

_CAUSES_SHOWN = 8


def _breakdown(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    parts = [f"{cause} {count:,}" for cause, count in ranked[:_CAUSES_SHOWN]]
    if rest := sum(count for _, count in ranked[_CAUSES_SHOWN:]):
        parts.append(f"other {rest:,}")
    return ", ".join(parts)


def progress_line(status: Status, rate: float) -> str:
    tally, queued, hosts = status.tally, status.queued, status.hosts
    errors = sum(by_cause(tally, Group.FAILED).values())
    return (
        f"{tally.get(Outcome.PAGE, 0):,} pages, {rate:,.1f}/s, {queued:,} queued "
        f"on {hosts:,} hosts, {errors:,} errors"
    )


def summary_lines(status: Status, notes: Iterable[tuple[str, str]] = ()) -> list[str]:
    """The counts are those of the whole crawl, over all its runs."""
    tally, parked, queued = status.tally, status.parked_urls(), status.queued
    fetched = _breakdown(by_cause(tally, Group.FETCHED)) or "nothing"
    rows = [("Fetched", f"{fetched} ({tally.get('bytes', 0) / 1e6:,.1f} MB)")]
    rows.append(("Items", f"{tally.get('items', 0):,}"))
    for group in "marked", Group.FAILED, Group.SKIPPED:
        rows.append((group.title(), _breakdown(by_cause(tally, group))))
    if parked:
        rows.append(("Parked", f"{_breakdown(parked)} (URLs kept for the next run)"))
    rows.append(("Queued", f"{queued:,}" if queued else ""))
    return [f"  {label:<9}{printable(text)}" for label, text in (*rows, *notes) if text]
