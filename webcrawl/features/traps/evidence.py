"""What a host's pages have shown about its URL patterns and parameters.

In a trap, pages with no new content link to more of the same, without end. Links on real pages are
finite, whatever they lead to. So a URL is a *suspect* if it was found on a page with no new
content. A pattern gets *strikes* for suspects that have none either, until it is *retired*, and
then only its suspects are kept out.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct, field

from webcrawl.features.traps.novelty import Yield
from webcrawl.features.traps.url_shapes import TOKEN, Variable, is_language

#: Stands for all of a host's patterns together, for a trap that keeps changing its shape.
ANY_PATTERN = "/**"

#: The strikes that retire a pattern with no new pages, and those that retire ANY_PATTERN.
_PATTERN_STRIKES = 120
_HOST_STRIKES = 150
#: A retired pattern that gives new content is this many strikes from being retired again.
_PROBATION = 8
#: Pages in a row that may differ only in figures or images.
_MOST_VARIED = 5000
#: With more new links into their own pattern than this, pages are filters, and not a calendar.
_CHAIN_LINKS = 2.5
#: After so many pages in a row with no new content, a pattern is no longer `promising`.
_PROMISING_RUN = 5
_EMPTY_PAGES_TO_DIE = 100
_MOST_PATTERNS, _MOST_PARAMETERS = 64, 48

#: How often a parameter must change nothing to be ignored, if its values are tokens and if not.
_TOKEN_VOTES, _PLAIN_VOTES, _MANY_VALUES = 8, 15, 24
_SETTLED_SCORE = -100


class Standing(IntEnum):
    ACTIVE = 0
    #: Its suspects are kept out.
    RETIRED = 1
    #: It has had next to no new content, so even links from real pages are kept out.
    DEAD = 2


class Offer(NamedTuple):
    """Counts the links on a page with no new content, leaving out those on the last such page."""

    #: Unseen, and in the page's own pattern.
    alike: int = 0
    #: In patterns that have been giving new pages, and how many of those are unseen.
    promising: int = 0
    leads: int = 0
    last_lead: str = ""


class Pattern(Struct, array_like=True, gc=False):
    """The evidence on one URL pattern of a host."""

    standing: Standing = Standing.ACTIVE
    new_pages: int = 0
    strikes: float = 0
    #: Since its last new page: all pages, those that only varied, and those with nothing at all.
    dry: int = 0
    varied: int = 0
    empty: int = 0
    #: How often the host gave a new page between two of those empty ones, as no outage would.
    interleaved: int = 0
    host_new_pages: int = 0
    kept_out: int = 0
    #: A running mean of `Offer.alike`.
    branching: float = 0

    @property
    def promising(self) -> bool:
        return self.dry < _PROMISING_RUN and not self.standing

    def strikes_for(self, offer: Offer) -> float:
        """The strikes for a page with no new text. Negative if its links make up for that."""
        self.branching += (offer.alike - self.branching) / 8
        if self.branching <= _CHAIN_LINKS:
            return -_PATTERN_STRIKES if offer.leads else 1
        # Filters list the same things over and over, so most of what they list has to be new.
        return 3 - 6 * offer.leads / offer.promising if offer.promising else 2

    def observe(self, result: Yield, strikes: float, *, suspect: bool, limit: int) -> None:
        if result is Yield.NEW:
            self.new_pages += 1
            self.dry = self.varied = 0
        else:
            self.dry += 1
            self.varied += result is Yield.VARIED
        if result is Yield.NEW or (result is Yield.VARIED and self.varied < _MOST_VARIED):
            strikes = -self.strikes - 1
        if strikes < 0:
            self.empty = self.interleaved = 0
        if suspect or self.standing is Standing.DEAD:
            self._score(strikes, limit + min(self.new_pages, 30) + self.new_pages // 50)

    def _score(self, strikes: float, limit: int) -> None:
        if not self.standing:
            self.strikes = max(self.strikes + strikes, 0)
            self.standing = Standing.RETIRED if self.strikes >= limit else Standing.ACTIVE
        elif strikes < 0:
            self.standing, self.strikes = Standing.ACTIVE, min(self.strikes, limit - _PROBATION)

    def note_empty(self, host_new_pages: int) -> None:
        self.empty += 1
        self.interleaved += host_new_pages != self.host_new_pages
        self.host_new_pages = host_new_pages
        # Even a trap's first page or two are new.
        if self.new_pages <= 2 and self.empty >= _EMPTY_PAGES_TO_DIE and self.interleaved > 5:
            self.standing = Standing.DEAD


class Parameter(Struct, array_like=True):
    """Evidence from pairs of pages whose URLs differ in this parameter alone."""

    score: int = 0
    ever_mattered: bool = False
    #: Hashes of a few of the URLs at which it changed nothing.
    places: list[bytes] = []
    #: New pages whose URL had it, with no variant to compare, as with a session id.
    carried: int = 0
    #: How often each value changed nothing.
    values: dict[str, int] = {}
    kept_out: int = 0

    @property
    def settled(self) -> bool:
        return self.score <= _SETTLED_SCORE

    def changed_nothing(self, variable: Variable, place: bytes) -> None:
        if is_language(variable.value):  # the next page may well be translated
            return
        self.score = min(self.score + 1, 30)
        if place not in self.places and len(self.places) < _PLAIN_VOTES:
            self.places.append(place)
        value = variable.value[:40]
        if not variable.name.endswith(TOKEN) and (
            value in self.values or len(self.values) < _MANY_VALUES
        ):
            self.values[value] = self.values.get(value, 0) + 1

    def mattered(self) -> None:
        self.score, self.ever_mattered = max(self.score - 10, _SETTLED_SCORE), True
        self.values = {}

    def is_ignorable(self, name: str, value: str | None = None) -> bool:
        """Whether to ignore it with this value or, given none, with any."""
        if len(self.places) < 2:  # one page that never changes, such as a calendar, proves nothing
            return False
        if name.endswith(TOKEN):  # a front page changes by itself, so a few exceptions are allowed
            return self.score >= _TOKEN_VOTES
        if self.ever_mattered or len(self.places) + self.carried < _PLAIN_VOTES:
            return False
        if len(self.values) >= _MANY_VALUES:
            return not (value and is_language(value))
        votes = max(self.values.values()) if value is None else self.values.get(value[:40], 0)
        return votes >= _PLAIN_VOTES


class HostEvidence(Struct, array_like=True):
    """All that is learned about one host, in bounded space."""

    overall: Pattern = field(default_factory=Pattern)
    patterns: dict[str, Pattern] = {}
    parameters: dict[str, Parameter] = {}
    #: Pages in a row with no new content, in patterns that have never had any.
    empty_starts: int = 0
    #: Some page has had no new content, so there may be suspects.
    wary: bool = False
    #: The patterns and parameters that URLs are now kept out for.
    decisions: list[str] = []

    def pattern(self, name: str) -> Pattern:
        if (pattern := self.patterns.pop(name, None)) is None:
            pattern = Pattern(dry=min(self.empty_starts, _PROMISING_RUN))
            if len(self.patterns) >= _MOST_PATTERNS:
                del self.patterns[min(self.patterns, key=lambda n: self.patterns[n].standing)]
        self.patterns[name] = pattern  # the least recently used comes first
        return pattern

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            if len(self.parameters) >= _MOST_PARAMETERS:
                known = self.parameters
                del known[min(known, key=lambda name: abs(known[name].score))]
            self.parameters[name] = Parameter()
        return self.parameters[name]

    def observe(self, name: str, result: Yield, offer: Offer, *, suspect: bool) -> None:
        if result is Yield.COPY:
            return
        pattern = self.pattern(name)
        if not pattern.new_pages:
            self.empty_starts = 0 if result is Yield.NEW else self.empty_starts + 1
        strikes = 0 if result is Yield.NEW else pattern.strikes_for(offer)
        pattern.observe(result, strikes, suspect=suspect, limit=_PATTERN_STRIKES)
        self.overall.observe(result, min(strikes, 1), suspect=suspect, limit=_HOST_STRIKES)
        if result is Yield.NOTHING and not offer.leads:
            pattern.note_empty(self.overall.new_pages)

    def retired_as(self, name: str) -> tuple[str, Pattern] | None:
        """The retired pattern, if any, that covers this one: itself, or ANY_PATTERN."""
        pattern = self.patterns.get(name)
        if pattern and pattern.standing:
            return name, pattern
        if self.overall.standing and not (pattern and pattern.new_pages and pattern.promising):
            return ANY_PATTERN, self.overall
        return None

    def idle(self, found: list[Variable]) -> list[Variable]:
        return [
            variable
            for variable in found
            if variable.name in self.decisions
            and (known := self.parameters.get(variable.name))
            and known.is_ignorable(variable.name, variable.value)
        ]

    def decide(self) -> list[str]:
        names = [name for name, pattern in self.patterns.items() if pattern.standing]
        names += [name for name, known in self.parameters.items() if known.is_ignorable(name)]
        return sorted(names) + [ANY_PATTERN] * bool(self.overall.standing)


def is_probe(kept_out: int) -> bool:
    """The 4th, 8th, 16th… URL is let through, so that a wrong decision is found out."""
    return kept_out >= 4 and kept_out.bit_count() == 1
