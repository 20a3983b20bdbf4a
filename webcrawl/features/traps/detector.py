"""Gathers evidence of traps from each page, and keeps their URLs out of the frontier.

A URL that is kept out is stored, not dropped. It comes back if a real page links to it, if a
probe shows that the decision was wrong, or if the user overrides it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from webcrawl.features.traps.evidence import (
    HostEvidence,
    Offer,
    Parameter,
    Pattern,
    Standing,
    is_probe,
)
from webcrawl.features.traps.novelty import Yield
from webcrawl.features.traps.records import Trapped, TrapRecords
from webcrawl.features.traps.url_shapes import TOKEN, Variable, pattern_of, variables, without
from webcrawl.frontier import keys
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.hosts import Host
from webcrawl.frontier.records import PAGES, Entry, State, encode
from webcrawl.lru import MB, LruDict
from webcrawl.outcome import Group, Outcome
from webcrawl.urls import canonical, host_of

_LINK_SET_BYTES = 16 * MB
_LINKS_EXAMINED = 1000
_NO_OFFER = Offer()


class Observation(NamedTuple):
    """What one fetch showed."""

    url: str
    key: bytes
    result: Yield
    links: list[str]
    #: The first URL that had its content. None for a missing page.
    content: str | None


class Detector:
    """Judges each host's URL patterns and parameters by what their pages have given."""

    def __init__(
        self, frontier: Frontier, admission: Admission, trusted: Callable[[str], bool]
    ) -> None:
        self._frontier, self._admission, self._trusted = frontier, admission, trusted
        self._store = frontier.store
        self._records = TrapRecords(frontier.store)
        self._last_links = LruDict(_LINK_SET_BYTES, _weigh_links)

    def check(self, host: Host, entry: Entry) -> Outcome | None:
        if not host.pages or not (learned := self._records.of(host)).decisions:
            return None
        if entry.lane != PAGES or not entry.depth or entry.unfiltered or self._trusted(entry.url):
            return None
        if entry.is_submission or (objection := self._objection(host, learned, entry)) is None:
            return None
        outcome, decision, evidence = objection
        key = host.key_of(entry)
        if (trapped := self._records.trapped(key)) is None:
            evidence.kept_out += 1
            self._records.put(host.id, learned)
            trapped = Trapped(entry, decision, "" if is_probe(evidence.kept_out) else outcome.cause)
            self._records.keep_out(host, key, trapped)
        return Group.SKIPPED.because(trapped.cause) if trapped.cause else None

    def _objection(
        self, host: Host, learned: HostEvidence, entry: Entry
    ) -> tuple[Outcome, str, Pattern | Parameter] | None:
        url = entry.url
        if (idle := learned.idle(variables(url))) and self._content_at(host, without(url, idle)):
            return Outcome.IGNORED_PARAMETER, idle[0].name, learned.parameters[idle[0].name]
        retired = learned.retired_as(pattern_of(url))
        if retired and (retired[1].standing is Standing.DEAD or self._is_suspect(host, entry)):
            return Outcome.TRAP, *retired
        return None

    def _is_suspect(self, host: Host, entry: Entry) -> bool:
        via = entry.via
        return via[keys.HOST] == host.id and bool(
            self._store.get(keys.trap_key(keys.NOTHING_NEW, via))
        )

    def begin(self, host: Host, entry: Entry, key: bytes) -> None:
        """Until a suspect is read it counts as having nothing new, so its redirect is a suspect."""
        if self._records.of(host).wary and self._is_suspect(host, entry):
            self._store.put(keys.trap_key(keys.NOTHING_NEW, key), b"1")

    def learn(self, host: Host, entry: Entry, seen: Observation) -> None:
        """Call before the page's links are admitted."""
        learned, name, result = self._records.of(host), pattern_of(seen.url), seen.result
        suspect = learned.wary and self._is_suspect(host, entry)
        offer, sound = _NO_OFFER, result in (Yield.NEW, Yield.COPY)
        if not sound:
            learned.wary = True
            self._store.put(keys.trap_key(keys.NOTHING_NEW, seen.key), b"1")
            offer = self._offer(host, learned, name, seen.links)
        elif suspect and result is Yield.NEW:
            self._store.put(keys.trap_key(keys.NOTHING_NEW, seen.key), None)
        learned.observe(name, result, offer, suspect=suspect)
        compared = seen.content and self._compare_variants(host, learned, seen, offer)
        self._records.put(host.id, learned)
        if not sound or compared or learned.decisions:
            self._decide(host, learned)
        if result is Yield.NEW and learned.decisions:
            self._release_linked(host, seen)

    def _changed_links(self, host: Host, name: str, links: list[str]) -> list[str]:
        """Those on this host that the last such page lacked, which leaves out the menus."""
        before = self._last_links.get((host.id, name), ())
        self._last_links.keep((host.id, name), set(links[:_LINKS_EXAMINED]))
        return [link for link in links if link not in before and host_of(link) == host.name]

    def _offer(self, host: Host, learned: HostEvidence, name: str, links: list[str]) -> Offer:
        alike = promising = leads = 0
        untried, last_lead = set(), ""
        for link in self._changed_links(host, name, links)[:_LINKS_EXAMINED]:
            unseen = self._frontier.seen.get(keys.url_key(host.id, link)) is None
            if (other := pattern_of(link)) == name:
                alike += unseen
            elif (pattern := learned.pattern(other)).promising:
                promising += 1
                leads, last_lead = leads + unseen, link if unseen else last_lead
                if unseen and not pattern.new_pages:
                    untried.add(other)
        for other in untried:  # it may never be fetched, as when robots.txt forbids it
            learned.pattern(other).dry += 1
        return Offer(alike, promising, leads, last_lead)

    def _compare_variants(
        self, host: Host, learned: HostEvidence, seen: Observation, offer: Offer
    ) -> bool:
        """Compare the page with any whose URL differs in one parameter. True if there was one."""
        if not (found := variables(seen.url)):
            return False
        idle, content = learned.idle(found), keys.digest(canonical(seen.content or seen.url))
        tokens = [variable for variable in found if variable.name.endswith(TOKEN)]
        groups = [[variable] for variable in found if not learned.parameter(variable.name).settled]
        earlier = {}
        for group in groups + [tokens] * (len(tokens) > 1):
            address = without(seen.url, {*group, *idle})
            if address not in earlier:
                earlier[address] = self._content_at(host, address)
                if earlier[address] is None:
                    key = keys.trap_key(keys.VARIANTS, keys.url_key(host.id, address))
                    self._store.put(key, content + seen.key[keys.AFTER_HOST])
            other = earlier[address]
            if other is None:
                for variable in group:
                    learned.parameter(variable.name).carried += seen.result is Yield.NEW
            elif other[8:] != seen.key[keys.AFTER_HOST]:  # not itself, as it would be after a crash
                gave_more = seen.result in (Yield.NEW, Yield.VARIED)
                for variable in group:
                    # Links that pass the parameter on are unseen for that reason alone.
                    leads = offer.leads and variable.name[1:] not in offer.last_lead
                    same = other[:8] == content and not leads
                    _vote(learned, variable, address, gave_more=gave_more, same=same)
        return any(earlier.values())

    def _content_at(self, host: Host, address: str) -> bytes | None:
        """Identifies the content fetched from `address` or a variant of it, and then that URL."""
        key = keys.url_key(host.id, address)
        if found := self._store.get(keys.trap_key(keys.VARIANTS, key)):
            return found
        record = self._frontier.record(key)
        return key[keys.AFTER_HOST] * 2 if record and record.cause == Outcome.PAGE.cause else None

    def _decide(self, host: Host, learned: HostEvidence) -> None:
        if (decisions := learned.decide()) != learned.decisions:
            lifted = set(learned.decisions) - set(decisions)
            learned.decisions = decisions
            self._records.publish(host, decisions)
            for trapped in self._records.trapped_on(host) if lifted else ():
                if trapped.decision in lifted:
                    self._release(host, trapped)

    def _release_linked(self, host: Host, seen: Observation) -> None:
        """What a real page links to is no suspect, even if a trap linked to it first."""
        learned = self._records.of(host)
        for link in self._changed_links(host, "", seen.links):
            retired = learned.retired_as(pattern_of(link))
            if retired and retired[1].standing is Standing.RETIRED:
                trapped = self._records.trapped(keys.url_key(host.id, link))
                if trapped and trapped.cause == Outcome.TRAP.cause:
                    trapped.entry.via = seen.key
                    self._release(host, trapped)

    def release_trusted(self, shards: Iterable[int]) -> None:
        for shard in shards:
            for trapped in self._records.trapped_in(shard):
                if self._trusted(trapped.entry.url):
                    self._release(self._frontier.hosts[host_of(trapped.entry.url)], trapped)

    def _release(self, host: Host, trapped: Trapped) -> None:
        key = host.key_of(trapped.entry)
        if not trapped.cause or (record := self._frontier.record(key)) is None:
            return
        self._store.put(keys.trap_key(keys.TRAPPED, key), None)
        if record.state is State.SKIPPED and record.cause == trapped.cause:
            record.state = State.REFUSED  # which is judged again
            self._store.put(key, encode(record))
        self._admission.admit(trapped.entry)


def _weigh_links(key: tuple[bytes, str], links: set[str]) -> int:
    return 400 + 100 * len(links) + sum(map(len, links))


def _vote(
    learned: HostEvidence, variable: Variable, address: str, *, gave_more: bool, same: bool
) -> None:
    parameter = learned.parameter(variable.name)
    # A page that prints its token is not quite the same, and yet has nothing more.
    if gave_more or not (same or variable.name.endswith(TOKEN)):
        parameter.mattered()
    else:
        parameter.changed_nothing(variable, keys.digest(address))
