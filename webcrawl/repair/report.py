"""What a repair did, and what it could not do, in words."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from webcrawl.display import counted
from webcrawl.outcome import Outcome
from webcrawl.repair.feeds import lost_items
from webcrawl.repair.plan import Plan
from webcrawl.repair.stores import Result
from webcrawl.storage.folder import Manifest, Status


def describe(folder: Path, manifest: Manifest, plan: Plan, result: Result) -> list[str]:
    total = Status.sum(result.statuses.values())
    pages, items = (total.tally.get(name, 0) for name in (Outcome.PAGE, "items"))
    now = f"{counted(items, 'item')}, {counted(pages, 'page')} done, {total.queued:,} queued"
    groups = {
        "Found": list(_found(folder, plan)),
        "Now": [now, *_next(manifest, plan, result)],
        "Lost": list(_lost(manifest, plan, result)),
        "Kept": [f"what was taken out, in {folder / plan.aside}"] * (folder / plan.aside).exists(),
    }
    lines = [f"Repaired {folder}"]
    for label, texts in groups.items():
        lines += [f"  {'' if n else label:<7}{text}" for n, text in enumerate(texts)]
    return lines if manifest.finished else [*lines, "Run the crawl's command to carry on."]


def _found(folder: Path, plan: Plan) -> Iterator[str]:
    causes = [*(writer.cause for writer in plan.writers.values()), plan.mailbox]
    yield from filter(None, dict.fromkeys(causes))
    for name, damage in plan.losses().items():
        tail = f"cut or damaged from byte {damage.end:,} on" if damage.size else "missing or empty"
        parts = [tail] * damage.is_cut
        if holes := damage.holes:
            size = sum(end - start for start, end in holes)
            parts.insert(0, f"damaged in {counted(len(holes), 'place')} ({size:,} bytes)")
        yield f"{folder / name} was {' and '.join(parts)}"


def _next(manifest: Manifest, plan: Plan, result: Result) -> Iterator[str]:
    if result.again:
        yield f"{counted(result.again, 'document')} will be read again, for the lost items"
    if plan.has_lost_queues and plan.spider != "broad" and not manifest.shared:
        start = "its start" if result.starts_over else "the store's last commit"
        source = "reading the archive" if plan.spider == "mining" else "fetching its pages again"
        yield f"the spider goes on from {start}, {source}"
        yield "an item that equals one in the log is not written twice"


def _lost(manifest: Manifest, plan: Plan, result: Result) -> Iterator[str]:
    if plan.losses("warc"):
        yield "the responses in the archive's damaged parts"
    if plan.losses("links") and (result.unlinked_pages or manifest.shared):
        yield "part of the link graph"
    if plan.losses("items"):
        count = lost_items(plan)
        items = counted(count, "item") if count else "the items in the damaged parts"
        if manifest.shared:
            yield f"{items}: Redis has their pages as done, but REPLAY_DIR can make them again"
        elif plan.spider == "other" and not result.starts_over:
            yield f"{items}: to crawl again for them, move state/ away and repair once more"
    if manifest.shared:
        return
    if result.starts_over or any(writer.store == "lost" for writer in plan.writers.values()):
        yield {
            "broad": "cookies, link counts, revisit history, and knowledge of traps and forms",
            "mining": "cookies, and the seeds of runs before the last",
            "other": "cookies, spider.state, and the queued requests",
        }[plan.spider]
    if result.unread_pages:
        yield f"any queued media of {counted(result.unread_pages, 'page')} not in the archive"
    for problem in result.seed_problems:
        yield f"the seeds not yet fetched, unless you give them again: {problem}"
