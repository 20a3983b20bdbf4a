"""What each feed file holds, kept in the crawl folder's feeds.json."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from xxhash import xxh3_128_hexdigest

from webcrawl.errors import UserError
from webcrawl.feeds.formats import Layout
from webcrawl.storage.disk import replacing, sync_folder

_SAMPLE_SIZE = 4096


class Stamp(msgspec.Struct, frozen=True):
    """Recognises the first `size` bytes of a file by their two ends."""

    size: int
    digest: str

    @classmethod
    def of(cls, path: Path, limit: int | None = None) -> Stamp:
        """A missing file is the same as an empty one."""
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return cls(0, xxh3_128_hexdigest(b""))
        with file:
            size = os.fstat(file.fileno()).st_size
            size = size if limit is None else min(size, limit)
            sample = min(size, _SAMPLE_SIZE)
            start = file.read(sample)
            file.seek(size - sample)
            return cls(size, xxh3_128_hexdigest(start + file.read(sample)))

    def starts(self, path: Path) -> bool:
        return self == Stamp.of(path, self.size)


class Contents(msgspec.Struct, frozen=True):
    """A file that starts with `stamp` holds the item log up to `lengths`."""

    lengths: dict[str, int]
    stamp: Stamp
    layout: Layout
    #: Whether this crawl has replaced what the file had before.
    replaced: bool
    #: At most so many of its records have lost their lines in the log, to damage.
    lost: int = 0
    #: Those records, once they have been found, counted by their identity.
    orphans: dict[str, int] = {}


class Progress(msgspec.Struct):
    """A change is announced here before it is made, so the next run can tell how far it got."""

    contents: Contents | None = None
    #: The log up to these lengths is being appended, right after `contents.stamp`.
    appending: dict[str, int] | None = None
    #: The file with this stamp is being replaced by one with these contents.
    renaming: tuple[Stamp, Contents] | None = None


class _Saved(msgspec.Struct):
    #: Fills %(time)s, so that a resumed crawl goes on with the same file.
    started: datetime
    feeds: dict[str, Progress]


class State:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "feeds.json"
        try:
            self._saved = msgspec.json.decode(self._path.read_bytes(), type=_Saved)
        except FileNotFoundError:
            self._saved = _Saved(datetime.now(UTC), {})
        except (OSError, msgspec.DecodeError) as error:
            raise UserError(
                f"Cannot read {self._path}: {error}. Delete it and the feeds to write them anew."
            ) from error
        self.started = self._saved.started

    def progress(self, feed: Path) -> Progress:
        return self._saved.feeds.setdefault(feed.as_uri(), Progress())

    def feeds(self) -> dict[Path, Progress]:
        found = self._saved.feeds.items()
        return {Path(unquote(urlsplit(uri).path)): progress for uri, progress in found}

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as file:
            file.write(msgspec.json.encode(self._saved))
        sync_folder(self._path.parent)
