"""A domain's share of the crawl follows the number of other domains that link to it.

The idea is IRLbot's (Lee, Leonard, Wang and Loguinov, 2008): pages and subdomains cost a spammer
nothing, but domains cost money.
"""

from __future__ import annotations

from math import log2

from msgspec import Struct

from webcrawl.features.ordering.importance import count_domains
from webcrawl.frontier.records import DOUBLING

#: For each unit of `support`: the fetches and the hosts that a domain has before it is slowed.
_FREE_FETCHES, _FREE_HOSTS = 50, 2
#: A slowed domain with one unit of support gets one fetch for so many that go to others.
_GAP = 200
_SEED_SUPPORT = 100
#: Doublings of importance that it takes to make up for a doubling of the excess fetches.
_STEEPNESS = 4


class Share(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one domain has used, and the `support` that it has from linking domains and seeds."""

    fetches: int = 0
    hosts: int = 0
    #: A sketch of the linking domains, which `count_domains` reads.
    domain_bits: int = 0
    seeded: bool = False

    @property
    def support(self) -> float:
        return 1 + count_domains(self.domain_bits) + _SEED_SUPPORT * self.seeded

    def penalty(self) -> int:
        """What its hosts lose in priority when they compete with others for a free slot."""
        if self.fetches <= _FREE_FETCHES:
            return 0
        excess = self.fetches / _FREE_FETCHES / self.support
        return DOUBLING * max(int(_STEEPNESS * log2(excess)), 0)

    def gap(self) -> float:
        """How many fetches go to others between two of its own, even if slots are free.

        Politeness already bounds a domain of few hosts, so to pace it would only idle the crawl.
        """
        if self.seeded or self.hosts <= _FREE_HOSTS:
            return 0.0
        support = self.support
        is_over = self.hosts > _FREE_HOSTS * support and self.fetches > _FREE_FETCHES * support
        return _GAP / support if is_over else 0.0
