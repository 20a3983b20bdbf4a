"""A page's importance, from the links to it, and the priority that it gets for that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import exp, log, log2
from typing import Any

from xxhash import xxh3_64_intdigest

from webcrawl.frontier.records import DOUBLING, ORDINARY, Inlinks

#: `Inlinks` are counted in whole parts of this, which take a third of the space of floats.
ONE = 2**14
#: The flow that every page has without any link, as PageRank's random jump gives it.
BASE_FLOW = ONE // 24

_LEVELS = 100
_SEED_FLOW, _MOST_VOTES = 84.0, 1000.0
_OUTSIDE_VOTE, _OUTSIDE_FLOW = 0.5, 0.05
_SPREAD = 8


@dataclass(frozen=True, slots=True)
class Candidate:
    """What a user's scoring function is told of a URL."""

    url: str
    depth: int
    #: The text of the first link to it that had any.
    anchor: str
    #: Links from its own domain, weighted: about 0.3 for each ordinary page.
    votes: float
    #: An estimate of how many other domains link to it.
    domains: float
    #: From 0 to 1, how likely it is to be on the crawl's topic.
    promise: float
    #: What a sitemap says of it: `priority`, `lastmod` and `changefreq`.
    hints: Mapping[str, Any]
    #: The score that it would have by default.
    importance: float


def domain_bit(domain: str) -> int:
    """A domain's bit in a set of 64, where each bit is rarer than the last.

    Such sets are merged with `|`, and their size tells the number of members up to thousands.
    """
    uniform = (xxh3_64_intdigest(domain.encode(errors="replace")) + 1) / 2**64
    return 1 << min(int(-_SPREAD * log(uniform)), 63)


def count_domains(domain_bits: int) -> float:
    return _domains_for(domain_bits.bit_count())


@cache
def _domains_for(bits: int) -> float:
    """The number of members that is expected to set so many bits."""
    chances = [exp(-bit / _SPREAD) - exp(-(bit + 1) / _SPREAD) for bit in range(64)]
    members = float(bits)
    while members < 20_000 and sum(1 - (1 - p) ** members for p in chances) < bits - 0.01:
        members *= 1.05
    return members


def _votes_and_flow(inlinks: Inlinks) -> tuple[float, float]:
    votes, flow = inlinks.votes / ONE, (inlinks.flow + inlinks.outside_flow + BASE_FLOW) / ONE
    if inlinks.domain_bits:
        domains = count_domains(inlinks.domain_bits)
        votes, flow = votes + domains * _OUTSIDE_VOTE, flow + (domains - 1) * _OUTSIDE_FLOW
    return votes, flow


def joined(known: Inlinks, news: Inlinks) -> Inlinks:
    """What comes from other domains may be forwarded twice, so none of that is summed."""
    return Inlinks(
        known.votes + news.votes,
        known.flow + news.flow,
        known.domain_bits | news.domain_bits,
        max(known.outside_flow, news.outside_flow),
        max(known.promise, news.promise),
        known.anchor or news.anchor,
    )


def link_weights(inlinks: Inlinks | None, depth: int, links: int) -> tuple[int, int]:
    """The votes and the flow that a page gives to each of its `links`.

    Flow is shared out among them, as in OPIC (Abiteboul, Preda and Cobena, 2003). Votes are nearer
    to a plain count of links. Each alone finds less PageRank than their product. The constants
    here and in `importance` are fitted to the real sites of benchmarks/ordering.py.
    """
    votes, flow = _votes_and_flow(inlinks or Inlinks()) if depth else (1.0, _SEED_FLOW)
    votes = min(max(votes, 0.05), _MOST_VOTES)
    flow = min(max(flow - BASE_FLOW / ONE, 0.001), _SEED_FLOW)
    return int(ONE * votes**0.35 / links**0.2), int(ONE * flow**0.59 / (links + 18))


def importance(inlinks: Inlinks, depth: int, hints: Mapping[str, Any] | None = None) -> float:
    """Grows in step with the links to a page, and is about 1 for a page with a few."""
    votes, flow = _votes_and_flow(inlinks)
    score: float = 4 * (votes * flow**1.2 / (depth or 1) ** 0.8) ** 0.45
    return score * (0.5 + hints.get("priority", 0.5)) if hints else score


def focused(score: float, inlinks: Inlinks) -> float:
    """In a focused crawl, importance only decides among links of similar promise."""
    return float(score**0.25 * 8 * (0.005 + inlinks.promise / ONE))


def priority_of(score: float) -> int:
    """Keeps the order of any scores, negative ones too, to about six digits."""
    level = min(max(log2(abs(score)), -_LEVELS), _LEVELS) if score else -_LEVELS
    return ORDINARY + round(DOUBLING * (level if score >= 0 else -2 * _LEVELS - level))
