"""The language of a page that does not declare one."""

import re

from resiliparse.parse.lang import detect_fast

from webcrawl.errors import guarded

_SAMPLE = 1000
_LANGUAGE_TAG = re.compile(r"\s*([A-Za-z]{2,3})((?:[-_][A-Za-z0-9]{1,8}){0,4})\s*(?:,|\Z)")
_ARABIC_SCRIPT = re.compile("[\u0621-\u06d3]")
_PERSIAN = re.compile(r"[پچژگکی]|\b(?:از|در|را|به|با|است|اين|كه|براي|هاي|شده)\b")
_ARABIC = re.compile(r"[ةإأ]|\b(?:في|من|على|عن|ال\w\w)")
_NEIGHBOURS = re.compile("[ٹڈڑںےھټډړښږځڅېۆێڵڕەڭۇ]")  # Urdu, Pashto, Kurdish and Uyghur letters


def declared_language(value: str) -> str | None:
    """The first language tag in `value`, such as "fa-IR". None if it is not one."""
    tag = _LANGUAGE_TAG.match(value)
    return tag[1].lower() + tag[2].replace("_", "-") if tag else None


def detect_language(text: str) -> str | None:
    """A two-letter code, or None where the text is too short to tell."""
    sample = text[:_SAMPLE]
    if not sample.isascii() and len(_ARABIC_SCRIPT.findall(sample)) * 3 > len(sample):
        # Letter frequencies confuse these two when Persian is typed with Arabic yeh and kaf.
        persian, arabic = len(_PERSIAN.findall(sample)), len(_ARABIC.findall(sample))
        if persian != arabic and len(_NEIGHBOURS.findall(sample)) * 100 < len(sample):
            return "fa" if persian > arabic else "ar"
    language = guarded(detect_fast, sample)[0]
    return language if isinstance(language, str) and language != "unknown" else None
