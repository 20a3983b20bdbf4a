"""A MinHash sketch of a text: the least hashes of its sentences (Broder, 1997).

Hashing sentences costs a fifteenth of hashing words. A text with few sentences is short, or
has no punctuation, and is sketched by runs of words.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from string import ascii_lowercase, ascii_uppercase

from xxhash import xxh3_64_intdigest

#: The share of sentences, out of those in either text, that near duplicates have in common.
NEAR = 0.8

_HASHES_KEPT = 48
_FEWEST_SENTENCES = 10
_MOST_WORDS = 2000
_LONGEST_TEXT = 1_000_000
_BAND_STARTS = (0, 2**64 // 3, 2**65 // 3)
_SPLIT_AND_LOWER = bytes.maketrans(
    f".!?|\r{ascii_uppercase}".encode(), f"\n\n\n\n\n{ascii_lowercase}".encode()
)
_OTHER_STOPS = [stop.encode() for stop in "。؟۔।"]


class Sketch:
    __slots__ = ("features", "hashes", "sentences")

    def __init__(self, text: bytes) -> None:
        if len(text) > _LONGEST_TEXT:
            text = text[: _LONGEST_TEXT // 2] + text[-_LONGEST_TEXT // 2 :]
        if not text.isascii():
            for stop in _OTHER_STOPS:
                text = text.replace(stop, b"\n")
        text = text.translate(_SPLIT_AND_LOWER)
        #: The sentences in lower case, and the hash of each.
        self.sentences = list(filter(None, map(bytes.strip, text.split(b"\n"))))
        self.hashes = features = list(map(xxh3_64_intdigest, self.sentences))
        if len(features) < _FEWEST_SENTENCES:
            words = text.split()
            if 3 < len(words) <= _MOST_WORDS:
                runs = zip(words, words[1:], words[2:], strict=False)
                features = list(map(xxh3_64_intdigest, map(b" ".join, runs)))
        self.features = sorted(set(features))

    def bands(self) -> list[int]:
        """Keys for an LSH index. A text of similarity s has the same key about s² of the time."""
        features, count = self.features, len(self.features)
        starts = {bisect_left(features, start) % count for start in _BAND_STARTS}
        return [(features[at] * 3 + features[(at + 1) % count]) % 2**64 for at in starts]

    def packed(self) -> bytes:
        return array("Q", self.features[:_HASHES_KEPT]).tobytes()

    def similarity(self, packed: bytes) -> float:
        """An estimate of the Jaccard index."""
        ours, theirs = set(self.features[:_HASHES_KEPT]), set(array("Q", packed))
        least = sorted(ours | theirs)[:_HASHES_KEPT]
        return len(ours.intersection(theirs, least)) / len(least)
