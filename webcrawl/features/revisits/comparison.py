"""Whether the answer to a revisit shows a change.

A first fetch keeps only hashes that cost next to nothing. What the page said, apart from its
noise, is worked out from the archive if its bytes ever differ.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from webcrawl.errors import ParserError
from webcrawl.exchange import Exchange, Original, WarcPosition
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.extraction.soft404 import is_soft_404
from webcrawl.features.revisits.records import Tracked
from webcrawl.frontier.records import Signature, UrlRecord
from webcrawl.frontier.versions import CHANGED, FAILED, GONE, NEW, UNCHANGED
from webcrawl.net.encodings import decode_body
from webcrawl.outcome import Outcome

MOVED = (301, 308)

_LONGEST_VALIDATOR = 256
_SAMPLE = 2**20


class Finding(NamedTuple):
    outcome: str
    signature: Signature | None = None
    #: Links that have appeared on a page which is otherwise unchanged.
    leads: tuple[str, ...] = ()


def signature_of(exchange: Exchange, body: bytes) -> Signature:
    """`body` is decompressed."""
    modified = exchange.header(b"last-modified") or b""
    # It could change again within the same second, and the server would never say so.
    if modified and modified == exchange.header(b"date"):
        modified = b""
    if exchange.body_file:
        body = _sample(exchange.body_file)
    etag = exchange.header(b"etag") or b""
    return Signature(
        etag[:_LONGEST_VALIDATOR], modified[:_LONGEST_VALIDATOR], xxh3_64_intdigest(body)
    )


def text_hash(document: Document, extractor: str) -> int:
    text = "" if extractor == "none" else document.text(extractor)
    whole = "".join([document.title, text, *document.links])
    return xxh3_64_intdigest(whole.encode(errors="replace")) if text else 0


def add_substance(signature: Signature, exchange: Exchange, body: bytes) -> list[str]:
    """Complete a page's signature, and give the links that `leads` stands for."""
    from webcrawl.extraction.substance import substance_of  # its patterns are slow to compile

    signature.substance, leads = substance_of(exchange.url, body, exchange.content_type)
    signature.leads = xxh3_64_intdigest("".join(sorted(leads)).encode())
    return leads


def _sample(path: Path) -> bytes:
    """Stands for a large file where there is no archive, and so no digest of it all."""
    with path.open("rb") as file:
        start, size = file.read(_SAMPLE), file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLE, 0))
        return b"%d" % size + start + file.read()


class ArchiveReader(Protocol):
    def has(self, position: WarcPosition) -> bool: ...
    def read(self, position: WarcPosition, max_body: int) -> Exchange | None: ...


class Comparer:
    def __init__(self, archive: ArchiveReader, extractor: str | None, max_size: int) -> None:
        """With no `extractor`, any change in a page's bytes counts, as a row may come from any."""
        self._archive, self._extractor, self._max_size = archive, extractor, max_size

    def original_for(self, record: UrlRecord, exchange: Exchange) -> Original | None:
        """The archived version, if the head of an unchanged response can be replayed with it."""
        if record.archived is None:
            return None
        if exchange.status == 304:
            fits = self._archive.has(record.archived)
        else:
            earlier, name = self._archive.read(record.archived, 0), b"content-encoding"
            fits = earlier is not None and earlier.header(name) == exchange.header(name)
        return Original(record.archived, record.checksum, record.fetched_at) if fits else None

    def compare(self, tracked: Tracked, exchange: Exchange, checksum: bytes = b"") -> Finding:
        """`checksum` is the digest of a body that is on disk."""
        record = tracked.record
        before = record.signature or Signature()
        if exchange.status in (404, 410, *MOVED):
            return Finding(UNCHANGED if tracked.gone else GONE, Signature())
        if exchange.status == 304 and not tracked.gone:
            return Finding(UNCHANGED, before)
        if exchange.status not in (200, 203) or exchange.truncated in ("time", "disconnect"):
            return Finding(FAILED)
        body = decode_body(exchange, self._max_size)[0]
        signature = signature_of(exchange, body)
        unchanged = replace(before, etag=signature.etag, last_modified=signature.last_modified)
        if exchange.body_file and checksum and record.checksum and not tracked.gone:
            same = checksum == record.checksum
        else:
            same = signature.body == before.body
        if same:
            return Finding(UNCHANGED, unchanged)
        if not exchange.body_file and sniff_kind(body, exchange.content_type):
            with suppress(ParserError):
                if finding := self._compare_text(tracked, exchange, body, signature):
                    return finding
        return Finding(NEW if tracked.gone else CHANGED, signature)

    def _compare_text(
        self, tracked: Tracked, exchange: Exchange, body: bytes, signature: Signature
    ) -> Finding | None:
        before = tracked.record.signature or Signature()
        document = Document(exchange.url, body, exchange.content_type)
        missing = is_soft_404(document.title, document.text(), repeats_another=False)
        if missing and not before.soft_404:
            return Finding(UNCHANGED if tracked.gone else GONE, Signature())
        if tracked.kind != Outcome.PAGE.cause or self._extractor is None:
            return None
        leads = add_substance(signature, exchange, body)
        signature.text, signature.soft_404 = text_hash(document, self._extractor), missing
        if tracked.gone:
            return None
        position = None if before.substance else tracked.record.archived
        if position and (earlier := self._archive.read(position, self._max_size)):
            add_substance(before, earlier, decode_body(earlier, self._max_size)[0])
        same_text = bool(signature.text) and signature.text == before.text
        if signature.substance == before.substance if before.substance else same_text:
            new_leads = tuple(leads) if signature.leads != before.leads else ()
            return Finding(UNCHANGED, signature, new_leads)
        return None
