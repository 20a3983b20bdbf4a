"""Seeded filler text that reads like sentences, and differs from page to page."""

from __future__ import annotations

from functools import cache
from random import Random
from typing import NamedTuple


class _Grammar(NamedTuple):
    nouns: str
    adjectives: str
    verbs: str
    #: Fields: n for a noun, a for an adjective, v for a verb, each numbered.
    sentences: list[str]
    title: str


_ENGLISH = _Grammar(
    """harbour orchard bridge library market river village museum railway garden council school
    festival workshop valley forest island theatre bakery canal lighthouse meadow observatory
    archive ferry mill quarry vineyard studio clinic reservoir tower square farm choir journal
    survey budget harvest route map kitchen gallery station foundry courtyard trail coast""",
    """quiet northern busy restored narrow coastal famous small wooden rural temporary southern
    crowded historic modest bright remote public seasonal western new neglected popular hidden
    central regional spacious ancient modern sheltered windy local""",
    """supports replaces overlooks funds shelters supplies borders inspires serves joins attracts
    protects changes follows rivals hosts surrounds welcomes outlasts connects""",
    [
        "The {a0} {n0} {v0} the {a1} {n1} near the {n2}.",
        "Each spring, the {n0} {v0} one {a0} {n1} and the {a1} {n2}.",
        "Visitors say that the {a0} {n0} still {v0} the {n1} beside the {a1} {n2}.",
        "Beyond the {a0} {n0}, the {n1} {v0} every {a1} {n2}.",
        "Although the {n0} is {a0}, it {v0} the {a1} {n1} and its {n2}.",
    ],
    "The {a0} {n0} and the {a1} {n1}",
)
_PERSIAN = _Grammar(
    """بازار باغ کتابخانه رودخانه روستا موزه پل مدرسه جشنواره کارگاه دره جنگل جزیره میدان
    کاروان‌سرا قنات بندر کوهستان دانشگاه نمایشگاه خیابان ایستگاه مزرعه برج دریاچه شهر""",
    """قدیمی بزرگ آرام زیبا کوچک تاریخی شلوغ سرسبز شمالی جنوبی تازه مشهور دورافتاده محلی
    باشکوه کوهستانی ساحلی مرکزی""",
    "می‌شناسند می‌بینند می‌سازند می‌پسندند می‌ستایند می‌یابند می‌آرایند",
    [
        "مردم {n0} {a0} را در کنار {n1} {a1} {v0}.",
        "هر سال گردشگران از {n0} {a0} می‌گذرند و {n1} {a1} را {v0}.",
        "پژوهشگران {n0} {a0} را بهتر از {n1} و {n2} {v0}.",
        "نزدیک {n0} {a0}، دانش‌آموزان {n1} و {n2} {a1} را {v0}.",
    ],
    "{n0} {a0} و {n1} {a1}",
)


def prose(seed: int | str, words: int = 150, language: str = "en") -> str:
    """At least `words` words, in paragraphs. The language is Persian for "fa", else English."""
    random, grammar = Random(seed), _grammar(language)
    text: list[str] = []
    while words > 0:
        sentences = [_fill(random.choice(grammar.sentences), grammar, random) for _ in range(4)]
        text.append(" ".join(sentences))
        words -= text[-1].count(" ") + 1
    return "\n\n".join(text)


def headline(seed: int | str, language: str = "en") -> str:
    grammar = _grammar(language)
    return _fill(grammar.title, grammar, Random(seed))


def _grammar(language: str) -> _Grammar:
    return _PERSIAN if language == "fa" else _ENGLISH


@cache
def _words(text: str) -> list[str]:
    return text.split()


def _fill(pattern: str, grammar: _Grammar, random: Random) -> str:
    n0, n1, n2 = random.sample(_words(grammar.nouns), 3)
    a0, a1 = random.sample(_words(grammar.adjectives), 2)
    return pattern.format(
        n0=n0, n1=n1, n2=n2, a0=a0, a1=a1, v0=random.choice(_words(grammar.verbs))
    )
