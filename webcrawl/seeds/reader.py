"""Seed URLs from an argument, a file or standard input."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

from webcrawl.errors import UserError
from webcrawl.seeds.lines import SeedLines
from webcrawl.seeds.typed_urls import looks_like_file, shown, split_list, to_url, why_not

LONGEST_LINE = 1 << 20

_SAMPLE_LINES = 200
_SAMPLE_BYTES = 4096
_STRAY_NULS = 2


def read_seeds(spec: str, on_bad: Callable[[str], None]) -> Iterator[str]:
    """The normalised URLs of `spec`: URLs separated by commas, a file, or "-".

    Each part that gives no URL is described to `on_bad`. A file that cannot be read to its end
    raises UserError.
    """
    path = _as_path(spec)
    if spec != "-" and path is None:
        for part in split_list(spec):
            if url := to_url(part):
                yield url
            else:
                on_bad(f"seed {shown(part)}: {why_not(part)}")
        return
    name = "standard input" if path is None else _printable(spec)
    with _open(path, name) as data:
        lines = _lines(io.TextIOWrapper(data, "utf-8-sig", errors="replace"), name, on_bad)
        # A pipe's lines must not wait for later ones.
        sample = list(islice(lines, _SAMPLE_LINES)) if path and path.is_file() else []
        yield from SeedLines(name, on_bad, sample).urls(chain(sample, lines))


def check_seeds(spec: str) -> None:
    """Raise UserError if `spec` is plainly wrong. Reads nothing from a pipe."""
    path = _as_path(spec)
    if spec == "-" or (path and not path.is_file() and not path.is_dir()):
        return
    if path is None:
        for part in filter(looks_like_file, split_list(spec)):
            if _as_path(part):
                raise UserError(f"Seeds are either URLs or one file, but {shown(part)} is a file.")
            raise UserError(f"The seed file {shown(part)} does not exist.")
    else:
        # Only the checksum at its end shows that a gzipped file's lines are not garbled.
        with _open(path, _printable(spec)) as data:
            while isinstance(data, gzip.GzipFile) and data.read(LONGEST_LINE):
                pass
    problems: list[str] = []

    def note(problem: str) -> None:
        problems.append(problem)
        if len(problems) > _SAMPLE_LINES:
            raise _UndecidedError

    with suppress(_UndecidedError):
        if next(read_seeds(spec, note), None) is None:
            first = f" The first problem: {problems[0]}." if problems else ""
            raise UserError(f"There is no URL in {shown(spec)}.{first}")


class _UndecidedError(Exception):
    """A long file starts badly. It may still hold seeds, and reading it all would take long."""


def _as_path(spec: str) -> Path | None:
    try:
        path = Path(spec).expanduser()
        # `wget -r example.org` leaves a folder of that name, which is no reason to refuse the seed.
        is_meant = path.exists() and not (path.is_dir() and to_url(spec))
    except (OSError, ValueError, RuntimeError):
        return None
    return path if is_meant and spec not in ("", "-") else None


@contextmanager
def _open(path: Path | None, name: str) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        # A thread that waits on sys.stdin itself would hold its lock when Python exits.
        with path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False) as raw:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(1).startswith(b"\x1f") else raw
            if data.peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES].count(b"\0") > _STRAY_NULS:
                raise UserError(f"{name} is not UTF-8 text. Save it as a list or as CSV, in UTF-8.")
            yield data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{name} is cut short or damaged: {_printable(str(error))}.") from error
    except OSError as error:
        raise UserError(f"Cannot read seeds from {name}: {error.strerror}.") from error


def _lines(file: IO[str], name: str, on_bad: Callable[[str], None]) -> Iterator[str]:
    number, read = 0, file.readline
    while line := read(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE and not line.endswith("\n"):
            on_bad(f"{name}, line {number}: longer than {LONGEST_LINE} characters")
            while line and not line.endswith("\n"):
                line = read(LONGEST_LINE)
            line = ""
        yield line


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)
