"""Time on crawled text grows no faster than the text. These compare CPU times with each other."""

import os
import random
import re

import pytest
from long_runs import Run, grows_too_fast, slow_run
from project_patterns import find_uses

from webcrawl.extraction.page import Document
from webcrawl.features.forms import words as form_words
from webcrawl.features.ordering import topic
from webcrawl.mining import currencies, dates
from webcrawl.net.heads import final_head
from webcrawl.politeness import robots
from webcrawl.politeness.robots import RobotsRules
from webcrawl.search import snippets
from webcrawl.seeds import lines

#: For each pattern. Set it to some thousands for a longer search.
TRIES = int(os.environ.get("PATTERN_TRIES", 200))

#: Examples of the patterns that a module builds as it runs. Users' own patterns have none.
BUILT = {
    "webcrawl.arguments": [],
    "webcrawl.mining.values": [],
    "webcrawl.features.forms.results": [],  # one escaped word
    "webcrawl.mining.currencies": [currencies._sign_pattern()],
    "webcrawl.mining.dates": list(map(re.compile, dates._PERSIAN_RELATIVE)),
    "webcrawl.features.forms.words": [
        words._pattern for words in vars(form_words).values() if type(words) is form_words.Words
    ],
    "webcrawl.politeness.robots": [
        robots._HEADING,
        robots._ALLOW,
        robots._DISALLOW,
        robots._SITEMAP,
    ],
    "webcrawl.features.ordering.topic": topic.Topic("tea cats gardening کتابخانه 緑茶")._terms,
    "webcrawl.search.snippets": [snippets._pattern(("aa", "aa", "b"))],
    "webcrawl.seeds.lines": lines._HEADINGS,
}


def test_every_pattern_takes_linear_time():
    uses = list(find_uses())
    assert len(uses) > 200
    built = sorted(use.module for use in uses if use.pattern is None)
    assert built == sorted(BUILT), "give BUILT an example of each pattern that is built at run time"
    slow = [
        f"{use.module}:{use.line} {use.method} on {run}"
        for use in uses
        for pattern in ([use.pattern] if use.pattern else BUILT[use.module])
        if (run := slow_run(pattern, use.method, random.Random(1), TRIES))
    ]
    assert not slow, "\n".join(slow)


@pytest.mark.parametrize("pattern", [r"<title[^>]*>", r"key=[^&]+&end"])
def test_the_search_finds_a_slow_pattern(pattern):
    assert slow_run(re.compile(pattern), "search", random.Random(1), TRIES)
    assert not slow_run(re.compile(pattern), "match", random.Random(1), TRIES)


def resolve_each_link(text):
    page = Document("http://site.test/", f'<base href="/{text}/">'.encode(), "text/html")
    for _ in range(len(text) // 100):
        assert page.resolve("/a") == "http://site.test/a"


def match_as_rule_and_path(text):
    rules = RobotsRules(f"User-agent: *\nDisallow: /{text}b".encode(), "webcrawl")
    assert rules.allows("http://site.test/b" + text.replace("*", ""))


@pytest.mark.parametrize(
    ("use", "unit", "length"),
    [
        (form_words.plain, "\u0316\u0301", 1500),
        (topic._fold, "\u0f73", 1000),
        (topic._fold, "\uff9e\u0301", 1500),
        (lambda text: final_head(f"HTTP/1.1 200 OK\nA: b{text}\n\n".encode()), "\n abc", 40_000),
        (resolve_each_link, "a", 20_000),
        (match_as_rule_and_path, "*a", 10_000),
    ],
)
def test_other_work_on_a_long_run_takes_linear_time(use, unit, length):
    assert not grows_too_fast(use, Run("", unit, ""), length)
