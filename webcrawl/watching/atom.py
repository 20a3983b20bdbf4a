"""Alerts as an Atom feed (RFC 4287)."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from uuid import UUID, uuid5

from lxml import etree
from lxml.builder import ElementMaker

from webcrawl.display import printable, timestamp
from webcrawl.errors import UserError
from webcrawl.storage.disk import replacing
from webcrawl.watching.records import Alert, Passage
from webcrawl.watching.store import Store

_ENTRIES = 1000
_ATOM, _XHTML = (
    ElementMaker(namespace=name, nsmap={None: name})
    for name in ("http://www.w3.org/2005/Atom", "http://www.w3.org/1999/xhtml")
)
_TAGS = {"match": "strong", "removed": "del", "added": "ins"}


def write_feed(store: Store, feed: str) -> None:
    """Replace the file in one step. One that is not this crawl's feed is left alone."""
    path = Path(feed)
    feed_id = uuid5(UUID(store.id), printable(path.name)).urn
    with store.lock():
        if path.exists() and not _is_ours(path, feed_id):
            raise UserError(f"{path} exists, and is not a feed of this crawl's watches")
        alerts = store.in_feed(feed, _ENTRIES)
        root = _ATOM.feed(
            _ATOM.id(feed_id),
            _ATOM.title(f"Alerts from {printable(store.folder.parent.name)}"),
            _ATOM.updated(alerts[0].raised_at if alerts else timestamp()),
            _ATOM.author(_ATOM.name("webcrawl")),
            *map(_entry, alerts),
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(etree.tostring(root, encoding="utf-8", xml_declaration=True))


def _is_ours(path: Path, feed_id: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return not start or feed_id.encode() in start


def _entry(alert: Alert) -> Any:
    content = _XHTML.div(_XHTML.p(f"{alert.summary}."), *map(_paragraph, alert.passages))
    return _ATOM.entry(
        _ATOM.id(UUID(alert.id).urn),
        _ATOM.title(f"{alert.watch_name}: {alert.title or alert.url}"),
        _ATOM.updated(alert.raised_at),
        _ATOM.category(term=alert.event),
        *([_ATOM.link(href=alert.url)] if alert.url else []),
        _ATOM.content(content, type="xhtml"),
    )


def _paragraph(passage: Passage) -> Any:
    pieces = (_XHTML(_TAGS[role], text) if role in _TAGS else text for role, text in passage)
    return _XHTML.p(*pieces, dir="auto")
