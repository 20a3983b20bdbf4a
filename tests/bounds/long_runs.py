"""Looks for a text on which a pattern's time grows faster than the text does."""

import re
import signal
import string
import time
from collections import deque
from functools import cache
from re import _compiler, _parser
from typing import NamedTuple

#: One or two of each class of character.
CLASSES = "0۵aAfبک字 \t\n\r\xa0\u200c\u0301\u064b" + string.punctuation
_ALPHABET = CLASSES + string.ascii_letters + string.digits + "\0\x80\xff\ufb50\ud800"
_ENDS = ("", "\1", "x", " \1", "\nwxyz 0\1")
_SHORT, _GROWTH = 1200, 16
#: Linear time grows by 16, and quadratic time by 256.
_MOST_GROWTH = 80
_CONFIRMED = 3
#: In seconds.
_MEASURABLE, _PATIENCE = 0.01, 2.0


class Run(NamedTuple):
    start: str
    unit: str
    end: str

    def text(self, length):
        return self.start + self.unit * (length // len(self.unit)) + self.end


def slow_run(pattern, method, rng, tries):
    """A run on which the pattern's time is not linear, or None."""

    def use(text):
        as_bytes = isinstance(pattern.pattern, bytes)
        found = getattr(pattern, method)(text.encode("latin-1", "replace") if as_bytes else text)
        if method == "finditer":
            deque(found, maxlen=0)

    times = {}
    for run in dict.fromkeys(_runs(pattern, rng, tries)):
        times[run] = _seconds(use, run.text(_SHORT))
        if times[run] >= _PATIENCE:
            return run
    slowest = sorted(times, key=times.get)[-_CONFIRMED:]
    return next((run for run in slowest if grows_too_fast(use, run)), None)


def grows_too_fast(use, run, length=_SHORT):
    """It has to show three times over, so that a disturbed measurement counts for nothing."""
    for _ in range(3):
        short, long = (_seconds(use, run.text(n)) for n in (length, length * _GROWTH))
        if long < min(max(short * _MOST_GROWTH, _MEASURABLE), _PATIENCE):
            return False
    return True


def _give_up(*_):
    raise TimeoutError


def _seconds(use, text):
    """Of this thread's CPU time, and at most about `_PATIENCE`."""
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
    began = time.thread_time()
    try:
        use(text)
        return time.thread_time() - began
    except TimeoutError:
        return _PATIENCE
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _runs(pattern, rng, tries):
    """Each class alone, and then texts that nearly match, with a part of them repeated."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    for character in CLASSES:
        yield Run("", character, "\1")
    for _ in range(tries):
        sample = _sample(tree, rng, {}) or rng.choice(CLASSES)
        cut = rng.randrange(len(sample))
        start, rest, end = sample[:cut], sample[cut:], rng.choice(_ENDS)
        yield rng.choice(
            [
                Run(start, rest[0], end),
                Run(start, rest[: rng.randint(1, 6)], end),
                Run(start, rng.choice(CLASSES), end),
                Run("", start + rest[0], end),
                Run(start, rest[:-1] or rest, end),
                Run("", start + rng.choice(CLASSES), end),
            ]
        )


def _sample(tree, rng, groups):
    """A random text that the parsed pattern would match, but for its assertions."""
    pieces = []
    for operation, value in tree:
        match operation.name:
            case "LITERAL":
                pieces.append(chr(value))
            case "IN" | "NOT_LITERAL" | "ANY":
                members = _members(operation, tuple(value) if type(value) is list else value)
                pieces.append(rng.choice(members))
            case "BRANCH":
                pieces.append(_sample(rng.choice(value[1]), rng, groups))
            case "SUBPATTERN":
                groups[value[0]] = _sample(value[-1], rng, groups)
                pieces.append(groups[value[0]])
            case "GROUPREF":
                pieces.append(groups.get(value, ""))
            case "ATOMIC_GROUP":
                pieces.append(_sample(value, rng, groups))
            case "ASSERT" | "ASSERT_NOT" if rng.random() < 0.5:
                pieces.append(_sample(value[1], rng, groups))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, part = value
                count = min(least + rng.choice([0, 1, 1, 2]), most)
                pieces += (_sample(part, rng, groups) for _ in range(count))
    return "".join(pieces)


@cache
def _members(operation, value):
    one = _compiler.compile(_parser.SubPattern(_parser.State(), [(operation, value)]), re.UNICODE)
    named = []
    for kind, member in value if operation.name == "IN" else ():
        if kind.name in ("LITERAL", "RANGE"):
            named.append(chr(member if kind.name == "LITERAL" else member[0]))
    return [c for c in [*_ALPHABET, *named] if one.match(c)] or ["\1"]
