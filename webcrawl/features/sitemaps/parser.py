"""Sitemaps and feeds, recognised by their content: XML, indexes, plain text, RSS and Atom.

Real files are often not well formed, so tags are scanned and no tree is built. A document type
is skipped unread, which leaves no entity to expand.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from html import unescape
from typing import Literal, NamedTuple

from webcrawl.exchange import parse_date
from webcrawl.net.encodings import decode_content
from webcrawl.urls import normalize

#: The limits of the sitemaps.org protocol.
MAX_URLS = 50_000
MAX_BYTES = 50 * 2**20

Format = Literal["urlset", "sitemapindex", "rss", "atom", "text"]
#: An element inside an entry: its name, attributes and text. The entry's own text has no name.
_Field = tuple[bytes, bytes, list[bytes]]

_GZIP = b"\x1f\x8b"
_HEAD = 8192
_STEPS_PER_BATCH = 2000
_LONGEST_VALUE = 16_384
_EXTRAS_PER_URL = 1000
_FREQUENCIES = {"always", "hourly", "daily", "weekly", "monthly", "yearly", "never"}
_FORMATS: dict[bytes, Format] = {
    b"urlset": "urlset",
    b"sitemapindex": "sitemapindex",
    b"rss": "rss",
    b"rdf": "rss",
    b"feed": "atom",
}
_ENTRY_TAGS = {"urlset": b"url", "sitemapindex": b"sitemap", "rss": b"item", "atom": b"entry"}

_ROOT = re.compile(
    rb"(?:\s++|\xef\xbb\xbf|<\?[^>]*+>|<!--.*?-->|<!doctype[^>\[]*+(?:\[[^\]]*+\][^>]*+)?>)*+"
    rb"<([\w.-]++:)?(urlset|sitemapindex|rss|rdf|feed)[\s>/]",
    re.IGNORECASE | re.DOTALL,
)
_URL_LINES = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+https?://[^\s<>]++[ \t]*+(?:[\r\n]|\Z))++\s*+")
_LINE = re.compile(rb"[^\r\n]++")
_ENCODING = re.compile(rb"""<\?xml[^<>]*?encoding\s*=\s*["']([\w-]+)""")
# Each match is one piece of markup and the text that follows it.
_TOKEN = re.compile(
    rb"<(?:!\[CDATA\[(.*?)(?:\]\]>|\Z)|!--.*?(?:-->|\Z)|(/?)([^\s<>/]++)([^<>]*+)>|)([^<]*+)",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"""\s([\w:]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
# With the semicolon only: "&copy=1" in a careless file is part of a query.
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_DATE = re.compile(r"\d{4}(?:-\d\d(?:-\d\d(?:[T ][\d:.]{5,18} ?(?:Z|[+-][\d:]{2,5})?)?)?)?", re.A)
_ABSOLUTE = re.compile(r"https?://", re.IGNORECASE)


class Embed(NamedTuple):
    url: str
    kind: Literal["images", "video"]
    #: Its title, or else its caption.
    label: str | None


@dataclass(slots=True)
class Listed:
    """A page, or in an index another sitemap."""

    url: str
    #: In ISO 8601, as precise as the file gives it.
    lastmod: str | None = None
    changefreq: str | None = None
    priority: float | None = None
    #: The same page in other languages.
    alternates: list[str] = field(default_factory=list)
    embeds: list[Embed] = field(default_factory=list)


def sitemap_format(body: bytes, *, expected: bool = False) -> Format | None:
    """What kind of sitemap `body` is, if any. One that is `expected` may have stray lines."""
    head = _unpack(body[: 4 * _HEAD], _HEAD)[0] if body.startswith(_GZIP) else body[:_HEAD]
    head = _without_utf16(head)
    if root := _ROOT.match(head):
        name = root[2].lower()
        return _FORMATS[name] if name != b"rdf" or b"purl.org/rss" in head else None
    if _URL_LINES.fullmatch(head if len(head) < _HEAD // 2 else head[: head.rfind(b"\n") + 1]):
        return "text"
    if expected and b"<" not in head and re.search(rb"(?mi)^[ \t]*+https?://", head):
        return "text"
    return None


class Sitemap:
    """The entries of one file, whose `sitemap_format` is known."""

    def __init__(self, body: bytes, url: str, kind: Format) -> None:
        self.kind, self._url = kind, url
        body, cut = _unpack(body, MAX_BYTES)
        #: It is past a limit, so its end is not read. Final once `batches` is exhausted.
        self.truncated = cut
        self._body = _without_utf16(body)
        self._encoding = "utf-8"
        if declared := _ENCODING.search(self._body, 0, 1024):
            with suppress(LookupError, ValueError):
                # Python also has codecs that are no character sets.
                if b"<a>\\u".decode(declared[1].decode(), "replace") == "<a>\\u":
                    self._encoding = declared[1].decode()

    def batches(self, *, cut_short: bool = False) -> Iterator[list[Listed]]:
        """Each batch takes a few milliseconds, and may be empty."""
        room = MAX_URLS
        for batch in self._lines(cut_short) if self.kind == "text" else self._elements():
            yield batch[:room]
            room -= len(batch)
            if room < 0:
                self.truncated = True
                return

    def _lines(self, cut_short: bool) -> Iterator[list[Listed]]:
        body, batch = self._body, []
        # Half a URL would be another URL.
        end = body.rfind(b"\n") + 1 if cut_short or self.truncated else len(body)
        for step, line in enumerate(_LINE.finditer(body, 0, end), 1):
            text = line[0][: _LONGEST_VALUE + 1].decode("utf-8-sig", "replace").strip()
            if _ABSOLUTE.match(text) and (url := self._resolve(text)):
                batch.append(Listed(url))
            if not step % (_STEPS_PER_BATCH // 8):
                yield batch
                batch = []
        yield batch

    def _elements(self) -> Iterator[list[Listed]]:
        root = _ROOT.match(self._body)
        prefix = (root[1] or b"").lower() if root else b""
        entry_tag = _ENTRY_TAGS[self.kind]
        batch: list[Listed] = []
        fields: list[_Field] | None = None
        text: list[bytes] = []
        for step, token in enumerate(_TOKEN.finditer(self._body, root.start(2) if root else 0), 1):
            literal, closing, name, attributes, following = token.groups()
            if name is None:
                if len(text) < 64:
                    text += (literal or b"").replace(b"&", b"&amp;"), following
            elif (name := name.lower().removeprefix(prefix)) == entry_tag:
                if fields and (listed := self._entry(fields)):
                    batch.append(listed)
                text = [following]
                fields = None if closing else [(b"", b"", text)]
            elif closing or fields is None or len(fields) > 8 * _EXTRAS_PER_URL:
                text = []
            else:
                text = [following]
                fields.append((name, attributes, text))
            if not step % _STEPS_PER_BATCH:
                yield batch
                batch = []
        yield batch

    def _entry(self, fields: list[_Field]) -> Listed | None:
        first = {name: text for name, _, text in reversed(fields)}

        def value(*names: bytes) -> str:
            for name in names:
                if name in first and (found := self._text(first[name])):
                    return found
            return ""

        if self.kind == "atom":
            address = next(self._alternates(fields), "")
        else:
            address = value(b"link" if self.kind == "rss" else b"loc")
        if not address and not _ABSOLUTE.match(address := value(b"guid", b"")):
            return None
        if not (url := self._resolve(address)):
            return None
        date = value(b"lastmod", b"updated", b"atom:updated", b"pubdate", b"published", b"dc:date")
        listed = Listed(url, _iso_date(date))
        if (frequency := value(b"changefreq").lower()) in _FREQUENCIES:
            listed.changefreq = frequency
        if priority := value(b"priority"):
            with suppress(ValueError):
                listed.priority = number if 0 <= (number := float(priority)) <= 1 else None
        if self.kind == "urlset" and b":" in b"".join(first):
            others = dict.fromkeys(map(self._resolve, self._alternates(fields)))
            listed.alternates = [other for other in others if other and other != url]
            listed.embeds = list(self._embeds(fields))[:_EXTRAS_PER_URL]
        return listed

    def _alternates(self, fields: list[_Field]) -> Iterator[str]:
        for name, attributes, _ in fields:
            if name.rpartition(b":")[2] == b"link":
                found = _ATTRIBUTE.findall(attributes, 0, _LONGEST_VALUE)
                given = {key: one or other for key, one, other in found}
                if given.get(b"rel", b"alternate") == b"alternate" and b"href" in given:
                    yield self._text([given[b"href"]])

    def _embeds(self, fields: list[_Field]) -> Iterator[Embed]:
        groups: list[tuple[bytes, dict[bytes, list[bytes]]]] = []
        for name, _, text in fields:
            prefix, _, local = name.rpartition(b":")
            if prefix and local in (b"image", b"video"):
                groups.append((name, {}))
            elif prefix and groups and groups[-1][0].startswith(prefix + b":"):
                groups[-1][1].setdefault(local, text)
        for name, parts in groups:
            is_image = name.endswith(b"image")
            address = self._text(parts.get(b"loc" if is_image else b"content_loc", []))
            if address and (url := self._resolve(address)):
                labels = (parts.get(key, []) for key in (b"title", b"caption", b"description"))
                label = next(filter(None, map(self._text, labels)), "")
                label = " ".join(label[:500].split())
                yield Embed(url, "images" if is_image else "video", label or None)

    def _text(self, pieces: list[bytes]) -> str:
        text = b"".join(pieces).strip()[: 4 * _LONGEST_VALUE].decode(self._encoding, "replace")
        return _REFERENCE.sub(lambda found: unescape(found[0]), text) if "&" in text else text

    def _resolve(self, address: str) -> str | None:
        if len(address) > _LONGEST_VALUE:
            return None
        return normalize(address, None if _ABSOLUTE.match(address) else self._url)


def _unpack(body: bytes, limit: int) -> tuple[bytes, bool]:
    # Some servers compress a .gz file again, and do not say so.
    return decode_content(body, [b"gzip,gzip"], limit)


def _without_utf16(body: bytes) -> bytes:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace").encode()
    return body


def _iso_date(text: str) -> str | None:
    if not text or _DATE.fullmatch(text):
        return text.replace(" ", "T", 1).replace(" ", "") or None
    return date.isoformat() if (date := parse_date(text[:100])) else None
