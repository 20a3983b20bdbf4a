"""Whether a page says anything that its host has not said before."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from itertools import islice
from urllib.parse import unquote

from rbloom import Bloom
from xxhash import xxh3_64_intdigest

from webcrawl.features.traps.sketches import Sketch
from webcrawl.urls import is_token


class Yield(Enum):
    NEW = auto()
    #: The same words with other figures, images or outside links: a price list, a gallery.
    VARIED = auto()
    #: A duplicate where honest sites have them, such as an untranslated page.
    COPY = auto()
    #: New only in that it repeats its URL, a date or a token.
    ECHO = auto()
    NOTHING = auto()


_GENERATION = 1_500_000
#: A decision takes a long run of pages, so a few wrong answers do no harm.
_FALSE_POSITIVES = 0.03
_SENTENCES_KEPT = 400
_SENTENCES_READ = 200
_LABEL_WORDS = 12
_FILTER_PARAMETERS = 3

_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")
# Tried only where a number starts or a time ends, or a run of digits would take quadratic time.
_CLOCK = re.compile(r"(?:(?<!\d)|(?<=:\d\d))\d++:\d\d(?::\d\d)?")
_DATE_PART = re.compile(r"\d\d?(?:st|nd|rd|th)?|(?:1[34]|19|20)\d\d")
_CALENDAR_WORDS = """
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec am pm
    monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun
    فروردین اردیبهشت خرداد تیر مرداد شهریور مهر آبان آذر دی بهمن اسفند
    شنبه یکشنبه دوشنبه سه چهارشنبه پنجشنبه پنج یک جمعه
"""
_CALENDAR = frozenset(_CALENDAR_WORDS.split())


class Memory:
    """Hashes that were seen lately, in a fixed 3 MB. What is forgotten only looks new again."""

    def __init__(self) -> None:
        self._young, self._old = (Bloom(_GENERATION, _FALSE_POSITIVES) for _ in range(2))
        self._count = 0

    def __contains__(self, key: int) -> bool:
        return key in self._young or key in self._old

    def add(self, keys: list[int]) -> None:
        self._young.update(keys)
        self._count += len(keys)
        if self._count > _GENERATION:
            self._young, self._old, self._count = self._old, self._young, 0
            self._young.clear()


class NoveltyJudge:
    """`site` is a number that keeps one host's sentences apart from another's."""

    def __init__(self) -> None:
        self._memory = Memory()

    def judge(self, site: int, url: str, sketch: Sketch, *, repeats_another: bool) -> Yield:
        memory = self._memory
        keys = [site ^ value for value in sketch.hashes]
        unseen = (s for s, key in zip(sketch.sentences, keys, strict=True) if key not in memory)
        verdict = self._read(site, url, unseen)
        # Its original was read in another run or on another host, so nothing can be told.
        forgotten = repeats_another and 2 * sum(map(memory.__contains__, keys)) < len(keys)
        if forgotten and verdict is Yield.NEW:
            verdict = Yield.COPY
        # A long page that is new leaves only its start, or it would push out many others.
        memory.add(keys[:_SENTENCES_KEPT] if verdict is Yield.NEW else keys)
        return verdict

    def _read(self, site: int, url: str, unseen: Iterable[bytes]) -> Yield:
        """A page with anything to say is usually settled by its first sentence."""
        verdict, figures = Yield.NOTHING, set[str]()
        target = url[url.index("/", 8) :]
        echoes = set(_WORD.findall(unquote(target).lower()))
        # Filters combine without end, so the heading that names them is judged word by word.
        is_filtered = target.count("=") >= _FILTER_PARAMETERS
        for sentence in islice(unseen, _SENTENCES_READ):
            verdict, text = Yield.ECHO, sentence.decode(errors="replace")
            words = [word for word in _WORD.findall(text) if word not in echoes]
            if _DIGIT.search(text):
                timeless = set(_WORD.findall(_CLOCK.sub("", text))) - echoes
                figures.update(filter(_is_figure, timeless))
                words = [word for word in words if not (word[0].isdigit() or is_token(word))]
            words = [word for word in words if word not in _CALENDAR]
            parts = words if is_filtered and len(words) <= _LABEL_WORDS else [" ".join(words)]
            if words and self._any_new(site, map(str.encode, parts)):
                return Yield.NEW
        return Yield.VARIED if len(figures) > 1 else verdict

    def shows_more(self, site: int, images: Iterable[str], outside_links: Iterable[str]) -> bool:
        """Whether a page with no new text has an image or a link out that is new to its host."""
        # Share buttons and counters repeat the page's URL, or a token, in their query.
        names = [link.partition("?")[0] for link in outside_links]
        names += [name for name in images if not any(map(is_token, _WORD.findall(_query(name))))]
        return self._any_new(site, [name.encode(errors="replace") for name in names])

    def _any_new(self, site: int, texts: Iterable[bytes]) -> bool:
        keys = [site ^ xxh3_64_intdigest(text) for text in texts]
        found = not all(map(self._memory.__contains__, keys))
        self._memory.add(keys)
        return found


def _is_figure(word: str) -> bool:
    return word[0].isdigit() and not _DATE_PART.fullmatch(word) and not is_token(word)


def _query(url: str) -> str:
    return url.partition("?")[2]
