"""URLs that failed for now. They are set aside, and tried again hours later or in the next run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier, Lease, key_of
from webcrawl.frontier.records import Entry, State, UrlRecord, decode_url, encode
from webcrawl.politeness.delays import PARKING_SECONDS
from webcrawl.urls import host_of, origin_of

_NOT_ITS_FAULT = "parked/", "failed/proxy failure"


class _SetAside(Struct, array_like=True):
    entry: Entry
    #: Where it is counted meanwhile.
    counter: str
    #: It has not had a fair try, on an origin that works, so the crawl is incomplete without it.
    untried: bool = False


_decode = msgpack.Decoder(_SetAside).decode


def set_aside(frontier: Frontier, lease: Lease, counter: str, now: float) -> None:
    """Keep an entry that is about to be acknowledged."""
    due = int(now + PARKING_SECONDS * 4 ** min(lease.entry.times_set_aside, 5))
    prefix = keys.shard_prefix(keys.SET_ASIDE, lease.host.id[0])
    untried = counter.startswith(_NOT_ITS_FAULT) and lease.host.health.has_worked_at(
        origin_of(lease.entry.url)
    )
    frontier.set_aside_untried[lease.host.id[0]] += untried
    value = encode(_SetAside(lease.entry, counter, untried))
    frontier.store.put(prefix + due.to_bytes(5) + lease.queue_key[2:], value)


def count_untried(frontier: Frontier, shards: Iterable[int]) -> None:
    for shard in shards:
        found = frontier.store.scan(keys.shard_prefix(keys.SET_ASIDE, shard))
        frontier.set_aside_untried[shard] = sum(_decode(value).untried for _, value in found)


def bring_back(frontier: Frontier, tally: Counter[str], shards: Iterable[int], now: float) -> None:
    """Queue again what is due at `now`."""
    for shard in shards:
        for key, value in frontier.store.scan(keys.shard_prefix(keys.SET_ASIDE, shard)):
            if int.from_bytes(key[2:7]) > now:
                break
            kept = _decode(value)
            entry = kept.entry
            frontier.store.put(key, None)
            tally[kept.counter] -= 1
            frontier.set_aside_untried[shard] -= kept.untried
            host = frontier.hosts[host_of(entry.url)]
            url_key = key_of(host, entry)
            saved = frontier.seen.get(url_key)
            record = decode_url(saved) if saved else UrlRecord(State.SET_ASIDE)
            if record.state is State.SET_ASIDE or entry.unfiltered:
                entry.times_set_aside += 1
                frontier.push(host, entry, url_key, known=bool(saved))
