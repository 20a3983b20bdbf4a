"""Matches a URL against robots.txt's path patterns (RFC 9309, sections 2.2.2 and 2.2.3)."""

import re
import zlib
from collections.abc import Iterable
from itertools import compress, count
from urllib.parse import quote_from_bytes

#: Longer lists are kept compressed. Unpacking one costs far less than parsing its file again.
_LONGEST_UNPACKED = 8192
_UNESCAPED = bytes(range(0x21, 0x7F)) + b"\n"
_IRREGULAR_ESCAPE = re.compile(r"%(?![89A-F][0-9A-F])[0-9A-Fa-f]{2}")
_INNER_DOLLAR = re.compile(r"\$(?=.)")


class PathPatterns:
    """The Allow patterns of a group, or its Disallow patterns.

    A file may have tens of thousands, so they are kept as lines of one string, with no object for
    each. Only those whose longest literal part is in a path are tried on it.
    """

    __slots__ = ("_literals", "_patterns")

    def __init__(self, written: Iterable[bytes]) -> None:
        lines = _normalized(b"\n".join(dict.fromkeys(filter(None, written))))
        patterns = _INNER_DOLLAR.sub("%24", lines)
        literals = patterns.replace("$", "")
        if "*" in literals:
            literals = "\n".join([max(line.split("*"), key=len) for line in literals.split("\n")])
        self._patterns, self._literals = _pack(patterns), _pack(literals)

    @property
    def size(self) -> int:
        return len(self._patterns) + len(self._literals)

    def longest_match(self, path: str) -> int:
        """The length of the longest pattern that matches a `path_of`, or 0."""
        likely = list(compress(count(), map(path.__contains__, _unpack(self._literals))))
        patterns = _unpack(self._patterns) if likely else []
        return max((len(patterns[n]) for n in likely if _matches(patterns[n], path)), default=0)


def _pack(lines: str) -> str | bytes:
    return zlib.compress(lines.encode(), 1) if len(lines) > _LONGEST_UNPACKED else lines


def _unpack(kept: str | bytes) -> list[str]:
    return (kept if isinstance(kept, str) else zlib.decompress(kept).decode()).split("\n")


def path_of(url: str) -> str:
    """The path and query of a URL, spelt as patterns are."""
    path = "/" + "".join(url.partition("#")[0].split("/", 3)[3:])
    if "%" in path or not path.isascii() or " " in path:
        path = _normalized(path.encode(errors="replace"))
    return path.replace("*", "%2A").replace("$", "%24")


def _normalized(written: bytes) -> str:
    return _IRREGULAR_ESCAPE.sub(_respell, quote_from_bytes(written, _UNESCAPED))


def _respell(escape: re.Match[str]) -> str:
    """Printable ASCII is written out, unless that would give it a meaning."""
    character = chr(int(escape[0][1:], 16))
    return character if " " < character <= "~" and character not in "/%*$" else escape[0].upper()


def _matches(pattern: str, path: str) -> bool:
    """Each literal part is matched as early as it can be, so there is no backtracking."""
    if pattern.endswith("$"):
        path += "$"  # the path's own are escaped, so "$" can match only at its end
    first, *others = pattern.split("*")
    if not path.startswith(first):
        return False
    position = len(first)
    for part in others:
        if (position := path.find(part, position)) < 0:
            return False
        position += len(part)
    return True
