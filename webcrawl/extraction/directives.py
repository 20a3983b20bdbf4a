"""What a page asks of its readers, in a header or a meta tag: robots rules and refreshes."""

import re
from collections.abc import Iterable

_MAX_CHARS = 4096
_NAMED = re.compile(r"\s*+([a-z][\w-]*+)\s*+:(.*)", re.DOTALL)
_WORD = re.compile(r"[\w-]+")
_TAKES_A_VALUE = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}
_REFRESH = re.compile(r"\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?(.+)", re.IGNORECASE | re.DOTALL)


def robots_directives(values: Iterable[str], agent: str) -> set[str]:
    """The directives for `agent` in values such as "noindex" or "otherbot: noindex, nofollow"."""
    found: set[str] = set()
    for value in values:
        applies = True
        for part in value[:_MAX_CHARS].lower().split(","):
            if named := _NAMED.match(part):
                if named[1] in _TAKES_A_VALUE:
                    continue
                applies, part = named[1] in (agent, "robots"), named[2]
            if applies and ":" not in part:
                found.update(_WORD.findall(part))
    if "none" in found:
        found.update(("noindex", "nofollow"))
    return found


def refresh_target(value: str) -> str | None:
    """The address in a value such as "5; url='/next'", as written."""
    refresh = _REFRESH.match(value)
    if refresh is None:
        return None
    target = refresh[1]
    return target[1:].partition(target[0])[0] if target[0] in "'\"" else target
