"""A sorted CDXJ index of the archive."""

from __future__ import annotations

import re
import sqlite3
import string
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes, urlsplit

import msgspec

from webcrawl.reading import Crawl, Cursor
from webcrawl.storage.damage import DamageError
from webcrawl.storage.warc import Prefix
from webcrawl.storage.warc_records import METHOD_FIELD
from webcrawl.terminal.progress import Progress

_HEAD_READ = 16_384
_CONTENT_TYPE = re.compile(rb"\ncontent-type:[ \t]*([!-:<-~]{1,200})", re.IGNORECASE)
_NOT_DIGIT = re.compile(r"\D")
_SAFE = string.punctuation.replace("#", "").replace("%", "")
_WWW = re.compile(r"^www\d*\.")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_MOST_ESCAPINGS = 16
_SESSION_IN_PATH = re.compile(
    r"(?<=/)\((?:(?:[a-z]\([0-9a-z]{24}\))+|[0-9a-z]{24})\)/(?=.{1,999}\.aspx)"
)
_SESSION_IN_QUERY = re.compile(
    r"(?:(?:jsessionid|phpsessid|sid)=[0-9a-z]{32}|aspsessionid[a-z]{8}=[a-z]{24}"
    r"|cfid=[^&]{1,100}+&cftoken=[^&]+)(?:&|$)"
)


class Archive(NamedTuple):
    path: Path
    #: How much of it is committed.
    length: int
    #: Its file name, with its folder's id in front if another folder has the same name.
    name: str


def archives(crawl: Crawl, until: Cursor) -> list[Archive]:
    files = [
        (source, source.path / name, length)
        for source in crawl.sources
        for name, length in sorted(source.lengths(until).items())
        if name.startswith("warc/") and length
    ]
    for source, path, length in files:
        if not path.is_file():  # a repair takes it to have been moved away
            raise DamageError(source.path, f"{path} is missing: if lost, put an empty file there")
        if path.stat().st_size < length:
            raise DamageError(source.path, f"{path} is cut short: it had {length} bytes")
    uses = Counter(path.name for _, path, _ in files)
    return [
        Archive(path, length, path.name if uses[path.name] == 1 else f"{source.id}-{path.name}")
        for source, path, length in files
    ]


def sorted_lines(files: list[Archive], progress: Progress) -> Iterator[bytes]:
    """In byte order. SQLite does the sorting, on disk."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE lines(line BLOB)")
        database.executemany("INSERT INTO lines VALUES (?)", zip(_lines(files, progress)))
        for (line,) in database.execute("SELECT line FROM lines ORDER BY line"):
            yield line


def _lines(files: list[Archive], progress: Progress) -> Iterator[bytes]:
    done, size = 0, sum(archive.length for archive in files)
    for archive in files:
        try:
            for number, (key, fields) in enumerate(_captures(archive)):
                if number % 1000 == 0:
                    progress("Indexing the archive", done + int(fields["offset"]), size)
                yield b"%b %b\n" % (key.encode(), msgspec.json.encode(fields))
        except (OSError, ValueError, LookupError) as error:
            cause = f"Cannot read {archive.path}: {error}"
            raise DamageError(archive.path.parents[1], cause) from error
        done += archive.length


def _captures(archive: Archive) -> Iterator[tuple[str, dict[str, str]]]:
    from fastwarc.warc import ArchiveIterator

    with archive.path.open("rb", buffering=0) as file:
        stream: Any = Prefix(file, archive.length)
        waiting: tuple[str, dict[str, str]] | None = None
        for record in ArchiveIterator(stream, parse_http=False):
            # A record's length is known once the next one, its request, begins.
            if waiting:
                waiting[1]["length"] = str(record.stream_pos - int(waiting[1]["offset"]))
                yield waiting
                waiting = None
            if record.headers.get("WARC-Type") in ("response", "revisit"):
                waiting = _capture(record, archive.name)
        if waiting:
            raise ValueError("its last record is incomplete")


def _capture(record: Any, file_name: str) -> tuple[str, dict[str, str]]:
    warc = record.headers
    head = record.reader.read(_HEAD_READ).partition(b"\r\n\r\n")[0]
    content_type = _CONTENT_TYPE.search(head)
    mime = content_type[1].decode().lower() if content_type else "unk"
    url, method = warc["WARC-Target-URI"], warc.get(METHOD_FIELD) or "GET"
    fields = {
        "url": url,
        "mime": "warc/revisit" if warc["WARC-Type"] == "revisit" else mime,
        "status": head[9:12].decode(),
        "digest": warc["WARC-Payload-Digest"],
        "offset": str(record.stream_pos),
        "filename": file_name,
    }
    if method != "GET":
        fields["method"] = method
    return f"{surt(url, method)} {_NOT_DIGIT.sub('', warc['WARC-Date'])[:14]}", fields


def surt(url: str, method: str = "GET") -> str:
    """The sort key under which replay tools look a URL up: `org,example)/path?a=1&b=2`."""
    parts = urlsplit(url)
    host = _WWW.sub("", (parts.hostname or "").strip("."))
    key = ",".join(reversed(host.split(".")))
    if parts.port and parts.port != _DEFAULT_PORTS.get(parts.scheme):
        key += f":{parts.port}"
    segments: list[str] = []
    for segment in _SESSION_IN_PATH.sub("", _respelled(parts.path)).split("/"):
        if segment == ".." and segments:
            segments.pop()
        elif segment not in ("", "."):
            segments.append(segment)
    query = _SESSION_IN_QUERY.sub("", _respelled(parts.query))
    if method != "GET":  # so that its answer is not replayed for a GET
        query = f"{query}&__wb_method={_respelled(method)}".removeprefix("&")
    query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    return f"{key})/{'/'.join(segments)}{'?' if query else ''}{query}"


def _respelled(text: str) -> str:
    """Lower case, with only the escapes that are needed."""
    data = text.encode()
    for _ in range(_MOST_ESCAPINGS):
        if data == (data := unquote_to_bytes(data)):
            break
    return quote_from_bytes(data, _SAFE).lower()
