"""A cache holds no more than its bytes, however large a site makes its entries."""

import asyncio
import random
import tracemalloc
from contextlib import contextmanager

from webcrawl.extraction.page import MAX_LINK_CHARS
from webcrawl.features.forms.results import Search, read_results
from webcrawl.features.ordering.topic import Topic
from webcrawl.features.rendering.components.page_requests import SharedAnswers
from webcrawl.features.rendering.needs import Answer
from webcrawl.lru import MB, LruDict, memoized, size_of
from webcrawl.politeness.robots import RobotsRules
from webcrawl.testing import Reply
from webcrawl.urls import resolve_all


@contextmanager
def keeping_at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[0] <= size
    finally:
        tracemalloc.stop()


def test_the_most_recently_used_entries_stay_within_the_limit():
    rng, cache, used = random.Random(1), LruDict(100_000, size_of), {}
    for _ in range(2000):
        key, step = rng.randrange(60), rng.random()
        if step < 0.6:
            used.pop(key, None)
            used[key] = cache.keep(key, bytes(rng.choice([10, 1000, 20_000])))
        elif step < 0.7:
            cache.pop(key, None)
            used.pop(key, None)
        elif cache.recall(key) is not None:
            used[key] = used.pop(key)
        assert sum(map(len, cache.values())) <= 100_000
        assert list(cache.items()) == list(used.items())[len(used) - len(cache) :]
    assert len(cache) > 3


def test_the_newest_entry_stays_even_if_it_is_too_large():
    cache = LruDict(1000, size_of)
    cache.keep("small", "")
    cache.keep("large", "x" * 2000)
    assert list(cache) == ["large"]


def test_without_weights_the_limit_is_a_count():
    cache = LruDict(8)
    for number in range(9):
        cache.keep(number, "x" * 1000)
    assert list(cache) == [3, 4, 5, 6, 7, 8]


def test_what_is_added_stays_until_the_trim_and_growth_is_counted():
    cache = LruDict(10_000, size_of)
    cache.add("a", "x" * 5000)
    growing = cache.add("b", [])
    assert not cache.trim()
    growing.append("x" * 6000)
    cache.add("b", growing)
    assert list(cache) == ["a", "b"]
    assert cache.trim()
    assert list(cache) == ["b"]


def test_a_result_is_worked_out_again_only_once_it_is_forgotten():
    asked = []
    length = memoized(10_000)(lambda text: asked.append(text[0]) or len(text))
    texts = ["a" * 6000, "a" * 6000, "b" * 5000, "a" * 6000]
    assert list(map(length, texts)) == [6000, 6000, 5000, 6000]
    assert asked == ["a", "b", "a"]


def test_robots_rules_are_smaller_than_a_large_file_and_know_their_size():
    body = b"User-agent: *\n" + b"".join(b"Disallow: /*/p%d/*.php\n" % n for n in range(16_000))
    size = RobotsRules(body, "webcrawl").size
    assert size < len(body) / 4
    with keeping_at_most(size + 10_000):
        rules = RobotsRules(body, "webcrawl")
    assert not rules.allows("http://site.test/a/p15999/b.php")
    assert rules.allows("http://site.test/a/p16000/b.php")


def test_short_links_on_a_site_with_a_long_name():
    with keeping_at_most(24 * MB):
        for page in range(12):
            resolve_all([f"/{page}/{n}" for n in range(1000)], f"http://{'u' * 4000}@site.test/")


def test_the_links_on_a_page_of_results_stop_at_a_total_length():
    path = "http://site.test/" + "x" * 100_000
    search = Search(f"{path}?q=a", 1, ["q"], ["a"], [], lambda label: False)
    html = "".join(f'<a href="?q={n:03}">a</a>' for n in range(400))
    results = read_results(html, path.__add__, search)
    assert len(results.variations) == MAX_LINK_CHARS // len(f"{path}?q=000") < 400


def test_a_topic_and_long_links():
    topic = Topic("tea")
    with keeping_at_most(10 * MB):
        for page in range(40):
            topic.promises(0, 0, [f"http://site.test/{page}" + "x" * MB], [""])


def test_shared_answers_count_their_requests_and_headers():
    async def fetch():
        return Answer(200, {"link": "x" * size}, b"")

    async def ask():
        for number in range(40):
            await shared.get((number, bytes(size)), 60, fetch)

    shared, size = SharedAnswers(MB), 100_000
    with keeping_at_most(1.2 * MB):
        asyncio.run(ask())


def test_a_cookie_with_huge_attributes_is_dropped(web, crawls):
    site = web.site()
    for target, then, cookie in [
        ("/", "/2", "small=1"),
        ("/2", "/3", "large=1; Comment=" + "x" * 20_000),
    ]:
        site.add(target, Reply(status=302, headers={"Location": then, "Set-Cookie": cookie}))
    site.page("/3")
    crawls.run(seeds=site.url())
    assert [hit.headers["cookie"] for hit in site.hits if hit.target == "/3"] == ["small=1"]
