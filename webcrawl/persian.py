"""One spelling for Persian text, whichever keyboard or program it came from."""

import re
import unicodedata
from typing import Literal

_LETTERS = {"ي": "ی", "ى": "ی", "ك": "ک", "\u0640": ""}  # the last only stretches a word
_VARIANT = re.compile(f"[{''.join(_LETTERS)}]")
_PRESENTATION_FORMS = re.compile("[\ufb50-\ufdef\ufdfc\ufe70-\ufefc]+")
_INVISIBLE = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_IDLE_HALF_SPACE = re.compile(r"(?<!\S)\u200c+|(?<!\u200c)\u200c++(?!\S)|(?<=\u200c)\u200c+")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_VOWEL_MARKS = re.compile("[\u064b-\u065f\u0670]")
_ACCENTS = re.compile("[\u0300-\u036f]+")
#: Every character that is a combining mark, or decomposes to one, is in this class.
_MANY_MARKS = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){30}")
_LOOKALIKES = str.maketrans("أإٱآؤئۀة\u200c", "ااااویهه ")
_ONLY_PERSIAN = re.compile("[پچژگکی۰-۹\u200c]")
_ONLY_ARABIC = re.compile(r"[ةإ]|\b(?:في|على|إلى|التي|الذي)\b")


def strip_invisible(text: str) -> str:
    """Drop direction marks, soft hyphens and zero-width spaces. The half-space is kept."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def normalize(text: str) -> str:
    """The text as it should have been typed: Persian ی and ک, plain letters, no stray marks."""
    if text.isascii():
        return text
    text = _PRESENTATION_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _VARIANT.sub(lambda letter: _LETTERS[letter[0]], strip_invisible(text))
    return _IDLE_HALF_SPACE.sub("", text) if "\u200c" in text else text


def ascii_digits(text: str) -> str:
    """Persian, Arabic-Indic and all other decimal digits as 0 to 9."""
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def fold(text: str) -> str:
    """A form for matching, not for showing: it also drops vowel marks, hamzas and half-spaces."""
    if text.isascii():
        return text
    return _VOWEL_MARKS.sub("", ascii_digits(normalize(text))).translate(_LOOKALIKES)


def without_accents(text: str, form: Literal["NFD", "NFKD"]) -> str:
    """Also for matching, in any script. `form` says how far letters are taken apart."""
    # Normalising sorts each run of marks in quadratic time, so runs are broken (as in UAX #15).
    text = _MANY_MARKS.sub(r"\g<0> ", text)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize(form, text)))


def is_arabic(text: str, language: str | None = None) -> bool:
    """Whether ي and ك are this text's own letters, which `normalize` would misspell."""
    if language in ("ar", "ps", "ug", "sd"):
        return True
    return language != "fa" and bool(_ONLY_ARABIC.search(text)) and not _ONLY_PERSIAN.search(text)
