"""Seconds since the epoch, on a clock that never jumps while the process runs."""

from __future__ import annotations

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    return time.monotonic() + _OFFSET


def from_monotonic(reading: float) -> float:
    return reading + _OFFSET
