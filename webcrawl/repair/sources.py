"""What the mended files say of each URL, in a scratch store so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from webcrawl.exchange import WarcPosition, parse_headers
from webcrawl.frontier import keys
from webcrawl.frontier.records import Archived, encode
from webcrawl.frontier.store import Store
from webcrawl.outcome import COUNTED
from webcrawl.politeness.health import status_failure
from webcrawl.storage.warc import ArchivedResponse
from webcrawl.storage.warc_http import request_key
from webcrawl.urls import normalize

_DOCUMENTS, _ANSWERS, _MARKS = b"d", b"a", b"m"
#: Put before a key, for `mark`: it has a line in the link log, or a redirect leads to it.
HAS_LINKS, IS_TARGET = b"links", b"target"


class Logged(msgspec.Struct):
    """The fields of a document's item that tell of its visit."""

    url: str
    kind: str
    status: int
    fetched_at: str
    depth: int
    change: str = "new"
    warc_file: str | None = None
    warc_offset: int = 0
    warc_length: int = 0

    @property
    def position(self) -> WarcPosition | None:
        file = self.warc_file
        return WarcPosition(file, self.warc_offset, self.warc_length) if file else None


class Answer(msgspec.Struct, array_like=True):
    """An archived response to a plain GET."""

    url: str
    status: int
    date: float
    archived: Archived
    #: Where it redirects to.
    location: str | None


_decode_logged = msgspec.msgpack.Decoder(Logged).decode
_decode_answer = msgspec.msgpack.Decoder(Answer).decode


def document_in(line: bytes) -> Logged | None:
    try:
        fields: dict[str, Any] = msgspec.json.decode(line, type=dict)
        logged = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Logged)
    except (ValueError, RecursionError):
        return None
    return logged if logged.kind in COUNTED and normalize(logged.url) else None


class Sources:
    """Keys are those of the seen set."""

    def __init__(self, path: Path) -> None:
        self._store = Store(path)

    def _put(self, key: bytes, value: bytes) -> None:
        self._store.put(key, value)
        if self._store.needs_commit:
            self._store.commit()

    def _scan(self, table: bytes, decode: Callable[[bytes], Any]) -> Iterator[tuple[bytes, Any]]:
        self._store.commit()
        return ((key[keys.AFTER_TABLE], decode(saved)) for key, saved in self._store.scan(table))

    def add_document(self, logged: Logged) -> None:
        earlier = self.document(key := keys.plain_key(logged.url))
        if not earlier or earlier.fetched_at <= logged.fetched_at:
            self._put(_DOCUMENTS + key, encode(logged))

    def document(self, key: bytes) -> Logged | None:
        """The latest."""
        return _decode_logged(saved) if (saved := self._store.get(_DOCUMENTS + key)) else None

    def documents(self) -> Iterator[tuple[bytes, Logged]]:
        return self._scan(_DOCUMENTS, _decode_logged)

    def add_answer(self, found: ArchivedResponse) -> None:
        """One that calls for another try is left out."""
        if found.key != request_key("GET", found.url, b"") or not normalize(found.url):
            return
        is_partial = found.status in (206, 304) or found.truncated in ("time", "disconnect")
        if is_partial or status_failure(found.status):
            return
        location = None
        if found.status in (301, 302, 303, 307, 308):
            written = parse_headers(found.head).get(b"location", [b""])[-1]
            location = normalize(written.decode(), found.url) if written.isascii() else None
        original = found.original_url if found.original_url != found.url else None
        archived = Archived(found.position, found.digest, original)
        earlier = self.answer(key := keys.plain_key(found.url))
        if not earlier or earlier.date <= found.date:
            answer = Answer(found.url, found.status, found.date, archived, location)
            self._put(_ANSWERS + key, encode(answer))

    def answer(self, key: bytes) -> Answer | None:
        """The latest."""
        return _decode_answer(saved) if (saved := self._store.get(_ANSWERS + key)) else None

    def answers(self) -> Iterator[tuple[bytes, Answer]]:
        return self._scan(_ANSWERS, _decode_answer)

    def mark(self, name: bytes) -> None:
        self._put(_MARKS + name, b"1")

    def is_marked(self, name: bytes) -> bool:
        return self._store.get(_MARKS + name) is not None

    def close(self) -> None:
        self._store.close()
