"""What came of a URL, and the words for it.

An outcome's value is its name in the crawl's counts, and its `cause` is stored in the URL's record
and shown to people. Both are part of the stored format, so a value never changes.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class Group(StrEnum):
    FETCHED = "fetched"
    FAILED = "failed"
    #: Kept out by a rule.
    SKIPPED = "skipped"
    #: Set aside unsent, as its host is parked.
    PARKED = "parked"
    #: A guess, such as /sitemap.xml, that led to nothing. It is no failure.
    ABSENT = "absent"

    def because(self, cause: object) -> Outcome:
        """For causes that cannot be listed, such as an exception's name."""
        return Outcome(f"{self}/{cause}")


_GROUPS = {group.value: group for group in Group}


class Outcome(StrEnum):
    PAGE = "fetched/pages"
    REDIRECT = "fetched/redirects"
    IMAGE = "fetched/images"
    VIDEO = "fetched/videos"
    PDF = "fetched/PDFs"
    OTHER_FILE = "fetched/other files"
    SITEMAP = "fetched/sitemaps"
    FEED = "fetched/feeds"

    NO_SUCH_HOST = "failed/no such host"
    DNS_FAILURE = "failed/DNS failure"
    CANNOT_CONNECT = "failed/cannot connect"
    UNTRUSTED_CERTIFICATE = "failed/certificate not trusted"
    TLS_FAILURE = "failed/TLS failure"
    PROXY_FAILURE = "failed/proxy failure"
    TIMEOUT = "failed/timeout"
    CONNECTION_LOST = "failed/connection lost"
    MALFORMED = "failed/malformed response"
    TOO_MANY_REDIRECTS = "failed/too many redirects"
    PAGE_TOO_LARGE = "failed/too large"
    SPIDER_ERROR = "failed/error in the spider"
    PIPELINE_ERROR = "failed/error in a pipeline"
    DAMAGED_ARCHIVE = "failed/the archive is damaged"
    NOT_A_SITEMAP = "failed/not a sitemap"
    NOT_A_URL = "failed/not an http or https URL"
    NOT_A_FILE = "failed/an HTML page, not a file"
    NOT_A_SEGMENT = "failed/a segment is an HTML page"

    OUT_OF_SCOPE = "skipped/out of scope"
    URL_TOO_LONG = "skipped/URL too long"
    TOO_DEEP = "skipped/deeper than max_depth"
    DENIED = "skipped/matches deny"
    NOT_ALLOWED = "skipped/does not match allow"
    ROBOTS_TXT = "skipped/robots.txt"
    PRIVATE_ADDRESS = "skipped/private address"
    TRAP = "skipped/trap"
    IGNORED_PARAMETER = "skipped/ignored parameter"
    FRUITLESS_SITEMAPS = "skipped/fruitless sitemaps"
    FRUITLESS_FEEDS = "skipped/fruitless feeds"
    UNWANTED_IMAGE = "skipped/unwanted images"
    UNWANTED_VIDEO = "skipped/unwanted video"
    UNWANTED_PDF = "skipped/unwanted pdf"
    UNWANTED_FILE = "skipped/unwanted files"
    FILE_TOO_LARGE = "skipped/too large"
    NOT_MEDIA = "skipped/not media"
    BY_MIDDLEWARE = "skipped/by a middleware"
    NOT_ASKED_FOR = "skipped/not asked for"
    NOT_ARCHIVED = "skipped/not in the archive"
    STOPPING = "skipped/the crawl is stopping"
    BAD_SEED = "skipped/bad seeds"
    BAD_PUSHED_SEED = "skipped/bad pushed seeds"

    LEASE_RAN_OUT = "parked/the lease ran out"
    SPIDER_CHANGED = "parked/the spider has changed"
    SCRIPTS_FAILED = "parked/its scripts or data did not load"

    NO_SITEMAP = "absent/no sitemap is there"

    def __init__(self, value: str) -> None:
        group, _, self.cause = value.partition("/")
        self.group = _GROUPS.get(group, Group.FAILED)

    @classmethod
    def _missing_(cls, value: Any) -> Outcome:
        """An unlisted outcome is made each time, and not kept, as sites can cause any number."""
        outcome = str.__new__(cls, value)
        outcome._name_, outcome._value_ = "UNLISTED", value
        cls.__init__(outcome, value)
        return outcome

    @staticmethod
    def http_error(status: int) -> Outcome:
        return Group.FAILED.because(f"HTTP {status}")


#: Where each kind of document is counted.
COUNTED = {"page": Outcome.PAGE, "image": Outcome.IMAGE, "video": Outcome.VIDEO, "pdf": Outcome.PDF}

_OVERRIDE = "Resume with -a trust=REGEX or -a traps=off to fetch it."
#: What `webcrawl why` adds. {} is the pattern or parameter that a trap was known by.
EXPLANATIONS = {
    Outcome.TRAP: "The pattern {} has stopped giving new content. " + _OVERRIDE,
    Outcome.IGNORED_PARAMETER: "{} does not change the page, which is fetched already. "
    + _OVERRIDE,
    Outcome.ROBOTS_TXT: "The site's robots.txt disallows it.",
    Outcome.PRIVATE_ADDRESS: "Its host has a private address, outside ALLOWED_NETWORKS.",
    Outcome.URL_TOO_LONG: "It is longer than URLLENGTH_LIMIT.",
    Outcome.FRUITLESS_SITEMAPS: "Too many of the host's sitemaps in a row have listed nothing "
    "more.",
    Outcome.FRUITLESS_FEEDS: "Too many of the host's feeds in a row have listed nothing new.",
}


def by_cause(tally: Mapping[str, int], group: str) -> dict[str, int]:
    """The counts of one group of outcomes, or of any other names that start with `group/`."""
    prefix = f"{group}/"
    return {k.removeprefix(prefix): n for k, n in tally.items() if k.startswith(prefix) and n > 0}
