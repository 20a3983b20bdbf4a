"""How `broad` turns a page's importance into a priority, and back.

From the first to be fetched to the last: seeds (0), linked pages (around ORDINARY, or minus
their depth in a breadth-first crawl), pages that only a sitemap lists, and further sitemaps.
"""

from __future__ import annotations

from math import log2

#: What twice the importance adds to a priority.
DOUBLING = 2**20
#: The priority of importance 1.
ORDINARY = -(2**30)
#: A listed page adds ten times its sitemap's `priority` to this.
LISTED = -(2**31) + 2000

_LEVELS = 100


def priority_of(score: float) -> int:
    """Keeps the order of any scores, negative ones too, to about six digits."""
    level = min(max(log2(abs(score)), -_LEVELS), _LEVELS) if score else -_LEVELS
    return ORDINARY + round(DOUBLING * (level if score >= 0 else -2 * _LEVELS - level))


def weight_of(priority: int) -> float:
    """The importance behind a priority, from 1/8 to 64. An ordinary page has about 1."""
    if priority > ORDINARY // 2:  # only its depth is known
        return float(2.0 ** min(max(3 + priority, 0), 3))
    if priority < LISTED + 1000:
        return 0.25 + min(max(priority - LISTED, 0), 10) / 20
    return float(2.0 ** min(max((priority - ORDINARY) / DOUBLING, -3), 6))
