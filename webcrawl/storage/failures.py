"""The latest URLs that failed for each cause. The tally has the counts."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec

from webcrawl.storage.disk import write_json

#: For each cause, when each URL failed. The latest comes last, among causes and among URLs.
Failures = dict[str, dict[str, float]]

_CAUSES_KEPT, _URLS_KEPT = 100, 20


def failures_path(folder: Path, writer: str) -> Path:
    return folder / "activity" / f"{writer}.failures.json"


class FailureLog:
    def __init__(self, path: Path) -> None:
        self._path, self._failures, self._changed = path, _load(path), False

    def add(self, cause: str, url: str, now: float) -> None:
        failures = self._failures
        urls = failures[cause] = failures.pop(cause, {})
        urls.pop(url, None)
        urls[url], self._changed = now, True
        if len(urls) > _URLS_KEPT:
            del urls[next(iter(urls))]
        if len(failures) > _CAUSES_KEPT:
            del failures[next(iter(failures))]

    def save(self) -> None:
        if self._changed:
            write_json(self._path, self._failures)
            self._changed = False


def latest_failures(paths: Iterable[Path]) -> dict[str, list[tuple[str, float]]]:
    """Of several workers together, the latest first."""
    merged: Failures = {}
    for path in paths:
        for cause, urls in _load(path).items():
            merged.setdefault(cause, {}).update(urls)
    return {
        cause: sorted(urls.items(), key=lambda pair: -pair[1])[:_URLS_KEPT]
        for cause, urls in merged.items()
    }


def _load(path: Path) -> Failures:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Failures)
    except (FileNotFoundError, msgspec.DecodeError):  # it is not synced, so a power cut can tear it
        return {}
