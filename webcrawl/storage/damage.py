"""The error for a damaged crawl folder, and the place for what is taken out of its files."""

from __future__ import annotations

import shlex
import time
from pathlib import Path

from webcrawl.errors import UserError
from webcrawl.storage.disk import read_pieces, replacing, sync_folder

ASIDE = "aside"


class DamageError(UserError):
    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(f"{cause}. Run `webcrawl repair {shlex.quote(str(folder))}`")
        self.cause = cause


def check_length(folder: Path, path: Path, length: int) -> None:
    """Raises DamageError unless the file has all of its committed bytes."""
    if not path.is_file() or path.stat().st_size < length:
        raise DamageError(folder, f"{path} is missing or cut short: it had {length} bytes")


def new_aside(folder: Path) -> Path:
    """A folder that does not exist yet, named for the present time."""
    seconds = int(time.time())
    while True:
        path = folder / ASIDE / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(seconds))
        if not path.exists():
            return path
        seconds += 1


def keep_bytes(path: Path, start: int, end: int, aside: Path) -> None:
    """Copy part of an output file, unless that has been done: it may have been replaced since."""
    copy = aside / f"{path.name}.{start}-{end}"
    if start >= end or copy.exists():
        return
    aside.mkdir(parents=True, exist_ok=True)
    with path.open("rb") as source, replacing(copy) as target:
        source.seek(start)
        target.writelines(read_pieces(source, end - start))
    for folder in aside, aside.parent, aside.parent.parent:
        sync_folder(folder)
