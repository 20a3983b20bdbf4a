"""A worker's activity over time, in a file of fixed size.

The file holds a ring of slots for each of several time steps, as a round-robin database does.
Every figure is an amount that can be added, so slots merge across time and across workers.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from operator import add
from pathlib import Path

#: Seconds to a slot. The rings reach back 12 minutes, 2 hours, 1, 10 and 120 days, and 4 years.
STEPS = (1, 10, 120, 1200, 14_400, 172_800)
SLOTS = 720
#: The upper bounds, in seconds, of all the latency buckets but the last.
LATENCIES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
OUTCOMES = ("2xx", "3xx", "4xx", "5xx", "unanswered")
BUCKETS = tuple(f"latency/{bound}" for bound in (*LATENCIES, "+Inf"))
#: `queued` is multiplied by the seconds for which it lasted.
FIELDS = ("seconds", "queued", "pages", "files", "bytes", *OUTCOMES, *BUCKETS)

#: The slot's number since the epoch, then its fields.
_SLOT = struct.Struct(f"<q{len(FIELDS)}d")
_RING_BYTES = SLOTS * _SLOT.size


def series_path(folder: Path, writer: str) -> Path:
    return folder / "activity" / f"{writer}.series"


def record(path: Path, start: float, end: float, amounts: Sequence[float]) -> None:
    """Spread `amounts`, one for each of FIELDS, evenly over the time from `start` to `end`."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        for ring, step in enumerate(STEPS):
            last = int(end // step)
            for number in range(max(int(start // step), last - SLOTS + 1), last + 1):
                share = (min(end, (number + 1) * step) - max(start, number * step)) / (end - start)
                offset = ring * _RING_BYTES + number % SLOTS * _SLOT.size
                stored_number, *before = _SLOT.unpack(_read(descriptor, _SLOT.size, offset))
                values: Iterable[float] = [share * amount for amount in amounts]
                if stored_number == number:
                    values = map(add, values, before)
                os.pwrite(descriptor, _SLOT.pack(number, *values), offset)
    finally:
        os.close(descriptor)


def step_for(seconds: float) -> int:
    """The finest step whose ring reaches that far back."""
    return next((step for step in STEPS if seconds <= step * (SLOTS - 1)), STEPS[-1])


def read(
    paths: Iterable[Path], step: int, start: int, end: float, width: int
) -> list[dict[str, float] | None]:
    """The workers' sums for each `width` seconds from `start`. None where nothing ran.

    `width` is a multiple of `step`, and `start` of `width`. Workers run side by side, so
    "seconds" is the longest that any of them ran.
    """
    workers = [_read_worker(path, step, start, end, width) for path in paths]
    points: list[dict[str, float] | None] = []
    for parts in zip_longest(*workers):
        rows = [row for row in parts if row and row[0] > 0]
        point = dict(zip(FIELDS, _sums(rows), strict=True)) if rows else None
        points.append(point and point | {"seconds": max(row[0] for row in rows)})
    return points


def _read_worker(path: Path, step: int, start: int, end: float, width: int) -> list[list[float]]:
    with path.open("rb") as file:
        ring = _read(file.fileno(), _RING_BYTES, STEPS.index(step) * _RING_BYTES)
    groups: list[list[Sequence[float]]] = [[] for _ in range(int(-((start - end) // width)))]
    for slot in _SLOT.iter_unpack(ring):
        if start <= (time := slot[0] * step) < end:
            groups[(time - start) // width].append(slot[1:])
    return list(map(_sums, groups))


def _sums(rows: Sequence[Sequence[float]]) -> list[float]:
    return list(map(sum, zip(*rows, strict=True)))


def _read(descriptor: int, size: int, offset: int) -> bytes:
    return os.pread(descriptor, size, offset).ljust(size, b"\0")


def latency_at(point: dict[str, float], quantile: float) -> float | None:
    """Estimated within its bucket, as Prometheus does. None if there was no response."""
    rank = quantile * sum(point[bucket] for bucket in BUCKETS)
    if rank <= 0:
        return None
    for bucket, low, high in zip(BUCKETS, (0, *LATENCIES), LATENCIES, strict=False):
        if rank <= point[bucket]:
            return low + (high - low) * rank / point[bucket]
        rank -= point[bucket]
    return LATENCIES[-1]
