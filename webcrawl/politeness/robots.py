"""What one robots.txt file says to one crawler (RFC 9309)."""

import codecs
import math
import re

from webcrawl.lru import size_of
from webcrawl.politeness.robots_paths import PathPatterns, path_of

MAX_BYTES = 512 * 1024


def _record(name: bytes) -> re.Pattern[bytes]:
    """The line break before a record, its name, and as the last group its value."""
    return re.compile(rb"\n[ \t]*+(?:%b)(?:[ \t]*+:|[ \t])(.*)" % name, re.IGNORECASE)


# The usual misspellings and a missing colon are accepted: the site's wish is plain.
_HEADING = _record(rb"(user[-_ ]?agent)|(crawl[-_ ]?delay)")
_ALLOW = _record(rb"allow")
_DISALLOW = _record(rb"dis{1,2}al{1,2}[oa]w|diasllow")
_SITEMAP = _record(rb"site-?maps?")
_COMMENT = re.compile(rb"#.*")
_TO_PLAIN_SPACE = bytes.maketrans(b"\r\v\f", b"\n  ")
# A product token has no digits (section 2.2.1), but a crawler whose name has some is still meant.
_PRODUCT_TOKEN = re.compile(rb"\*(?!\S)|[a-z_-]*")
_WORD = re.compile(rb"[\w-]*")


class RobotsRules:
    """The rules for `agent`, a product token such as "webcrawl"."""

    __slots__ = ("_allowed", "_disallowed", "crawl_delay", "sitemaps", "size")

    def __init__(self, body: bytes, agent: str) -> None:
        text = _lines(body)
        sections = _HEADING.split(text)
        group = _group_for(agent.lower().encode(), sections) or _group_for(b"*", sections)
        rules, self.crawl_delay = group or (b"", 0.0)
        self.sitemaps = [value.decode(errors="replace") for value in _values(_SITEMAP, text)]
        allowed = _values(_ALLOW, rules)
        # As for Google, a folder is allowed along with its index page.
        allowed += [path[:-10] + b"$" for path in allowed if path.endswith(b"/index.html")]
        self._allowed = PathPatterns(allowed)
        self._disallowed = PathPatterns(_values(_DISALLOW, rules))
        #: About how many bytes it takes.
        self.size = 400 + self._allowed.size + self._disallowed.size + size_of(self.sitemaps)

    def allows(self, url: str) -> bool:
        """Whether the normalised `url` may be fetched. The longest rule wins, and then Allow."""
        if not self._disallowed.size:
            return True
        path = path_of(url)
        against = self._disallowed.longest_match(path)
        return (
            not against
            or self._allowed.longest_match(path) >= against
            or path.partition("?")[0] == "/robots.txt"
        )


def _lines(body: bytes) -> bytes:
    """Without comments, and with a line feed before each."""
    head = body[:MAX_BYTES]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    if len(body) > MAX_BYTES:  # half a rule would match more than the whole one
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]
    return b"\n" + _COMMENT.sub(b"", head.lstrip(codecs.BOM_UTF8).translate(_TO_PLAIN_SPACE))


def _values(record: re.Pattern[bytes], text: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, record.findall(text))))


def _group_for(token: bytes, sections: list[bytes]) -> tuple[bytes, float] | None:
    """The rules and delay of all groups that name `token`, in a file split at `_HEADING`."""
    texts, delay = [], 0.0
    takes_rules = takes_delay = after_rule = after_agent = False
    for agent, value, text in zip(sections[1::4], sections[3::4], sections[4::4], strict=True):
        if agent:
            named = _names_agent(value.strip().lower(), token)
            # Only a rule ends a list of agents (section 2.2.4), but a delay is meant for the
            # agents just above it.
            takes_rules = named or (takes_rules and not after_rule)
            takes_delay = named or (takes_delay and after_agent)
            after_rule = False
        elif takes_delay:
            delay = max(delay, _seconds(value))
        has_rule = bool(_DISALLOW.search(text) or _ALLOW.search(text))
        after_rule, after_agent = after_rule or has_rule, bool(agent) and not has_rule
        if takes_rules:
            texts.append(text)
    return (b"".join(texts), delay) if texts else None


def _names_agent(value: bytes, token: bytes) -> bool:
    return any(
        (found := pattern.match(value)) and found[0] == token for pattern in (_PRODUCT_TOKEN, _WORD)
    )


def _seconds(value: bytes) -> float:
    try:
        seconds = float(value)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0
