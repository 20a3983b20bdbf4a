"""The charts of the overview, as SVG paths."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from webcrawl.dashboard import text
from webcrawl.storage import series

#: The spans of time that can be chosen, in seconds. Each fits in one ring buffer of `series`.
SPANS = {"10 min": 600, "2 hours": 7000, "Day": 86_000, "Week": 604_800, "All": math.inf}
_MOST_POINTS = 150
_Point = dict[str, float]
_Values = list[float | None]


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    #: Seconds to a point.
    width: int
    #: None where the crawl was not running.
    points: list[_Point | None]

    @classmethod
    def read(cls, paths: Sequence[Path], start: float, end: float, *, live: bool) -> Window:
        step = series.step_for(end - start)
        if live:  # a last point that covers only an instant would jump about
            end -= end % min(step, 10)
        start = max(start, end - step * (series.SLOTS - 1))
        width = step * max(math.ceil((end - start) / step / _MOST_POINTS), 1)
        first = int(start // width * width)
        return cls(first, width, series.read(paths, step, first, end, width))

    def rate(self, field: str) -> float:
        """On average, over the time that the crawl ran."""
        points = list(filter(None, self.points))
        return sum(p[field] for p in points) / sum(p["seconds"] for p in points) if points else 0

    def time_at(self, point: float) -> str:
        pattern = "%H:%M:%S" if self.width < 60 else "%b %d, %H:%M"
        return text.moment(self.start + point * self.width, pattern)


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    #: Paths in a box of 1,000 by 100.
    stroke: str
    fill: str
    #: Its value at each point, in words.
    readings: list[str]


@dataclass(frozen=True, slots=True)
class Chart:
    name: str
    unit: str
    stacked: bool
    lines: list[Line]
    #: The labels of the top, the middle and the bottom.
    levels: list[str]


def charts(window: Window) -> list[Chart]:
    def values(of: Callable[[_Point], float | None]) -> _Values:
        return [of(point) if point else None for point in window.points]

    def rate(*fields: str) -> _Values:
        return values(lambda point: sum(point[field] for field in fields) / point["seconds"])

    rates = {"pages": rate("pages"), "files": rate("files"), "requests": rate(*series.OUTCOMES)}
    outcomes = {outcome: rate(outcome) for outcome in series.OUTCOMES}
    latencies = {
        "median": values(lambda point: series.latency_at(point, 0.5)),
        "95th percentile": values(lambda point: series.latency_at(point, 0.95)),
    }
    queued = values(lambda point: round(point["queued"] / point["seconds"]))
    return [
        _chart("Rate", "a second", rates, text.compact),
        _chart("Queue", "URLs waiting", {"queued": queued}, text.compact),
        _chart("Status codes", "a second", outcomes, text.compact, stacked=True),
        _chart("Latency", "to the first byte", latencies, text.duration),
    ]


def _chart(
    name: str,
    unit: str,
    columns: Mapping[str, _Values],
    label: Callable[[float], str],
    *,
    stacked: bool = False,
) -> Chart:
    heights = list(columns.values())
    for n in range(1, len(heights) if stacked else 0):
        pairs = zip(heights[n - 1], heights[n], strict=True)
        heights[n] = [None if own is None else own + (below or 0) for below, own in pairs]
    top = _round_up(max((value or 0 for column in heights for value in column), default=0))
    lines = [
        Line(title, *_paths(height, top), ["–" if v is None else label(v) for v in column])
        for (title, column), height in zip(columns.items(), heights, strict=True)
    ]
    return Chart(name, unit, stacked, lines, [label(top), label(top / 2), "0"])


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 1.6, 2, 3, 4, 6, 8, 10, 16) if n * power >= value)


def _paths(values: _Values, top: float) -> tuple[str, str]:
    """A line, and the area under it. Both break off where there is no value."""
    stroke, fill, scale = [], [], 1000 / max(len(values), 1)
    for is_gap, group in groupby(enumerate(values), lambda pair: pair[1] is None):
        if not is_gap:
            run = [((n + 0.5) * scale, 100 - 100 * (value or 0) / top) for n, value in group]
            left, right = run[0][0] - scale / 2, run[-1][0] + scale / 2
            run = [(left, run[0][1]), *run, (right, run[-1][1])]
            stroke.append("M" + " ".join(f"{x:.0f},{y:.1f}" for x, y in run))
            fill.append(f"{stroke[-1]}V100H{left:.0f}Z")
    return "".join(stroke), "".join(fill)
