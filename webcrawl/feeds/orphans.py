"""Orphans: a feed's records whose lines the item log has lost. A recrawl must not repeat them."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element

from xxhash import xxh3_64_hexdigest, xxh3_128_intdigest

from webcrawl.feeds.formats import Format


def fingerprint(form: Format[Any], record: Any) -> int:
    return xxh3_128_intdigest(form.key(record).encode())


def find_orphans(
    form: Format[Any], records: Iterable[Any], lines: Iterable[bytes], most: int
) -> Counter[str]:
    """The last `most` records that match no line. Any before those are other crawls'."""
    logged = Counter(fingerprint(form, form.render(line)) for line in lines)
    orphans: deque[str] = deque(maxlen=most)
    for record in records:
        if logged[key := fingerprint(form, record)]:
            logged[key] -= 1
        else:
            orphans.append(_identity(form, record))
    return Counter(orphans)


def unmatched(form: Format[Any], lines: Iterable[bytes], orphans: Counter[str]) -> Iterator[bytes]:
    """Each line that is left out uses up one of `orphans`."""
    for line in lines:
        if orphans and orphans[identity := _identity(form, form.render(line))]:
            orphans[identity] -= 1
        else:
            yield line


def _identity(form: Format[Any], record: Any) -> str:
    """Its URL, if it has one: an item that is made again may differ in its time or position."""
    name, url = dict(form.layout.fields).get("url", "url"), None
    if isinstance(record, Element):
        url = next((part.text for part in record if part.tag == name), None)
    else:
        with suppress(ValueError, TypeError, RecursionError):
            url = dict(json.loads(record) if isinstance(record, str) else record).get(name)
    return xxh3_64_hexdigest((ascii(url) if url else form.key(record)).encode())
