"""PageRank (Brin and Page, 1998) by power iteration. The edges wait on disk, not in memory."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from webcrawl.storage.disk import replacing

_DAMPING = 0.85
_MOST_ROUNDS = 40
#: The share of all rank that may still be moving.
_TOLERANCE = 1e-3
_PAGES_AT_ONCE = 10_000


def pagerank(
    nodes: NDArray[np.int64], pages: Iterable[tuple[int, bytes]], scratch: Path
) -> NDArray[np.float64]:
    """The rank of each of the sorted `nodes`, where 1 is the mean.

    `pages` gives nodes with their packed targets. Links that leave the nodes are ignored.
    """
    size, pages, blocks = len(nodes), iter(pages), []
    with tempfile.TemporaryFile(dir=scratch) as file:
        while block := list(islice(pages, _PAGES_AT_ONCE)):
            sources = _places(nodes, np.array([node for node, _ in block], np.int64))
            targets = _places(nodes, np.frombuffer(b"".join(links for _, links in block), "<i8"))
            rows = np.repeat(np.arange(len(block)), [len(links) // 8 for _, links in block])
            kept = (targets >= 0) & (sources[rows] >= 0)
            file.write(targets[kept].astype(np.int32).tobytes())
            blocks.append((sources, np.bincount(rows[kept], minlength=len(block))))
        ranks = np.ones(size)
        for _ in range(_MOST_ROUNDS):
            file.seek(0)
            passed = np.zeros(size)
            for sources, degrees in blocks:
                ends = np.frombuffer(file.read(4 * int(degrees.sum())), np.int32)
                shares = np.repeat(ranks[sources] / np.maximum(degrees, 1), degrees)
                passed += _DAMPING * np.bincount(ends, shares, size)
            passed += 1 - passed.mean()  # random jumps, and pages without links
            ranks, moved = passed, np.abs(passed - ranks).mean()
            if moved < _TOLERANCE:
                break
    return ranks


def _places(nodes: NDArray[np.int64], sought: NDArray[np.int64]) -> NDArray[np.intp]:
    """-1 for those that are not there."""
    order = np.argsort(sought)  # searches in order stay in the processor's cache
    in_order, places = sought[order], np.empty(len(sought), np.intp)
    found = np.minimum(np.searchsorted(nodes, in_order), len(nodes) - 1)
    places[order] = np.where(nodes[found] == in_order, found, -1)
    return places


def save_ranks(path: Path, nodes: NDArray[np.int64], ranks: NDArray[np.float64]) -> None:
    with replacing(path, durable=False) as file:
        np.save(file, np.stack([nodes, ranks.view(np.int64)]))


def read_ranks(path: Path, nodes: Sequence[int]) -> NDArray[np.float64]:
    """A page that is newer than the ranks counts as one that nothing links to."""
    try:
        known, ranks = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return np.ones(len(nodes))
    places = _places(known, np.array(nodes, np.int64))
    return np.where(places >= 0, ranks.view(np.float64)[places], 1 - _DAMPING)
