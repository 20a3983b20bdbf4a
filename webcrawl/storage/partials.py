"""Bodies on their way to disk. What a cut or a crash leaves of one is kept, to be continued.

`<key>.part` holds the bytes so far, and `<key>.head` the response head that says which version
of the file they belong to. Any other file here is scratch, which a new run deletes. Folders hold
the segments of streams.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from xxhash import xxh3_128_hexdigest


def key_of(url: str) -> str:
    return xxh3_128_hexdigest(url.encode(errors="surrogatepass"))


class Partials:
    """A path that is handed out is the caller's alone, until `release` or `discard`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._exists = folder.is_dir()
        self._serials = count()
        self._in_use: set[str] = set()
        names = {path.name for path in folder.iterdir()} if self._exists else set()
        keys = {name.removesuffix(".part") for name in names if name.endswith(".part")}
        #: The keys of the downloads that can be continued.
        self.resumable = {key for key in keys if f"{key}.head" in names}
        for path in map(folder.joinpath, names):
            if path.stem not in self.resumable and path.is_file():
                path.unlink()

    @property
    def folder(self) -> Path:
        """Made on first use."""
        if not self._exists:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._exists = True
        return self._folder

    def scratch(self) -> Path:
        return self.folder / f"{next(self._serials)}.tmp"

    def begin(self, url: str, head: bytes | None) -> Path:
        """Where to write `url`'s body. With a `head`, it can be continued after a cut."""
        key = key_of(url)
        if key in self._in_use:
            return self.scratch()
        path = self.folder / f"{key}.part"
        if key in self.resumable:
            self.discard(path)
        if head is None:
            return self.scratch()
        path.with_suffix(".head").write_bytes(head)
        self.resumable.add(key)
        self._in_use.add(key)
        return path

    def resume(self, url: str) -> tuple[Path, bytes] | None:
        """What there is of `url`'s body, and the head that it came with."""
        key = key_of(url)
        if key not in self.resumable or key in self._in_use:
            return None
        self._in_use.add(key)
        path = self._folder / f"{key}.part"
        return path, path.with_suffix(".head").read_bytes()

    def release(self, path: Path) -> None:
        """Leave an unfinished body for the next attempt, if that could continue it."""
        if path.stem in self.resumable and path.exists():
            self._in_use.discard(path.stem)
        else:
            self.discard(path)

    def discard(self, path: Path) -> None:
        """Delete a body, or what is left of one that was moved away."""
        if path.stem in self.resumable:
            self.resumable.remove(path.stem)
            self._in_use.discard(path.stem)
            path.with_suffix(".head").unlink(missing_ok=True)
        path.unlink(missing_ok=True)

    def close(self, *, keep: bool) -> None:
        """`keep` what a later run could continue."""
        if not self._exists:
            return
        if keep:
            Partials(self._folder)  # opening deletes the scratch
        else:
            shutil.rmtree(self._folder)
        with suppress(OSError):  # not empty
            if keep:
                self._folder.rmdir()
            self._folder.parent.rmdir()
