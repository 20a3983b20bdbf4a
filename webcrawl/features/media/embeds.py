"""The kinds of file that a crawl wants, and the entries for those that a page embeds."""

from __future__ import annotations

from collections.abc import Container, Iterator

from webcrawl.arguments import choice
from webcrawl.errors import UserError
from webcrawl.extraction.file_formats import KINDS
from webcrawl.extraction.page import Document
from webcrawl.frontier.records import Entry


def wanted_kinds(value: str | None) -> list[str]:
    if value is None:
        return list(KINDS)
    words = value.replace(",", " ").split() or [value]
    chosen = {choice("media", word, (*KINDS, "none")) for word in words}
    if "none" in chosen and len(chosen) > 1:
        raise UserError(f"media cannot be {value!r}: none goes with nothing else")
    return [kind for kind in KINDS if kind in chosen]


def embed_entries(
    page: Document, kinds: list[str], depth: int, via: bytes, known: Container[str] = ()
) -> Iterator[Entry]:
    for url, (kind, alt) in page.embeds.items() if kinds else ():
        if url not in known and (kind is None or kind in kinds):
            yield Entry.embed(url, kind, alt, page.url, depth, via)
