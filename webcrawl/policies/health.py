"""Tells a bad page from a host that is down, by asking again for a page that has worked.

Such a request is a probe. If it passes, the failures were the pages' own. If it fails, the host
is waited for, and its URLs are not charged for the tries that they lost.
"""

from __future__ import annotations

import re

from msgspec import Struct

from webcrawl.urls import origin_of

#: So many failures in a row call for a probe. It doubles with each probe that passes.
_FAILURES_TO_PROBE, _MOST_DOUBLINGS = 3, 4
_PARTS_KEPT, _LONGEST_URL_KEPT = 4, 500
_FIRST = ""

CHALLENGE = "challenge page"
#: The failures by which a site says that it has had enough of us.
BLOCKS = frozenset({"HTTP 403", "HTTP 429", CHALLENGE})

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
    """Events are ordered by the count of `successes`, as a clock can be set back between runs."""

    #: Pages that it has given: the first, and the latest in each of a few parts of the site.
    good: dict[str, str] = {}
    #: Pages given and probes passed.
    successes: int = 0
    #: The success that last showed the failures before it to be passing ones.
    recovered_at: int = 0
    #: In a row: failures, probes that passed among them, and probes that failed.
    failures: int = 0
    passed: int = 0
    missed: int = 0
    #: When the failures began, and where the last was.
    failing_since: float = 0.0
    failing_part: str = ""
    #: When the present outage was found, and the back-offs since.
    down_since: float = 0.0
    waits: int = 0

    def gave(self, url: str, *, at_retry: bool = False) -> None:
        self.successes += 1
        if at_retry or self.down_since:
            self.recovered_at = self.successes
        if self.failures or self.passed or self.down_since:
            self.clear()
        self.remember(url)

    def clear(self) -> None:
        self.failures = self.passed = self.missed = self.waits = 0
        self.failing_since = self.down_since = 0.0
        self.failing_part = ""

    def resumed(self) -> None:
        """Each run waits afresh."""
        if self.down_since:
            self.recovered_at = self.successes + 1
        self.clear()

    def remember(self, url: str) -> None:
        good = self.good
        if not good:
            good[_FIRST] = url
        elif len(url) <= _LONGEST_URL_KEPT:
            good.pop(part := part_of(url), None)
            good[part] = url
            if len(good) > _PARTS_KEPT:
                # One of the same origin goes first, so that each origin can still be probed.
                older = list(good)[1:-1]
                del good[next((p for p in older if p.startswith(origin_of(url))), older[0])]

    def forget(self, url: str) -> None:
        self.good = {part: page for part, page in self.good.items() if page != url}

    def has_worked_at(self, origin: str) -> bool:
        return any(origin_of(url) == origin for url in self.good.values())

    def failed(self, url: str, now: float) -> bool:
        """True if the failure before it was in the same part of the site."""
        self.failures += 1
        self.failing_since = self.failing_since or now
        before, self.failing_part = self.failing_part, part_of(url)[:_LONGEST_URL_KEPT]
        return before == self.failing_part

    def probe_before(self, url: str, failed_at: int | None) -> str | None:
        """The page to ask for first, if there is no telling whether `url` would get a fair try."""
        run = _FAILURES_TO_PROBE << min(self.passed, _MOST_DOUBLINGS)
        unproven = failed_at is not None and failed_at >= self.successes
        if not (self.missed or self.failures >= run or unproven) or not self.good:
            return None
        part, origin = part_of(url), origin_of(url)
        pages = sorted(
            dict.fromkeys(reversed(self.good.values())),
            key=lambda page: (part_of(page) != part, origin_of(page) != origin),
        )
        return pages[self.missed % len(pages)]

    def probe_passed(self) -> None:
        """The outage is over only if the page that is most like the waiting URL has passed."""
        self.successes += 1
        if self.down_since and not self.missed % self._pages:
            self.recovered_at, self.down_since, self.waits = self.successes, 0.0, 0
        self.failures, self.missed, self.passed = 0, 0, self.passed + 1

    def probe_failed(self, now: float) -> bool:
        """True once the failure is known not to be confined to one part of the site."""
        self.missed += 1
        self.down_since = self.down_since or now
        return self.missed >= min(self._pages, 2)

    def excuses(self, failed_at: int) -> bool:
        """Whether a URL that failed then is owed its tries again."""
        return bool(self.down_since) or failed_at < self.recovered_at

    @property
    def _pages(self) -> int:
        return len(set(self.good.values())) or 1
