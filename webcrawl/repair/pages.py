"""Reads archived pages again, and gives the link log the lines that it has lost."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from webcrawl.defaults import DOWNLOAD_MAXSIZE
from webcrawl.errors import UserError
from webcrawl.exchange import Exchange, WarcPosition
from webcrawl.extraction.native import ParserError
from webcrawl.extraction.page import Document
from webcrawl.net.encodings import decode_body
from webcrawl.repair.sources import Logged
from webcrawl.storage.links import LinkLog
from webcrawl.storage.outputs import Outputs
from webcrawl.storage.warc import read_exchange


def read_archived(folder: Path, position: WarcPosition | None) -> tuple[Exchange | None, bytes]:
    """The exchange and its decoded body, if they can be had."""
    if position:
        with suppress(UserError):
            exchange = read_exchange(folder, position, DOWNLOAD_MAXSIZE)
            return exchange, decode_body(exchange, DOWNLOAD_MAXSIZE)[0]
    return None, b""


def parse(exchange: Exchange | None, body: bytes) -> Document | None:
    if exchange:
        refresh, tags = exchange.header(b"refresh"), exchange.headers.get(b"x-robots-tag", ())
        with suppress(ParserError):
            content_type = exchange.content_type
            return Document(exchange.url, body, content_type, refresh=refresh, robots_tags=tags)
    return None


def log_links(
    folder: Path, writer: str, lengths: dict[str, int], pages: Iterable[Logged]
) -> tuple[dict[str, int], int]:
    """Gives the writer's new lengths, and how many of the pages could not be read."""
    unread = 0
    with closing(Outputs(folder, writer, lengths)) as outputs:
        log = LinkLog(outputs)
        for logged in pages:
            if page := parse(*read_archived(folder, logged.position)):
                log.append(logged.url, page.links, page.link_texts)
            else:
                unread += 1
        log.flush()
        lengths = outputs.flush()
        outputs.sync()
    return lengths, unread
