"""Tells the feeds which of the lines that they hold the item log has lost."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from webcrawl.errors import UserError
from webcrawl.feeds.state import Contents, Progress, State
from webcrawl.repair.plan import Plan
from webcrawl.storage.disk import replacing
from webcrawl.storage.itemlog import iter_lines


def amend_feeds(folder: Path, plan: Plan, again: int) -> None:
    """`again` is the number of pages that are known to have lost their items."""
    path, original = folder / "feeds.json", folder / plan.aside / "feeds.json"
    if not (plan.losses("items") and path.exists()):
        return
    # After a kill, this starts again from the same file.
    source, target = (original, path) if original.exists() else (path, original)
    with source.open("rb") as old, replacing(target) as new:
        shutil.copyfileobj(old, new)
    with suppress(UserError):  # a run that has a feed says what to do about it
        state = State(folder)
        for feed, progress in state.feeds().items():
            _amend(folder, plan, feed, progress, again)
        state.save()


def lost_items(plan: Plan) -> int | None:
    """None if the crawl's own count is lost too."""
    writers = plan.writers.values()
    if not all(writer.status for writer in writers):
        return None
    return sum(w.status.tally.get("items", 0) - w.sound_items for w in writers if w.status)


def _amend(folder: Path, plan: Plan, feed: Path, progress: Progress, again: int) -> None:
    def amended(contents: Contents, reached: dict[str, int]) -> Contents:
        lengths, lost = _within(plan, contents.lengths), contents.lost
        if any((d.start or 0) < reached.get(name, 0) for name, d in plan.losses("items").items()):
            guess = 2**31 if contents.replaced else max(again, 1)
            lost += max(lost_items(plan) or guess, 1)
        return replace(contents, lengths=lengths, lost=lost)

    if progress.renaming:
        before, contents = progress.renaming
        progress.renaming = before, amended(contents, contents.lengths)
    if not progress.contents:
        return
    progress.contents = amended(progress.contents, progress.appending or progress.contents.lengths)
    if progress.appending:
        progress.appending = _within(plan, progress.appending)
        if _ends_in_whole_line(feed):
            # An append is settled by comparing it with the log, which has changed.
            lines = iter_lines(folder, progress.appending, progress.contents.lengths)
            lost = progress.contents.lost + sum(1 for _ in lines)
            progress.contents, progress.appending = replace(progress.contents, lost=lost), None


def _within(plan: Plan, lengths: dict[str, int]) -> dict[str, int]:
    """Each moved back to the end of a line that is still there."""
    moved = dict(lengths)
    for name, damage in plan.losses("items").items():
        if name in moved:
            length = min(moved[name], damage.end)
            moved[name] = next((a for a, b in damage.holes if a < length <= b), length)
    return moved


def _ends_in_whole_line(feed: Path) -> bool:
    with suppress(OSError), feed.open("rb") as file:
        file.seek(-1, 2)
        return file.read() == b"\n"
    return False
