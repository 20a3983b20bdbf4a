"""The steps of a repair.

The plan is saved before anything is changed, and each later step can be done twice. So a repair
that was killed is finished by the next, and until then the crawl refuses to resume.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from webcrawl.components.startup.integrity import REPAIR_PLAN
from webcrawl.repair.feeds import amend_feeds
from webcrawl.repair.files import mend
from webcrawl.repair.plan import Plan, make_plan
from webcrawl.repair.report import describe
from webcrawl.repair.stores import Rebuild
from webcrawl.storage.disk import read_json, sync_folder, write_json
from webcrawl.storage.folder import CrawlFolder, Manifest
from webcrawl.terminal.progress import Progress


def repair(path: Path, progress: Progress = lambda *_: None) -> list[str]:
    """Gives an account of what it did. Raises UserError if a crawl is running there."""
    folder, manifest = CrawlFolder.with_manifest(path)
    try:
        manifest = folder.claim(manifest.spider)
        if (path / REPAIR_PLAN).exists():
            plan = read_json(path / REPAIR_PLAN, Plan, ". Delete it, and repair again")
        else:
            plan = make_plan(folder, manifest, progress)
            if not (plan.has_lost_queues or plan.losses()):
                return _restore_statuses(folder, plan)
            write_json(path / REPAIR_PLAN, plan, durable=True)
            sync_folder(path)
        return _carry_out(folder, manifest, plan, progress)
    finally:
        folder.release()


def _restore_statuses(folder: CrawlFolder, plan: Plan) -> list[str]:
    lines, statuses = [], folder.statuses()
    for name, writer in plan.writers.items():
        if name not in statuses and writer.status and writer.status.lengths:
            folder.publish(name, msgspec.structs.replace(writer.status, at=plan.at))
            lines.append(f"Wrote {folder.path}/status/{name}.json again, from the store")
    return lines or [f"{folder.path} is sound: nothing was changed"]


def _carry_out(
    folder: CrawlFolder, manifest: Manifest, plan: Plan, progress: Progress
) -> list[str]:
    path, aside = folder.path, folder.path / plan.aside
    _mend_files(path, plan)
    outcome = Rebuild(folder, manifest, plan, progress).run()
    amend_feeds(path, plan, outcome.again)
    for name, status in outcome.statuses.items():
        folder.publish(name, status)
        sync_folder(path / "status" / f"{name}.json")
    (path / "replay.sqlite").unlink(missing_ok=True)  # the other indexes heed `repaired_at`
    if plan.has_lost_queues or outcome.again:
        manifest.finished, manifest.ending = False, None
        folder.save(manifest)
    for changed in path / "status", path:
        sync_folder(changed)
    (path / REPAIR_PLAN).unlink()
    sync_folder(path)
    for name, writer in plan.writers.items():
        if writer.store == "sound" and not outcome.starts_over:  # it lives on in its copy
            shutil.rmtree(aside / "state" / name)
    with suppress(OSError):
        for empty in aside / "state", aside, aside.parent:
            empty.rmdir()
    return describe(path, manifest, plan, outcome)


def _mend_files(path: Path, plan: Plan) -> None:
    for writer in plan.writers.values():
        for name, damage in writer.damage.items():
            mend(path, name, damage, path / plan.aside)
        for name in (name for name, length in writer.lengths.items() if not length):
            (path / name).parent.mkdir(exist_ok=True)
            (path / name).touch()
            sync_folder((path / name).parent)
