"""Hosts hash to shards, and shards are dealt to workers."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from webcrawl.lru import MB, memoized

#: Divides evenly among most numbers of workers.
SHARDS = 240
#: Each worker's own, for requests that cannot travel to their host's owner.
PRIVATE_SHARD = 255
#: Starts the made-up name of a host in the private shard.
PRIVATE_MARK = "~"

#: Under a country's code, these are registries and not domains: co.uk, ac.ir, com.au.
_REGISTRIES = frozenset({"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org", "sch"})


def owner_of(host: str) -> str:
    """The domain that was paid for, even where it lends out subdomains, as github.io does."""
    labels = host.rstrip(".").split(".")
    if not labels[-1].isdigit():
        in_registry = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _REGISTRIES
        labels = labels[-3 if in_registry else -2 :]
    return ".".join(labels)


@memoized(4 * MB)
def shard_of(host: str) -> int:
    """The same for all hosts of a registered domain.

    Stored keys hold this number, so it cannot follow the public suffix list, which changes.
    """
    if host.startswith(PRIVATE_MARK):
        return PRIVATE_SHARD
    return xxh3_64_intdigest(owner_of(host).encode()) % SHARDS


def deal(workers: Collection[str]) -> dict[str, frozenset[int]]:
    """Rendezvous hashing with bounded loads: shares are even, and a change moves few shards."""
    return _deal(frozenset(workers))


@lru_cache(maxsize=4)
def _deal(workers: frozenset[str]) -> dict[str, frozenset[int]]:
    hands: dict[str, set[int]] = {worker: set() for worker in workers}
    bids = sorted(
        (xxh3_64_intdigest(worker.encode(), seed=shard), worker, shard)
        for worker in workers
        for shard in range(SHARDS)
    )
    undealt = set(range(SHARDS))
    for limit in SHARDS // len(workers), SHARDS // len(workers) + 1:
        for _, worker, shard in bids:
            if shard in undealt and len(hands[worker]) < limit:
                hands[worker].add(shard)
                undealt.remove(shard)
    return {worker: frozenset(hand) for worker, hand in hands.items()}
