"""Tells a bad page from a host that is down, by asking again for a page that has worked.

Such a request is a probe. If it passes, the failures were the pages' own. If it fails, the host
is waited for, and its URLs are not charged for the tries that they lost.
"""

from __future__ import annotations

import re
from typing import Protocol

from msgspec import Struct

from webcrawl.politeness.delays import HostClock, Politeness, strike_for_status
from webcrawl.urls import origin_of

#: So many failures in a row call for a probe. It doubles with each probe that passes.
_FAILURES_TO_PROBE, _MOST_DOUBLINGS = 3, 4
_PAGES_KEPT, _LONGEST_URL_KEPT = 6, 500
#: Tries lost to an outage are given back this often at most, as the URL may be what causes it.
_MOST_REFUNDS = 8
#: Extra tries that a host's blocked URLs share, once one of its failures has proved temporary.
_SPARE_TRIES = 16

CHALLENGE = "challenge page"
#: The failures by which a site blocks the crawler.
BLOCKS = frozenset({"HTTP 403", "HTTP 429", CHALLENGE})
_OVERLOADS = frozenset({"HTTP 429", "HTTP 503"})
_RATE_LIMITS = BLOCKS | _OVERLOADS

_CHALLENGE_HEADERS = frozenset({b"cf-mitigated", b"x-amzn-waf-action", b"x-vercel-mitigated"})
_LARGEST_CHALLENGE, _TITLE_WITHIN = 64 * 1024, 2048
_CHALLENGE_TITLES = re.compile(
    "just a moment|one moment, please|attention required|checking your browser|ddos-guard"
    "|(?:human|bot|robot) (?:verification|check)|are you (?:a )?(?:human|robot)"
    "|(?:please )?verify (?:that )?you are (?:a )?human|pardon our interruption"
    "|client challenge|making sure you.{1,6}re not a bot|access denied|captcha<|security check<"
    "|transferring to the website|در حال انتقال به سایت|در حال بررسی مرورگر".encode(),
    re.IGNORECASE,
)


def status_failure(status: int) -> str | None:
    """The cause to give, if an answer with this status may say more of the host than the page."""
    return f"HTTP {status}" if status == 403 or strike_for_status(status) else None


def is_challenge(headers: dict[bytes, list[bytes]], body: bytes) -> bool:
    """Whether a bot check has come in place of the page. Some come with status 200."""
    if not _CHALLENGE_HEADERS.isdisjoint(headers):
        return True
    start = body.find(b"<title>", 0, _TITLE_WITHIN) if len(body) < _LARGEST_CHALLENGE else -1
    return start >= 0 and bool(_CHALLENGE_TITLES.match(body, start + len(b"<title>")))


def part_of(url: str) -> str:
    """The origin with the first folder of the path, which tend to fail together."""
    root = url.index("/", 8) + 1
    folder, _, rest = url[root:].partition("?")[0].partition("/")
    return url[: root + len(folder)] if rest else url[:root]


class Health(Struct, array_like=True, omit_defaults=True, gc=False):
    """One host's recent successes and failures, from which its probes are chosen.

    Events are ordered by the count of `successes`, as a clock can be set back between runs.
    """

    #: Pages to probe, each with its `part_of`: the first, then the latest two of a few parts.
    good: list[tuple[str, str]] = []
    #: Pages given and probes passed, and the time of the last.
    successes: int = 0
    worked_at: float = 0.0
    #: `successes` at the last page, and at the last probe, that proved earlier failures temporary.
    recovered_at: int = 0
    restored_at: int = 0
    #: In a row: failures, probes that passed among them, and probes that failed.
    failures: int = 0
    probes_passed: int = 0
    probes_failed: int = 0
    #: When those failures began, where the last was, and its cause.
    failing_since: float = 0.0
    failing_part: str = ""
    cause: str = ""
    #: When the present outage was found, and the back-offs since.
    down_since: float = 0.0
    waits: int = 0
    #: Further tries for blocked URLs: a rate limit may block one twice and let the next through.
    spare_tries: int = _FAILURES_TO_PROBE

    def gave(self, url: str, now: float, *, at_retry: bool = False) -> None:
        self.successes, self.worked_at = self.successes + 1, now
        if at_retry or self.down_since:
            self.recovered_at, self.spare_tries = self.successes, _SPARE_TRIES
        if self.failures or self.probes_passed or self.down_since:
            self.clear()
        self.remember(url)

    def clear(self) -> None:
        self.failures = self.probes_passed = self.probes_failed = self.waits = 0
        self.failing_since = self.down_since = 0.0
        self.failing_part = self.cause = ""

    def resumed(self) -> None:
        """Each run waits afresh."""
        if self.down_since:
            self.restored_at = self.successes + 1
        self.clear()

    def remember(self, url: str) -> None:
        good, part = self.good, part_of(url)
        if not good:  # a home page is often cached, so it stands for no part of the site
            good.append((url, ""))
        elif len(url) <= _LONGEST_URL_KEPT and (url, part) not in good and url != good[0][0]:
            older = [page for page in good if page[1] == part][:-1]
            if not older and len(good) >= _PAGES_KEPT:
                # One of the same origin goes first, so that each origin can still be probed.
                origin = origin_of(url) + "/"
                older = [page for page in good if page[1].startswith(origin)] or good[1:]
            if older:
                good.remove(older[0])
            good.append((url, part))

    def forget(self, url: str) -> None:
        self.good = [page for page in self.good if page[0] != url]

    def has_worked_at(self, origin: str) -> bool:
        return any(origin_of(url) == origin for url, _ in self.good)

    def count_failure(self, url: str, cause: str, now: float) -> bool:
        """True if the failure before it was in the same part of the site."""
        self.failing_since = self.failing_since if self.failures else now
        self.failures, self.cause = self.failures + 1, cause
        before, self.failing_part = self.failing_part, part_of(url)[:_LONGEST_URL_KEPT]
        return before == self.failing_part

    def probe_before(self, url: str, failed_at: int | None) -> str | None:
        """The page to probe before `url` is fetched, if the host may be down."""
        run = _FAILURES_TO_PROBE << min(self.probes_passed, _MOST_DOUBLINGS)
        unproven = failed_at is not None and (failed_at >= self.successes or self.down_since)
        if not (self.probes_failed or self.failures >= run or unproven) or not self.good:
            return None
        return self._nearest_pages(url)[self.probes_failed % len(self.good)][0]

    def _nearest_pages(self, url: str) -> list[tuple[str, str]]:
        part, origin = part_of(url), origin_of(url)
        latest_first = self.good[::-1]
        return sorted(latest_first, key=lambda p: (p[1] != part, origin_of(p[0]) != origin))

    def probe_passed(self, url: str, now: float) -> None:
        """An outage is over only if the page was from the part that is most like `url`."""
        self.successes, self.worked_at = self.successes + 1, now
        pages, index = self._nearest_pages(url), self.probes_failed % len(self.good)
        if self.down_since and pages[index][1] == pages[0][1]:
            self.restored_at, self.down_since, self.waits = self.successes, 0.0, 0
            self.spare_tries = _SPARE_TRIES
            if index:  # the one before it may be a page that has gone bad
                self.forget(pages[0][0])
        self.failures, self.probes_failed, self.probes_passed = 0, 0, self.probes_passed + 1

    def probe_failed(self, url: str, now: float) -> bool:
        """True once the failure is known not to be confined to one part of the site."""
        self.probes_failed += 1
        self.down_since = self.down_since or now
        parts = {part for _, part in self._nearest_pages(url)[: self.probes_failed]}
        return len(parts) > 1 or self.probes_failed >= len(self.good)

    def excuses(self, failures: int, failed_at: int) -> bool:
        """Whether a URL that has failed is owed its tries again."""
        after_outage = failed_at < self.restored_at and failures < _MOST_REFUNDS
        return after_outage or failed_at < self.recovered_at

    def take_spare_try(self, failures: int) -> bool:
        """Until a failure has proved temporary, no URL gets more than one."""
        has_passed = self.recovered_at + self.restored_at > 0
        is_given = self.spare_tries > 0 and (failures < 2 or has_passed)
        self.spare_tries -= is_given
        return is_given


class HostLike(Protocol):
    politeness: Politeness
    clock: HostClock
    health: Health


def note_failure(
    host: HostLike, url: str, cause: str, strike: float, now: float, *, first_try: bool
) -> None:
    """A failure with no `strike` does not snooze the host."""
    politeness, clock, health = host.politeness, host.clock, host.health
    same_part = health.count_failure(url, cause, now)
    if cause in _OVERLOADS and health.failures == 1 and clock.asked_until < now:
        politeness.slow_down(clock, 1.25)
    if strike and health.good:
        politeness.back_off(clock, now, 1)
    elif strike:
        politeness.failed(clock, now, strike, cause, one_part=same_part and first_try)


def note_probe(host: HostLike, url: str, cause: str | None, now: float, *, first_try: bool) -> None:
    """`url` is the one that has waited for the probe, and `cause` is None if that passed."""
    politeness, clock, health = host.politeness, host.clock, host.health
    if cause is None:
        is_suspect = not first_try or health.down_since or health.cause == "HTTP 429"
        if is_suspect and health.cause in _RATE_LIMITS:
            # The page gets the wait that the probe had, or a rate limit would block it.
            politeness.snooze(clock, now, min(now - health.worked_at, politeness.max_delay))
        health.probe_passed(url, now)
        return
    if cause in BLOCKS and not health.down_since and clock.asked_until < now:
        politeness.slow_down(clock, 2)
    # Where one part is down, the other parts' URLs are all tried before any long wait.
    if health.probe_failed(url, now) or not first_try:
        wait_out(host, cause, now)


def wait_out(host: HostLike, cause: str, now: float) -> None:
    health = host.health
    health.down_since, health.waits = health.down_since or now, health.waits + 1
    host.politeness.wait_out(host.clock, now, health.down_since, health.waits, cause)
