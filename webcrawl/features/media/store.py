"""Files named by the hash of their content, so that each is kept once."""

from __future__ import annotations

import errno
import filecmp
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path


class FileStore:
    """Methods give a path relative to `root`, and may run in threads. No file is seen half made.

    Files are made in `scratch`, and then moved. `sync_later` is told of each.
    """

    def __init__(self, root: Path, scratch: Path, sync_later: Callable[[Path], None]) -> None:
        self.root, self._scratch, self._sync_later = root, scratch, sync_later

    def keep(self, content: Path | bytes, digest: str, extension: str) -> str:
        """Store bytes, or move a file in. A file that is there already is not moved."""
        return self._place(content, f"files/{digest[:2]}/{digest}.{extension}")

    def keep_thumbnail(self, jpeg: bytes, digest: str) -> str:
        return self._place(jpeg, f"thumbnails/{digest[:2]}/{digest}.jpg")

    def _place(self, content: Path | bytes, name: str) -> str:
        target = self.root / name
        try:
            # A power cut can leave it short or full of zeros, if its item was never committed.
            if isinstance(content, bytes):
                is_there = target.read_bytes() == content
            else:
                is_there = filecmp.cmp(target, content, shallow=False)
        except FileNotFoundError:
            is_there = False
        if not is_there:
            if not target.parent.is_dir():
                target.parent.mkdir(parents=True, exist_ok=True)
                self._sync_later(target.parent)
                self._sync_later(target.parent.parent)
            if isinstance(content, bytes):
                data, content = content, self._scratch / f"thread-{threading.get_ident()}.tmp"
                content.write_bytes(data)
            self._move(content, target)
        self._sync_later(target)
        return name

    @staticmethod
    def _move(source: Path, target: Path) -> None:
        try:
            source.replace(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}.tmp")
            try:
                shutil.move(source, copy)
                copy.replace(target)
            finally:
                copy.unlink(missing_ok=True)
