"""What one robots.txt file says to one crawler (RFC 9309)."""

import codecs
import math
import re
from dataclasses import dataclass, field
from urllib.parse import quote_from_bytes

from protego import Protego

MAX_BYTES = 512 * 1024

# The usual misspellings and a missing colon are accepted: the site's wish is plain.
_RECORD = re.compile(
    rb"""\s*+(?:
        (?P<agent>user[-_ ]?agent) | (?P<allow>allow) | (?P<disallow>dis{1,2}al{1,2}[oa]w|diasllow)
        | (?P<delay>crawl[-_ ]?delay) | (?P<sitemap>site-?maps?)
    )(?:\s*+:|\s)""",
    re.IGNORECASE | re.VERBOSE,
)
# A product token has no digits (section 2.2.1), but a crawler whose name has some is still meant.
_PRODUCT_TOKEN = re.compile(rb"\*(?!\S)|[a-z_-]*")
_WORD = re.compile(rb"[\w-]*")
_PRINTABLE = bytes(range(0x21, 0x7F))


@dataclass
class _Group:
    """The merged records of all the groups that name one agent."""

    named: bool = False
    rules: list[str] = field(default_factory=list)
    delay: float = 0.0


class RobotsRules:
    """The rules for `agent`, a product token such as "webcrawl".

    Protego matches the paths. Groups are chosen here, because Protego matches agents by prefix
    and takes time in proportion to agents times rules.
    """

    __slots__ = ("_matcher", "crawl_delay", "sitemaps")

    def __init__(self, body: bytes, agent: str) -> None:
        records = _records(body)
        group = _group_for(agent.lower().encode(), records)
        if not group.named:
            group = _group_for(b"*", records)
        self.crawl_delay = group.delay
        self.sitemaps = [
            value.decode(errors="replace") for name, value in records if name == "sitemap" and value
        ]
        self._matcher = None
        if any(rule.startswith("disallow") for rule in group.rules):
            self._matcher = Protego.parse("\n".join(["user-agent:*", *dict.fromkeys(group.rules)]))

    def allows(self, url: str) -> bool:
        """Whether the normalised `url` may be fetched."""
        return self._matcher is None or self._matcher.can_fetch(url, "*")


def _records(body: bytes) -> list[tuple[str | None, bytes]]:
    head = body[:MAX_BYTES]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    if len(body) > MAX_BYTES:  # half a rule would match more than the whole one
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]
    return [
        (record.lastgroup, line[record.end() :].partition(b"#")[0].strip())
        for line in head.lstrip(codecs.BOM_UTF8).splitlines()
        if (record := _RECORD.match(line))
    ]


def _group_for(token: bytes, records: list[tuple[str | None, bytes]]) -> _Group:
    group = _Group()
    takes_rules = takes_delay = after_rule = False
    previous = None
    for name, value in records:
        if name == "agent":
            named = _names(value.lower(), token)
            group.named |= named
            # Only a rule ends a list of agents (section 2.2.4), but a delay is meant for the
            # agents just above it.
            takes_rules = named or (takes_rules and not after_rule)
            takes_delay = named or (takes_delay and previous == "agent")
            after_rule = False
        elif name == "delay":
            if takes_delay:
                group.delay = max(group.delay, _seconds(value))
        elif name == "sitemap":
            continue
        else:
            after_rule = True
            if takes_rules and value:
                group.rules.append(f"{name}:{quote_from_bytes(value, _PRINTABLE)}")
        previous = name
    return group


def _names(value: bytes, token: bytes) -> bool:
    return any(
        (found := pattern.match(value)) and found[0] == token for pattern in (_PRODUCT_TOKEN, _WORD)
    )


def _seconds(value: bytes) -> float:
    try:
        seconds = float(value)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0
