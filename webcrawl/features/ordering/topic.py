"""How near a page, or a link, is to a topic given in a few words of any language.

There is no dictionary or stemmer: a word matches by its stem, which is what is left without its
last letters. In scripts that are written without spaces, each pair of characters is a word.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import log
from urllib.parse import unquote

from webcrawl import persian
from webcrawl.errors import UserError
from webcrawl.features.ordering.importance import ONE
from webcrawl.lru import MB, memoized

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
# Indic scripts write vowels as marks, which \w leaves out.
_WORD = re.compile(rf"([{_UNSPACED}]+)|(?:(?![{_UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+[+#]*")
_ARABIC_SCRIPT = re.compile("[\u0600-\u06ff]")
_MOST_TERMS = 64
_CHARACTERS_READ = 20_000
#: So many of a long topic's words make a full match.
_ENOUGH_TERMS = 3
#: A word that comes once in so many characters counts half.
_HALF_DENSITY = 600
#: What is left of a page's relevance one link further on.
_INHERITED = 0.4


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return persian.without_accents(persian.fold(text).casefold(), "NFKD")


def _pattern(word: str) -> str:
    if arabic := _ARABIC_SCRIPT.match(word):
        word = word.removeprefix("ال") if len(word) > 4 else word
    if len(word) > 5:
        word = word[: max(5, len(word) - 3)]
    elif len(word) > 3:
        word = word.removesuffix("s")
    stem = re.escape(word)
    if len(word) > 5 or (len(word) > 3 and arabic):  # also in a compound, or after an article
        return stem
    # The lookbehind follows the stem, as a pattern that starts with letters is found much faster.
    start = rf"(?:(?<![^\W\d_]{stem})|(?<=ال{stem}))"
    return stem + start + (r"s?(?![^\W\d_])" if len(word) < 4 and word.isascii() else "")


def _patterns(topic: str) -> list[str]:
    found: list[str] = []
    for match in _WORD.finditer(_fold(topic)):
        if run := match[1]:
            found += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        else:
            found.append(_pattern(match[0]))
    return list(dict.fromkeys(found))


class Topic:
    """Scores pages and links. Words that prove common in the pages that it reads weigh less."""

    def __init__(self, words: str) -> None:
        self.words = words
        self._terms = [re.compile(pattern) for pattern in _patterns(words)]
        if not 0 < len(self._terms) <= _MOST_TERMS:
            raise UserError(f"topic must have from 1 to {_MOST_TERMS} words, not {words[:80]!r}")
        self._matches = memoized(8 * MB)(self._find)
        self._url_matches = memoized(8 * MB)(self._find_in_url)
        #: For each word, about how many pages have used it often. The last is the number of pages.
        self.counts = [0.0] * (len(self._terms) + 1)
        self._update_weights()

    def _update_weights(self) -> None:
        *seen, pages = self.counts
        rarity = [log((pages + 21) / (count + 1)) for count in seen]
        enough = sum(sorted(rarity)[-_ENOUGH_TERMS:])
        self._weights = [weight / enough for weight in rarity]

    def _find(self, text: str) -> frozenset[int]:
        text = _fold(text)
        return frozenset([n for n, term in enumerate(self._terms) if term.search(text)])

    def _find_in_url(self, url: str) -> frozenset[int]:
        return self._find(unquote(url.partition("://")[2]))

    def _coverage(self, matches: frozenset[int]) -> float:
        return min(sum([self._weights[n] for n in matches]), 1.0) if matches else 0.0

    def read(self, title: str, text: str) -> float:
        """A page's relevance, from 0 to 1."""
        text = _fold(text[:_CHARACTERS_READ])
        half = (len(text) + 500) / _HALF_DENSITY
        hits = [len(term.findall(text)) for term in self._terms]
        strengths = [found / (found + half) for found in hits]
        self.counts = [a + b for a, b in zip(self.counts, [*strengths, 1], strict=True)]
        self._update_weights()
        body = min(sum(a * b for a, b in zip(strengths, self._weights, strict=True)), 1.0)
        return 1 - (1 - body) * (1 - 0.7 * self._coverage(self._find(title)))

    def promises(
        self, relevance: float, own_score: int, links: Sequence[str], anchors: Sequence[str]
    ) -> list[int]:
        """The expected relevance of each link of a page, from 0 to ONE.

        A page that is off the topic passes on some of its own score, so the crawl tunnels a few
        links past a relevant page before it turns to the rest.
        """
        inherited = _INHERITED * max(relevance, own_score / ONE)
        matches, url_matches, coverage = self._matches, self._url_matches, self._coverage
        return [
            int(ONE * (inherited + (1 - _INHERITED) * coverage(matches(anchor) | url_matches(url))))
            for url, anchor in zip(links, anchors, strict=True)
        ]
