"""What queries match, and what snippets show."""

from pathlib import Path
from random import Random

import pytest

from webcrawl.reading import Item
from webcrawl.search import Batch, parse_query
from webcrawl.search.analysis import fold, origins


def batch(*texts):
    fields = {"kind": "page", "fetched_at": "2027"}
    return Batch(Item({**fields, "url": str(n), "text": t}, Path()) for n, t in enumerate(texts))


def found(documents, query):
    return [int(hit.url) for hit in documents.matches(query)]


def marked(text, query):
    [hit] = batch(text).matches(query)
    return "".join(f"[{piece}]" if is_match else piece for piece, is_match in hit.snippet)


def test_words_phrases_choices_and_exclusions():
    documents = batch("green tea", "tea, green", "black tea", "os.path.join", "path of an OS")
    for query, expected in {
        "Green TEA": [0, 1],
        '"green tea"': [0],
        "«green tea»": [0],
        '"green tea': [0],
        "tea -green": [2],
        'tea -"green tea"': [1, 2],
        "tea black OR green": [0, 1, 2],
        "black AND tea": [2],
        "os.path": [3],
        "-tea": [3, 4],
        "tea coffee": [],
    }.items():
        assert found(documents, query) == expected, query


@pytest.mark.parametrize(
    "spellings",
    [
        ["کیفیت", "كيفيت", "کِیفیَّت", "کیـــفیت", "ﻛﻴﻔﻴﺖ"],
        ["۱۴۰۳", "١٤٠٣", "1403"],
        ["می‌شود", "میشود", "می شود", "مي شود"],
        ["کتاب‌های", "کتابهای", "کتاب های"],
        ["کار‌ها", "کارها", "کار ها"],
        ["نرم‌افزارها", "نرم افزار ها", "نرمافزارها", "نرم‌افزار‌ها"],
        ["سیستم‌عامل", "سیستم عامل", "سيستمعامل"],
        ["خانهٔ", "خانۀ", "خانه"],
        ["مسئله", "مسیله"],
        ["Straße", "STRASSE"],
        ["café", "cafe\u0301", "CAFE"],
        ["ﬁle", "fi\xadle", "ｆｉｌｅ"],
    ],
)
def test_each_spelling_finds_and_highlights_every_other(spellings):
    others = "افزار و نرم، عامل و سیستم، شود و می، های و کتاب"
    documents = batch(*(f"یک ﻻ ß {spelling} دو" for spelling in spellings), others)
    for typed in spellings:
        for query in typed, f'"ß {typed} دو"':
            assert found(documents, query) == [*range(len(spellings))], query
        shown = [[text for text, hit in h.snippet if hit] for h in documents.matches(typed)]
        assert shown == [[spelling] for spelling in spellings]


def test_separate_persian_words_stay_separate():
    documents = batch("ما در خانه بزرگ هستیم", "مادر آمد", "بزرگ است این خانه", "کتابها", "کتاب‌ها")
    assert found(documents, "مادر") == [1]
    assert found(documents, "خانه بزرگ") == [0, 2]
    assert found(documents, "کتاب") == [3, 4]


def test_a_long_phrase_is_found_however_its_compounds_are_spaced():
    compounds = [("می", verb) for verb in ("رود", "شود", "کند", "زند", "برد", "خورد", "داند")]
    random = Random(1)
    texts = [
        " ".join(random.choice(["", " ", "\u200c"]).join(c) for c in compounds) for _ in "12345"
    ]
    for text in texts:
        assert found(batch(*texts), f'"{text}"') == [0, 1, 2, 3, 4]


def test_scripts_without_spaces_are_found():
    assert marked("我们在北京大学学习", "北京") == "我们在[北京]大学学习"
    assert marked("हिन्दी भाषा", "हिन्दी") == "[हिन्दी] भाषा"


def test_the_snippet_is_the_passage_with_most_of_the_words():
    filler = "ﬁne wörds ﷲ\u200f go on. " * 100
    snippet = marked(f"A heron. {filler} The Heron met\n\na crane. {filler}", "heron crane")
    assert "The [Heron] met a [crane]." in snippet
    assert snippet[0] == snippet[-1] == "…"
    assert len(snippet) < 300


def test_faulty_queries_say_why():
    for query, cause in {
        "": "from 1 to",
        "?!": "from 1 to",
        "a " * 100: "from 1 to",
        "a" * 9999: "at most",
        "site:": "site: takes",
        "lang:persian": "lang: takes",
    }.items():
        assert cause in parse_query(query).error
        assert not batch("a").matches(query)


def test_no_query_raises_and_snippets_are_the_original_text():
    random = Random(1)
    pieces = [*'"«»-:*()[]\\/|\0\t\u200c\u200f\u064eـ.%@ßİﷺ北😀\u0301', "\ud800", "a", "b", "می"]
    pieces += ["ها", "OR", "site:", "type:", "lang:", "http://", *" " * 12]
    texts = ["".join(random.choices(pieces, k=30)).replace("\ud800", "") for _ in range(20)]
    documents, hits = batch(*texts), 0
    for _ in range(1500):
        query = "".join(random.choices(pieces, k=random.randrange(8)))
        assert len(origins(query)) == len(fold(query)) + 1
        for hit in documents.matches(query):
            hits += 1
            assert "".join(text for text, _ in hit.snippet) == " ".join(hit.item.text.split())
    assert hits > 1000
