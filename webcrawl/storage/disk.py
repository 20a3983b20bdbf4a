"""Writes that a crash or a power cut cannot leave half done."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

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


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
