"""Reads a crawl's WARC files."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, WarcPosition, parse_headers
from webcrawl.storage import warc_records
from webcrawl.storage.damage import DamageError
from webcrawl.storage.disk import read_pieces
from webcrawl.storage.warc_http import request_key, restored_head, stored_request_key

_PROTOCOL_NAMES = {"h2": "HTTP/2", "h3": "HTTP/3"}
_LONGEST_REVISIT_CHAIN = 1000
_HEAD_READ = 16_384
_CONVERSION_HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: {warc_records.RENDERED_TYPE}\r\n\r\n".encode()


def copy_payload(folder: Path, position: WarcPosition, target: Path) -> None:
    """Write the payload at a flushed position to a file, in bounded memory."""
    _, position = _follow_revisits(folder, WarcPosition(*position), 0)
    with (folder / position.file).open("rb") as file, target.open("wb") as copy:
        file.seek(position.offset)
        with gzip.GzipFile(fileobj=file) as record:
            left = int(parse_headers(_read_head(record))[b"content-length"][0])
            copy.writelines(read_pieces(record, left - len(_read_head(record))))


def record_id_at(folder: Path, position: WarcPosition) -> str:
    with (folder / position.file).open("rb") as file:
        return _read_record(file, position.offset, 0)[0]["warc-record-id"]


def read_exchange(folder: Path, position: WarcPosition, max_body: int | None = None) -> Exchange:
    """The exchange archived at a flushed position, with a body of at most `max_body` bytes.

    A revisit gets the payload of its original. A "not modified" one also gets the original's
    status and headers, since those are what describe that payload.
    """
    return _follow_revisits(folder, WarcPosition(*position), max_body)[0]


def _follow_revisits(
    folder: Path, position: WarcPosition, max_body: int | None
) -> tuple[Exchange, WarcPosition]:
    """The exchange, and the position of the record that holds its payload."""
    exchange, fields = _read_records(folder, position, max_body)
    for _ in range(_LONGEST_REVISIT_CHAIN):
        if fields["warc-type"] != "revisit":
            return exchange, position
        not_modified = fields["warc-profile"] == warc_records.NOT_MODIFIED
        file, offset, length = fields[warc_records.ORIGINAL_FIELD.lower()].rsplit(" ", 2)
        position = WarcPosition(file, int(offset), int(length))
        original, fields = _read_records(folder, position, max_body)
        exchange = replace(exchange, body=original.body, truncated=original.truncated)
        if not_modified and exchange.status == 304:
            exchange = replace(
                exchange, status=original.status, head=original.head, headers=original.headers
            )
    raise UserError(f"The revisit records at {folder / position[0]} lead to no payload.")


def _read_records(
    folder: Path, position: WarcPosition, max_body: int | None
) -> tuple[Exchange, dict[str, str]]:
    path = folder / position.file
    if PurePosixPath(position.file).parent.name != "warc" or position.file.count("/") != 1:
        raise UserError(f"{position.file!r} is not a WARC file of this crawl.")
    try:
        with path.open("rb") as file:
            fields, head, body, is_cut = _read_record(file, position.offset, max_body)
            if fields["warc-type"] == "metadata":
                raise ValueError("the record was damaged, and has been set aside")
            if fields["warc-type"] == "conversion":
                head, request_head = _CONVERSION_HEAD, b""
            else:
                _, request_head, _, _ = _read_record(file, position.offset + position.length, 0)
        head = restored_head(head)
        exchange = Exchange(
            url=fields["warc-target-uri"],
            status=int(head.split(None, 2)[1]),
            request_head=restored_head(request_head),
            head=head,
            headers=parse_headers(head),
            body=body,
            fetched_at=datetime.fromisoformat(fields["warc-date"]).timestamp(),
            protocol=_PROTOCOL_NAMES.get(fields.get("warc-protocol", ""), head[:8].decode()),
            address=fields.get("warc-ip-address"),
            truncated="length" if is_cut else fields.get("warc-truncated"),
        )
    except (OSError, EOFError, zlib.error, LookupError, ValueError) as error:
        raise UserError(f"Cannot read {path} at offset {position.offset}: {error}") from error
    return exchange, fields


def _read_record(
    file: BinaryIO, offset: int, max_body: int | None
) -> tuple[dict[str, str], bytes, bytes, bool]:
    """A record's fields, HTTP head and payload, and whether the payload was cut."""
    file.seek(offset)
    with gzip.GzipFile(fileobj=file) as record:
        header = parse_headers(_read_head(record))
        fields = {name.decode(): values[0].decode() for name, values in header.items()}
        head = b"" if fields["warc-type"] == "conversion" else _read_head(record)
        size = int(fields["content-length"]) - len(head)
        body = record.read(size if max_body is None else min(size, max_body))
    return fields, head, body, len(body) < size


def _read_head(record: gzip.GzipFile) -> bytes:
    lines = [record.readline()]
    while (line := record.readline()) != b"\r\n":
        if not line:
            raise EOFError("the record is cut short")
        lines.append(line)
    return b"".join(lines) + line


class ArchivedResponse(NamedTuple):
    url: str
    #: The `request_key` of the request that it answers.
    key: bytes
    #: As received: 304 for a "not modified" revisit.
    status: int
    #: Seconds since the epoch.
    date: float
    #: Its WARC-Type.
    kind: str
    #: Of its payload.
    digest: bytes
    #: For a revisit record, the URL whose record holds the payload.
    original_url: str | None
    truncated: str | None
    #: The start of its HTTP head: all of any but a huge one.
    head: bytes
    position: WarcPosition


def iter_responses(
    folder: Path, lengths: Mapping[str, int] | None = None
) -> Iterator[ArchivedResponse]:
    """Every response, revisit and conversion record, file by file, up to the committed `lengths`.

    Files that were moved away are passed over. Without `lengths`, a file is read as far as it
    is whole.
    """
    for path in sorted((folder / "warc").glob("*.warc.gz")):
        name = f"warc/{path.name}"
        length = path.stat().st_size if lengths is None else lengths.get(name, 0)
        if not length:
            continue
        with path.open("rb", buffering=0) as file:
            try:
                yield from _scan(name, Prefix(file, length), length if lengths else None)
            except OSError as error:
                if lengths is not None:
                    raise DamageError(folder, f"Cannot read {path}: {error}") from error


def _scan(name: str, stream: Any, end: int | None) -> Iterator[ArchivedResponse]:
    """`end` is where the last record ends, if that is known to be whole."""
    from fastwarc.warc import ArchiveIterator

    waiting: tuple[str, bytes, int, float, str, bytes, str | None, str | None, bytes] | None = None
    start, is_conversion = 0, False
    for record in ArchiveIterator(stream, parse_http=False):
        # A record's length is known once the next one, its request, begins.
        if waiting:
            yield ArchivedResponse(*waiting, WarcPosition(name, start, record.stream_pos - start))
            waiting = None
        fields = record.headers
        if fields.get("WARC-Type") not in ("response", "revisit", "conversion"):
            continue
        if "Content-Length" not in fields:  # the last field: the file ends inside this header
            return
        url = fields["WARC-Target-URI"]
        digest = (fields.get(warc_records.BODY_DIGEST_FIELD) or "").removeprefix("sha256:")
        method = fields.get(warc_records.METHOD_FIELD) or "GET"
        key = stored_request_key(method, url.encode(), bytes.fromhex(digest))
        head = record.reader.read(_HEAD_READ).partition(b"\r\n\r\n")[0]
        status = head[9:12]
        if is_conversion := fields["WARC-Type"] == "conversion":
            key, status = request_key(*warc_records.rendering_request(url)), b"200"
        date = datetime.fromisoformat(fields["WARC-Date"]).timestamp()
        payload = bytes.fromhex((fields.get("WARC-Payload-Digest") or "").removeprefix("sha256:"))
        code = int(status) if status.isdigit() else 0
        original, cut = fields.get("WARC-Refers-To-Target-URI"), fields.get("WARC-Truncated")
        waiting = url, key, code, date, fields["WARC-Type"], payload, original, cut, head
        start = record.stream_pos
    if waiting and is_conversion and end:  # no request follows one
        yield ArchivedResponse(*waiting, WarcPosition(name, start, end - start))


class Prefix(io.RawIOBase):
    """The first `length` bytes of a file."""

    def __init__(self, file: io.FileIO, length: int) -> None:
        self._file = file
        self._length = length

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        room = max(self._length - self._file.tell(), 0)
        return self._file.readinto(memoryview(buffer)[:room]) or 0
