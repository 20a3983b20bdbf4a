"""What to type into a search box next."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from heapq import nlargest

from msgspec import Struct

from webcrawl.persian import ascii_digits, fold

_MOST_WORDS, _MOST_SEEDS, _MOST_NUMBERS = 3000, 100, 300
_CHARACTERS_READ = 20_000
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
# Scripts without spaces are cut into pairs. Vowel signs and the half-space are part of a word.
_WORD = re.compile(
    rf"[{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}]"
    rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0980-\u0dff]|\u200c(?=\w))++"
)
_LONGEST_WORD = 24
_YEAR = re.compile(r"(?<!\d)(?:1[3-9]|20)\d\d(?!\d)")
_POSTCODE = re.compile(r"(?<!\d)\d{5}(?!\d)")
#: Where to start when the site shows none. Years are Gregorian and Solar Hijri.
_SOME_YEARS = "2020 1400 2010 1390 2000 1990 1380 1975 1360 1950 1900"
_SOME_POSTCODES = "10001 60601 90012 77002 30303 98101 10115 75001 28001 80331"
#: For a page with next to no text. Single letters serve a search by prefix.
_COMMON_WORDS = {"fa": "از در با و ا م ب", "ar": "في من على ا م", "": "the of in and a s de"}


def words_in(text: str) -> list[str]:
    """In the site's own spelling, which its search is sure to match."""
    found = _WORD.findall(text[:_CHARACTERS_READ].lower().replace("i\u0307", "i"))
    return [word for word in found if len(word) <= _LONGEST_WORD]


def telling_words(text: str, language: str | None) -> list[str]:
    """A page's most frequent words and its numbers, to begin a search with."""
    counts = Counter(words_in(text))
    own = nlargest(40, counts, key=lambda word: counts[word] * min(len(word), 4))
    common = _COMMON_WORDS.get((language or "")[:2], _COMMON_WORDS[""]).split()
    mixed = [word for pair in zip(own, common, strict=False) for word in pair]
    text = ascii_digits(text[:_CHARACTERS_READ])
    numbers = _YEAR.findall(text)[:5] + _POSTCODE.findall(text)[:5]
    return list(dict.fromkeys(mixed + own + common + numbers))


class Keywords(Struct, array_like=True):
    """Chooses the words for one text box, and never the same one twice.

    A word with more matches than the site will list brings the same first records again, and a
    rare word brings few. So the best word is one that about fills a result list, and the results
    so far show how frequent such a word is.
    """

    #: Words from the site's ordinary pages.
    seeds: list[str] = []
    #: For each untried word, how many of the records found have it.
    counts: dict[str, int] = {}
    tried: set[str] = set()
    #: The count that the next word should be nearest to.
    target: float = 4

    def suggest(self, words: Iterable[str]) -> None:
        offered = [word for word in words if not word.isdigit() and fold(word) not in self.tried]
        self.seeds = list(dict.fromkeys(offered + self.seeds))[:_MOST_SEEDS]

    def learn(self, texts: Iterable[str]) -> None:
        counts = self.counts
        for text in texts:
            for word in dict.fromkeys(words_in(text)):
                counts[word] = counts.get(word, 0) + 1
        if len(counts) > _MOST_WORDS:
            untried = (word for word in reversed(counts) if word not in self.tried)
            kept = nlargest(_MOST_WORDS * 3 // 4, untried, key=counts.__getitem__)
            self.counts = {word: counts[word] for word in kept}

    def adjust(self, *, overflowed: bool) -> None:
        most = max(self.counts.values(), default=1)
        self.target = max(1, min(self.target * (0.9 if overflowed else 1.15), most))

    def from_site(self) -> str | None:
        while self.seeds:
            if self._is_new(word := self.seeds.pop(0)):
                return word
        return None

    def from_results(self) -> str | None:
        counts, target = self.counts, self.target
        while counts:
            # Many searches refuse very short words.
            word = min(counts, key=lambda w: abs(counts[w] - target) + target * (len(w) < 3))
            del counts[word]
            if self._is_new(word):
                return word
        return None

    def _is_new(self, word: str) -> bool:
        is_new = fold(word) not in self.tried
        self.tried.add(fold(word))
        return is_new


class Numbers(Struct, array_like=True):
    """For a box that takes a year or a postcode: those seen, and the neighbours of good ones."""

    digits: int
    waiting: list[str] = []
    tried: set[str] = set()

    @classmethod
    def of(cls, digits: int) -> Numbers:
        return cls(digits, (_SOME_YEARS if digits == 4 else _SOME_POSTCODES).split())

    def learn(self, texts: Iterable[str]) -> None:
        pattern = _YEAR if self.digits == 4 else _POSTCODE
        self._add(pattern.findall(ascii_digits(" ".join(texts))))

    def succeeded(self, value: str) -> None:
        self._add([str(int(value) + step).zfill(self.digits) for step in (1, -1, 2, -2)])

    def _add(self, values: list[str]) -> None:
        fresh = [value for value in values if value not in self.tried]
        self.waiting = list(dict.fromkeys(fresh + self.waiting))[:_MOST_NUMBERS]

    def take(self) -> str | None:
        if not self.waiting:
            return None
        self.tried.add(value := self.waiting.pop(0))
        return value
