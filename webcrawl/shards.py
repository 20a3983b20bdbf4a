"""Hosts hash to shards, and shards are assigned to workers."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from webcrawl.lru import MB, memoized
from webcrawl.urls import registered_domain

#: Divides evenly among most numbers of workers.
SHARDS = 240
#: Each worker's own, for requests that cannot travel to their host's owner.
PRIVATE_SHARD = 255
#: Starts the made-up name of a host in the private shard.
PRIVATE_MARK = "~"

#: Under a country's code these are usually registries, as in co.uk, ac.ir and com.au.
_REGISTRIES = frozenset({"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org", "sch"})


@memoized(4 * MB)
def shard_of(host: str) -> int:
    """By the host's last two labels, or three under what looks like a registry.

    Stored keys hold this number, so it cannot follow the public suffix list, which changes. It
    says only where a host is stored: its domain is `urls.registered_domain`.
    """
    if host.startswith(PRIVATE_MARK):
        return PRIVATE_SHARD
    labels = host.rstrip(".").split(".")
    if not labels[-1].isdigit():
        labels = labels[-3 if _ends_like_registry(labels) else -2 :]
    return xxh3_64_intdigest(".".join(labels).encode()) % SHARDS


def spans_shards(host: str) -> bool:
    """Whether the hosts of its domain are in many shards, as those of net.hr are."""
    labels = host.rstrip(".").split(".")
    return _ends_like_registry(labels) and registered_domain(host).count(".") == 1


def _ends_like_registry(labels: list[str]) -> bool:
    return len(labels) > 1 and len(labels[-1]) == 2 and labels[-2] in _REGISTRIES


def assign(workers: Collection[str]) -> dict[str, frozenset[int]]:
    """Rendezvous hashing with bounded loads: shares are even, and a change moves few shards."""
    return _assign(frozenset(workers))


@lru_cache(maxsize=4)
def _assign(workers: frozenset[str]) -> dict[str, frozenset[int]]:
    shares: dict[str, set[int]] = {worker: set() for worker in workers}
    scores = sorted(
        (xxh3_64_intdigest(worker.encode(), seed=shard), worker, shard)
        for worker in workers
        for shard in range(SHARDS)
    )
    left = set(range(SHARDS))
    for limit in SHARDS // len(workers), SHARDS // len(workers) + 1:
        for _, worker, shard in scores:
            if shard in left and len(shares[worker]) < limit:
                shares[worker].add(shard)
                left.remove(shard)
    return {worker: frozenset(share) for worker, share in shares.items()}
