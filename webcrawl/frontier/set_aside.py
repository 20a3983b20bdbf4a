"""URLs that failed for now. They are set aside, and tried again hours later or in the next run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.records import Entry, State, encode
from webcrawl.frontier.visit import Lease
from webcrawl.outcome import Group, Outcome
from webcrawl.politeness.delays import PARKING_SECONDS
from webcrawl.urls import host_of, origin_of

_DUE_BYTES = 5


class _SetAside(Struct, array_like=True):
    entry: Entry
    #: Where it is counted meanwhile.
    outcome: str
    #: It has not had a fair try, on an origin that works, so the crawl is incomplete without it.
    untried: bool = False


_decode = msgpack.Decoder(_SetAside).decode


def set_aside(frontier: Frontier, lease: Lease, outcome: Outcome, now: float) -> None:
    """Keep an entry that is about to be acknowledged."""
    host, queue_key, entry = lease
    due = int(now + PARKING_SECONDS * 4 ** min(entry.times_set_aside, 5))
    is_blameless = outcome.group is Group.PARKED or outcome is Outcome.PROXY_FAILURE
    untried = is_blameless and host.health.has_worked_at(origin_of(entry.url))
    frontier.set_aside_untried[host.shard] += untried
    key = keys.in_section(keys.SET_ASIDE, due.to_bytes(_DUE_BYTES), queue_key[keys.AFTER_TABLE])
    frontier.store.put(key, encode(_SetAside(entry, outcome, untried)))


def count_untried(frontier: Frontier, shards: Iterable[int]) -> None:
    for shard in shards:
        found = frontier.store.scan(keys.shard_prefix(keys.SET_ASIDE, shard))
        frontier.set_aside_untried[shard] = sum(_decode(value).untried for _, value in found)


def bring_back(frontier: Frontier, tally: Counter[str], shards: Iterable[int], now: float) -> None:
    """Queue again what is due at `now`."""
    for shard in shards:
        for key, value in frontier.store.scan(keys.shard_prefix(keys.SET_ASIDE, shard)):
            if int.from_bytes(key[keys.AFTER_SHARD][:_DUE_BYTES]) > now:
                break
            entry = (kept := _decode(value)).entry
            frontier.store.put(key, None)
            tally[kept.outcome] -= 1
            frontier.set_aside_untried[shard] -= kept.untried
            host = frontier.hosts[host_of(entry.url)]
            record = frontier.record(url_key := host.key_of(entry))
            if record is None or record.state is State.SET_ASIDE or entry.unfiltered:
                entry.times_set_aside += 1
                frontier.push(host, entry, url_key, known=record is not None)
