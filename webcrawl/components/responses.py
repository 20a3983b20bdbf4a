"""Reads a Scrapy response's headers and its body, which may be on disk."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from scrapy.http import Response

from webcrawl.extraction.file_formats import SNIFFED_BYTES
from webcrawl.urls import normalize

_ASCII = bytes(range(0x20, 0x7F))


def location_of(response: Response) -> str | None:
    """Bytes outside ASCII are escaped as they are, whatever encoding the server meant."""
    location = response.headers.get("Location")
    return normalize(quote_from_bytes(location, _ASCII), response.url) if location else None


def header(response: Response, name: bytes) -> str:
    return (response.headers.get(name) or b"").decode("latin-1")


class SpooledResponse(Response):
    """The body is at `path`, and `body` is only its start.

    Scrapy's BodyFileResponse counts as its file's size, so one video would halt the engine.
    """

    __slots__ = ("path",)
    path: Path

    def replace(self, *args: Any, **kwargs: Any) -> Any:
        copy = super().replace(*args, **kwargs)
        if isinstance(copy, SpooledResponse):
            copy.path = self.path
        return copy


def body_of(response: Response) -> Path | bytes:
    return response.path if isinstance(response, SpooledResponse) else response.body


def start_of(body: Path | bytes) -> bytes:
    if isinstance(body, bytes):
        return body[:SNIFFED_BYTES]
    with body.open("rb") as file:
        return file.read(SNIFFED_BYTES)
