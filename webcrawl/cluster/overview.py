"""The state of a crawl as seen from outside, for `webcrawl status` and other displays.

These calls only read, and they block.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from webcrawl.cluster.board import Board, Member
from webcrawl.cluster.hub import HubUnavailableError
from webcrawl.errors import UserError
from webcrawl.outcome import Outcome
from webcrawl.shards import assign
from webcrawl.storage.commits import last_statuses
from webcrawl.storage.folder import CrawlFolder, Ending, Status

if TYPE_CHECKING:
    from webcrawl.cluster.redis_access import RedisAccess


class WorkerOverview(Struct, kw_only=True):
    name: str
    machine: str = ""
    #: A silent worker has outlasted its lease, and nobody has taken its shards yet.
    state: Literal["running", "silent", "stopped"]
    #: None in the folder of a node: Redis knows.
    shards: int | None
    pages: int
    #: Pages a second.
    rate: float
    queued: int
    hosts: int
    reported_at: float


class Overview(Struct, kw_only=True):
    #: The folder, or the crawl's name in Redis.
    name: str
    state: Literal["running"] | Ending
    pages: int
    rate: float
    queued: int
    hosts: int
    workers: list[WorkerOverview]
    #: For a folder: what was fetched, failed and skipped, and the URLs of parked hosts.
    tally: dict[str, int] | None = None
    parked: dict[str, int] | None = None
    #: For Redis: batches of links not yet queued by their owners, and the bytes that it uses.
    letters: int | None = None
    memory: int | None = None


def of_folder(folder: CrawlFolder, earlier: Overview | None = None) -> Overview:
    """Rates are those since `earlier`, and 0 without it."""
    manifest, statuses = folder.manifest(), last_statuses(folder)
    if manifest is None:
        raise UserError(f"{folder.path} is not a crawl folder: it has no crawl.json")
    running = folder.is_claimed()
    shares = assign([manifest.writer(number) for number in range(manifest.workers)])
    before = {worker.name: worker for worker in earlier.workers} if earlier else {}
    workers = []
    for name in sorted({*shares, *statuses}, key=lambda name: (len(name), name)):
        status, live = statuses.get(name, Status()), running and name in shares
        workers.append(
            WorkerOverview(
                name=name,
                state="running" if live else "stopped",
                shards=None if manifest.shared else len(shares.get(name, ())),
                pages=status.tally.get(Outcome.PAGE, 0),
                rate=_rate(status, before.get(name)) if live else 0.0,
                queued=status.queued if name in shares else 0,
                hosts=status.hosts if name in shares else 0,
                reported_at=status.at,
            )
        )
    total = Status.sum(statuses.values())
    overview = _summed(str(folder.path), workers, manifest.ending)
    overview.tally, overview.parked = total.tally, total.parked
    return overview


def _rate(status: Status, before: WorkerOverview | None) -> float:
    if before is None or not before.reported_at:
        return 0.0
    if status.at <= before.reported_at:
        return before.rate
    return round(
        (status.tally.get(Outcome.PAGE, 0) - before.pages) / (status.at - before.reported_at), 1
    )


def of_redis(access: RedisAccess, name: str | None = None) -> Overview:
    """`name` may be left out if there is one crawl."""
    from webcrawl.cluster.redis_hub import redis_errors

    try:
        with redis_errors():
            if name is None and len(names := access.crawl_names()) == 1:
                name = names[0]
            if name is None or (board := access.board(name)) is None:
                raise UserError(_no_such_crawl(name, access.crawl_names()))
            workers = [_of_member(board, *pair) for pair in sorted(board.members.items())]
            over: Ending = "incomplete" if board.left else "finished"
            overview = _summed(name, workers, over if board.finished else None)
            overview.queued = sum(board.queued)
            overview.letters = access.batches_in_transit(name, board.id)
            overview.memory = access.memory_used()
            return overview
    except HubUnavailableError as error:
        raise UserError(f"Cannot use {error}") from None


def _no_such_crawl(name: str | None, names: list[str]) -> str:
    if not names:
        return "This Redis holds no crawl"
    problem = f"no crawl named {name}" if name else "several crawls"
    return f"This Redis holds {problem}: set REDIS_CRAWL to one of {', '.join(names)}"


def _of_member(board: Board, name: str, member: Member) -> WorkerOverview:
    heard = member.alive and time.time() - member.reported_at < member.lease
    return WorkerOverview(
        name=name,
        machine=member.machine,
        state="running" if heard else "silent" if member.alive else "stopped",
        shards=len(member.shards),
        pages=member.pages,
        rate=member.rate if heard else 0.0,
        queued=sum(board.queued[shard] for shard in member.shards),
        hosts=member.hosts,
        reported_at=member.reported_at,
    )


def _summed(name: str, workers: list[WorkerOverview], ending: Ending | None) -> Overview:
    running = any(worker.state == "running" for worker in workers)
    return Overview(
        name=name,
        state=ending or ("running" if running else "stopped"),
        pages=sum(worker.pages for worker in workers),
        rate=round(sum(worker.rate for worker in workers), 1),
        queued=sum(worker.queued for worker in workers),
        hosts=sum(worker.hosts for worker in workers),
        workers=workers,
    )
