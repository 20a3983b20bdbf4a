"""Reads files, and writes them so that a crash or a power cut cannot leave one half done."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from gzip import GzipFile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeVar

import msgspec

from webcrawl.errors import UserError

_T = TypeVar("_T")

sync_data = getattr(os, "fdatasync", os.fsync)


def sync_folder(folder: Path) -> None:
    """Make the folder's entries survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = True, tag: str = "new") -> Iterator[BinaryIO]:
    """A draft that takes the place of `path` in one step, if the block ends well.

    Writers that no lock keeps apart need a `tag` each, which names the draft.
    """
    draft = path.with_name(f".{path.name}.{tag}")
    try:
        with draft.open("wb", buffering=1 << 16) as file:
            yield file
            if durable:
                file.flush()
                sync_data(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def read_pieces(file: BinaryIO | GzipFile, size: int) -> Iterator[bytes]:
    """The next `size` bytes, or as many as there are, in bounded memory."""
    while piece := file.read(min(size, 1 << 20)):
        size -= len(piece)
        yield piece


def copy_of_database(path: Path) -> TemporaryDirectory[str]:
    """A folder with a copy of a SQLite file. In WAL mode, even a reader writes beside it."""
    copy = TemporaryDirectory(prefix="webcrawl-")
    for name in path.name, f"{path.name}-wal":
        with suppress(FileNotFoundError):
            shutil.copyfile(path.with_name(name), Path(copy.name, name))
    return copy


def read_json(path: Path, kind: type[_T], advice: str = "") -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged: {error}{advice}") from None


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
