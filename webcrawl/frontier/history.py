"""What a crawl folder knows about URLs, read without disturbing a crawl that is running."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from msgspec import msgpack

from webcrawl.errors import UserError
from webcrawl.frontier import keys
from webcrawl.frontier.hosts import HostRecord, decode_host
from webcrawl.frontier.records import UrlRecord, decode_entry, decode_url
from webcrawl.frontier.store import Store
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder

_ATTEMPTS = 5
_decode_decisions = msgpack.Decoder(tuple[str, list[str]]).decode
#: A URL in a trap: its entry, the pattern or parameter, and the cause.
_decode_trapped = msgpack.Decoder(tuple[Any, str, str]).decode


@dataclass(frozen=True, slots=True)
class Known:
    key: bytes
    #: Complete, whatever its state: `url`, `via`, `found_at` and `hints` are filled in.
    record: UrlRecord
    #: The retired pattern or ignored parameter that keeps it out.
    decision: str | None = None
    #: Why its host is parked, if it is.
    parked: str = ""


class History:
    """The crawl as of its last commit before this was opened. Open another to see later ones."""

    def __init__(self, folder: CrawlFolder) -> None:
        paths = sorted(path.parent for path in folder.path.glob("state/*/CURRENT"))
        self._stores = [_open(path) for path in paths]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for store in self._stores:
            store.close()

    def find(self, url: str) -> Known | None:
        """`url` is normalised."""
        if known := self._read(keys.plain_key(url)):
            known.record.url = known.record.url or url
        return known

    def chain(self, known: Known) -> list[Known]:
        """The URLs that led to this one, from the seed on, as far as this folder has them."""
        found: dict[bytes, Known] = {}
        via = known.record.via
        while via and via != known.key and via not in found and (earlier := self._read(via)):
            found[via], via = earlier, earlier.record.via
        return list(reversed(found.values()))

    def host(self, name: str) -> HostRecord | None:
        return next(map(decode_host, self.saved(keys.HOSTS + keys.host_id(name))), None)

    def saved(self, key: bytes) -> Iterator[bytes]:
        """The key's value in each store that has it. While a shard moves, two do."""
        return (value for store in self._stores if (value := store.get(key)))

    def hosts(self) -> Iterator[HostRecord]:
        """While a shard moves, its hosts may come twice."""
        return (decode_host(saved) for store in self._stores for _, saved in store.scan(keys.HOSTS))

    def decisions(self) -> Iterator[tuple[str, list[str]]]:
        """Each host that has retired patterns or ignored parameters, with their names."""
        for store in self._stores:
            yield from decisions(store)

    def _read(self, key: bytes) -> Known | None:
        found = [(store, decode_url(saved)) for store in self._stores if (saved := store.get(key))]
        if not found:
            return None
        # While a shard moves, two stores have it.
        store, record = max(found, key=lambda pair: pair[1].fetched_at)
        host_id, parked = key[keys.HOST], ""
        if record.place and (queued := store.get(keys.QUEUES + host_id + record.place)):
            record = UrlRecord.of(decode_entry(queued), record.state)
            if host := store.get(keys.HOSTS + host_id):
                parked = decode_host(host).clock.parked
        decision = cause = None
        if trapped := store.get(keys.trap_key(keys.TRAPPED, key)):
            _, decision, cause = _decode_trapped(trapped)
        return Known(key, record, decision if cause and cause == record.cause else None, parked)


def decisions(store: Store) -> Iterator[tuple[str, list[str]]]:
    for shard in range(256):
        for _, value in store.scan(keys.shard_prefix(keys.TRAPS, shard) + keys.DECISIONS):
            yield _decode_decisions(value)


def _open(path: Path) -> Store:
    for attempt in range(_ATTEMPTS):
        try:
            return Store(path, read_only=True)
        except (OSError, DamageError) as error:
            failure = error  # a running crawl may have replaced a file meanwhile
            time.sleep(0.05 * attempt)
    if isinstance(failure, DamageError):
        raise failure
    raise UserError(f"Cannot read {path}: {failure}")
