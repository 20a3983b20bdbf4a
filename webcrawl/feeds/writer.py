"""One feed file, brought up to date with the item log.

The file changes in two ways only: lines are appended, or a complete draft is renamed over it.
Both are announced in the state first, and `_recover` settles one that was interrupted.
"""

from __future__ import annotations

import errno
import fcntl
import io
import lzma
import os
import shutil
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.utils.misc import load_object
from xxhash import xxh3_64_hexdigest

from webcrawl.errors import UserError
from webcrawl.feeds.formats import Format, JsonLines, Layout
from webcrawl.feeds.options import DECOMPRESSORS, FeedOptions
from webcrawl.feeds.state import Contents, Stamp, State
from webcrawl.storage.disk import sync_data, sync_folder
from webcrawl.storage.itemlog import item_lengths, iter_blocks, iter_lines

_UNREADABLE = (ValueError, EOFError, RecursionError, zlib.error, lzma.LZMAError)
_TEAR_SEARCH = 4096
#: No file starts with this, so `_merge` looks for each item.
_UNKNOWN = Stamp(0, "")


class Feed:
    """One output file. Across any crash, each committed item is added to it exactly once."""

    def __init__(
        self,
        path: Path,
        kind: type[Format[Any]],
        layout: Layout,
        options: FeedOptions,
        folder: Path,
        state: State,
    ) -> None:
        self.path = path
        self._kind = kind
        self._layout = layout
        self._options = {"gzip_filename": path.name, **options}
        self._folder = folder
        self._state = state
        self._progress = state.progress(path)
        self._plugins = [load_object(plugin) for plugin in options.get("postprocessing", ())]
        self._overwrites = options["mode"] == "overwrite"
        self._draft = path.with_name(
            f".{xxh3_64_hexdigest(bytes(folder.resolve()) + bytes(path))}.webcrawl-draft"
        )
        #: Whether lines can be added as the crawl goes.
        self.is_live = (
            kind is JsonLines and not self._plugins and "\n".encode(layout.encoding) == b"\n"
        )

    def check(self) -> None:
        """Fail now, rather than after the crawl, if the feed cannot be written."""
        with self._lock(wait=True):
            self._recover()
        if self.path.exists():
            self.path.open("ab").close()
        if self._overwrites or not self.is_live or not self.path.exists():
            self._draft.touch()
            self._draft.unlink()
        contents, stamp = self._progress.contents, Stamp.of(self.path)
        if not stamp.size or self._overwrites:
            return
        if self._options["mode"] == "create" and not contents:
            raise UserError(
                f"{self.path} already exists, and the feed mode is 'create'. "
                "Remove it, or use -O to replace it."
            )
        is_known = contents and contents.stamp == stamp
        can_append = self.is_live and (not contents or contents.stamp.starts(self.path))
        if not is_known and not can_append:
            deque(self._records(self._kind(self._layout)), maxlen=0)

    def update(self, lengths: Mapping[str, int], is_last: bool) -> None:
        with self._lock(wait=is_last) as is_locked:
            if is_locked:
                self._recover()
                self._update(item_lengths(lengths), is_last)

    def _update(self, lengths: dict[str, int], is_last: bool) -> None:
        contents, stamp = self._progress.contents, Stamp.of(self.path)
        done = contents.lengths if contents else {}
        lengths = {name: max(done.get(name, 0), lengths.get(name, 0)) for name in done | lengths}
        if not any(lengths.values()):
            if is_last and self._options["store_empty"] and not self.path.exists():
                self._rewrite(lengths, kept=None)
            return

        if contents is None or not stamp.size:
            contents = Contents({}, stamp, self._layout, replaced=not stamp.size)
        if contents.lost:
            contents = self._with_orphans(contents)
        is_intact = contents.stamp.starts(self.path)
        is_current = is_intact and contents.replaced and contents.layout == self._layout
        if self._overwrites and not is_current:
            self._rewrite(lengths, kept=None)
        elif is_intact and contents.lengths == lengths:
            return
        elif is_intact and self.is_live:
            self._append(lengths, contents)
        else:
            self._rewrite(lengths, kept=contents if stamp.size else None)

    def _append(self, lengths: dict[str, int], contents: Contents) -> None:
        with self.path.open("a+b") as file:
            if size := file.tell():
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    file.write(b"\n")
                    file.flush()
            contents = replace(contents, stamp=Stamp.of(self.path), layout=self._layout)
            self._progress.contents, self._progress.appending = contents, lengths
            self._state.save()
            file.writelines(self._blocks(lengths, contents))
            file.flush()
            sync_data(file.fileno())
        self._progress.contents = self._advanced(contents, lengths, Stamp.of(self.path))
        self._progress.appending = None

    def _blocks(self, lengths: dict[str, int], contents: Contents) -> Iterator[bytes]:
        blocks = iter_blocks(self._folder, lengths, contents.lengths)
        if contents.orphans:
            blocks = self._new_lines(lengths, contents, Counter(contents.orphans))
        return map(JsonLines(contents.layout).render_block, blocks)

    def _with_orphans(self, contents: Contents) -> Contents:
        """Find the records whose lines the log has lost, which a recrawl must not repeat."""
        form, lines = self._kind(contents.layout), iter_lines(self._folder, contents.lengths)
        logged = Counter(form.fingerprint(form.render(line)) for line in lines)
        unlogged = (r for r in self._records(form) if not _take(logged, form.fingerprint(r)))
        # Only the last ones can be this crawl's. Any before them are other crawls'.
        last = deque(map(form.identity, unlogged), contents.lost + sum(contents.orphans.values()))
        return replace(contents, lost=0, orphans=Counter(last))

    def _new_lines(
        self, lengths: dict[str, int], contents: Contents, orphans: Counter[str]
    ) -> Iterator[bytes]:
        """Those that the file lacks. Each line that is left out uses up one of `orphans`."""
        form = self._kind(contents.layout)
        for line in iter_lines(self._folder, lengths, contents.lengths):
            if not (orphans and _take(orphans, form.identity(form.render(line)))):
                yield line

    def _advanced(self, contents: Contents, lengths: dict[str, int], stamp: Stamp) -> Contents:
        """`contents`, once the log up to `lengths` has been added."""
        if orphans := Counter(contents.orphans):
            deque(self._new_lines(lengths, contents, orphans), maxlen=0)
        return replace(contents, lengths=lengths, stamp=stamp, orphans=dict(+orphans))

    def _rewrite(self, lengths: dict[str, int], kept: Contents | None) -> None:
        """Replace the file. With `kept`, its records come first and only the others are added."""
        form = self._kind(self._layout)
        try:
            with self._open_draft(form) as text:
                form.write(text, self._merge(form, lengths, kept), self.path.parent)
            self._sync_draft()
        except BaseException:
            self._draft.unlink(missing_ok=True)
            raise
        stamp = Stamp.of(self._draft)
        contents = self._advanced(kept or Contents({}, stamp, self._layout, True), lengths, stamp)
        contents = replace(contents, layout=self._layout)
        self._progress.renaming = (Stamp.of(self.path), contents)
        self._state.save()
        self._rename_draft()
        self._progress.contents, self._progress.renaming = contents, None
        self._state.save()

    def _merge(
        self, form: Format[Any], lengths: dict[str, int], kept: Contents | None
    ) -> Iterator[Any]:
        if kept is None:
            yield from map(form.render, iter_lines(self._folder, lengths))
            return
        if kept.stamp.starts(self.path):
            yield from self._records(form)
        else:
            # Someone edited or replaced the file, so look for each item that it used to hold.
            found: Counter[int] = Counter()
            for record in self._records(form):
                found[form.fingerprint(record)] += 1
                yield record
            earlier = self._kind(kept.layout)
            for line in iter_lines(self._folder, kept.lengths):
                if not _take(found, earlier.fingerprint(earlier.render(line))):
                    yield form.render(line)
        yield from map(form.render, self._new_lines(lengths, kept, Counter(kept.orphans)))

    def _records(self, form: Format[Any]) -> Iterator[Any]:
        encoding = "utf-8-sig" if form.encoding == "utf-8" else form.encoding
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                for plugin in reversed(self._plugins):
                    stream = stack.enter_context(DECOMPRESSORS[plugin](stream))
                yield from form.read(io.TextIOWrapper(stream, encoding, newline=""))
        except _UNREADABLE as error:
            raise UserError(
                f"Cannot add items to {self.path}: {error}. Move it away, or use -O to replace it."
            ) from error

    @contextmanager
    def _open_draft(self, form: Format[Any]) -> Iterator[io.TextIOWrapper]:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(self._create_draft())
            # A manager for each plugin, since a manager closes only the first of its own.
            for plugin in reversed(self._plugins):
                stream = stack.enter_context(PostProcessingManager([plugin], stream, self._options))
            text = io.TextIOWrapper(stream, form.encoding, form.errors, newline="")
            yield stack.enter_context(text)

    def _create_draft(self) -> IO[bytes]:
        self._draft.touch()
        if self.path.exists():
            shutil.copymode(self.path, self._draft)
        return self._draft.open("wb")

    def _sync_draft(self) -> None:
        with self._draft.open("ab") as file:
            sync_data(file.fileno())

    def _rename_draft(self) -> None:
        self._draft.replace(self.path)
        sync_folder(self.path.parent)

    def _recover(self) -> None:
        progress = self._progress
        if progress.renaming:
            before, contents = progress.renaming
            if not self._draft.exists() and Stamp.of(self.path) != before:
                progress.contents = contents
            progress.renaming = None
            self._state.save()
        if progress.appending and progress.contents:
            progress.contents = self._recover_append(progress.appending, progress.contents)
            progress.appending = None
            self._state.save()
        self._draft.unlink(missing_ok=True)

    def _recover_append(self, lengths: dict[str, int], contents: Contents) -> Contents:
        """Accept an append that was completed, and take back one that was not."""
        if not self.path.exists() or not contents.stamp.starts(self.path):
            return replace(contents, lengths=lengths, stamp=_UNKNOWN)
        with self.path.open("r+b") as file:
            file.seek(contents.stamp.size)
            blocks = self._blocks(lengths, contents)
            for expected in (line for block in blocks for line in io.BytesIO(block)):
                if (found := file.readline()) != expected:
                    break
            else:
                return self._advanced(contents, lengths, Stamp.of(self.path, file.tell()))

            others = _without_torn_start(found, expected) + file.read(1)
            if not others:
                file.truncate(contents.stamp.size)
                sync_data(file.fileno())
                return contents
            with self._create_draft() as draft, self.path.open("rb") as start:
                shutil.copyfileobj(start, draft)
                draft.truncate(draft.seek(contents.stamp.size))
                draft.write(others)
                shutil.copyfileobj(file, draft)
        self._sync_draft()
        self._rename_draft()
        return contents

    @contextmanager
    def _lock(self, wait: bool) -> Iterator[bool]:
        """Keeps out other crawls with the same feed. On the folder, as the file gets replaced."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path.parent, os.O_RDONLY)
        try:
            is_locked = True
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except OSError as error:  # some network file systems cannot lock a folder
                is_locked = error.errno != errno.EWOULDBLOCK
            yield is_locked
        finally:
            os.close(descriptor)


def _take(counts: Counter[Any], key: object) -> bool:
    """Count `key` once less. False if none was left."""
    if is_left := counts[key] > 0:
        counts[key] -= 1
    return is_left


def _without_torn_start(found: bytes, expected: bytes) -> bytes:
    """What someone else added after a part of the `expected` line."""
    common = len(os.path.commonprefix([found, expected]))  # noqa: RUF071
    if common == len(found) or (common and found[common:] == b"\n"):
        return b""
    # Their line may begin with the very bytes that ours would have gone on with.
    for start in (0, *range(common, max(common - _TEAR_SEARCH, 0), -1)):
        if found.startswith(b"{", start):
            with suppress(ValueError, RecursionError):
                msgspec.json.decode(found[start:])
                return found[start:]
    return found[common:]
