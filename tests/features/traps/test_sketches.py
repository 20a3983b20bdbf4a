from random import Random

import pytest

from webcrawl.features.traps.records import DuplicateIndex
from webcrawl.features.traps.sketches import Sketch
from webcrawl.features.traps.url_shapes import pattern_of, variables, without
from webcrawl.frontier.hosts import Hosts
from webcrawl.frontier.store import Store
from webcrawl.testing import prose
from webcrawl.urls import is_token, normalize

SITE = "https://example.org"


@pytest.mark.parametrize(("words", "language"), [(80, "en"), (900, "en"), (900, "fa")])
def test_small_edits_are_found_on_disk_and_other_texts_are_not(tmp_path, words, language):
    store = Store(tmp_path / "store")
    host = Hosts(store, lambda name: None)["example.org"]
    texts = [prose(n, words, language) for n in range(100)]

    def original_of(url, text):
        return DuplicateIndex(store).original_of(host, url, Sketch(text.encode()))

    assert not any(original_of(f"/{n}", text) for n, text in enumerate(texts))
    store.commit()
    found = [original_of(f"/edit/{n}", f"Edition {n}. {text}") for n, text in enumerate(texts)]
    assert sum(url == f"/{n}" for n, url in enumerate(found)) >= 97
    assert not original_of("/half", texts[0][: len(texts[0]) // 2] + prose("x", words // 2))
    store.close()


@pytest.mark.parametrize(
    ("target", "pattern"),
    [
        ("/", "/"),
        ("/about-us", "/*"),
        ("/events/2026/06/", "/events/N/N"),
        ("/shop?size=3&hue=red", "/shop?"),
        ("/help/faq/terms/faq/", "/help/**"),
        ("/9f86d081884c7d65/post;visit=1", "/{token}/*"),
        ("/%D8%AE%D8%A8%D8%B1/12", "/%D8%AE%D8%A8%D8%B1/N"),
    ],
)
def test_patterns(target, pattern):
    assert pattern_of(SITE + target) == pattern


def test_tokens_are_told_from_names_and_numbers():
    assert all(map(is_token, ["9f86d081884c7d65", "1717171717171", "k3j9x0q2mz7b"]))
    assert not any(map(is_token, ["20260601", "introduction", "top-10-tips-for-2026", "python311"]))


def test_a_variable_is_cut_out_wherever_it_stands():
    url = f"{SITE}/9f86d081884c7d65/a;v=1?x=1&y&z=3"
    assert {found.name: without(url, [found]).removeprefix(SITE) for found in variables(url)} == {
        "/{token}": "/a;v=1?x=1&y&z=3",
        ";v=": "/9f86d081884c7d65/a?x=1&y&z=3",
        "?x=": "/9f86d081884c7d65/a;v=1?y&z=3",
        "?=": "/9f86d081884c7d65/a;v=1?x=1&z=3",
        "?z=": "/9f86d081884c7d65/a;v=1?x=1&y",
    }


def test_any_url_keeps_its_origin_without_its_variables():
    random, parts = Random(1), [*"/?&;=%a1", "9f86d081884c7d65", ";v=2"]
    for _ in range(3000):
        url = normalize(f"{SITE}/" + "".join(random.choices(parts, k=random.randrange(10))))
        assert pattern_of(url).startswith("/")
        assert without(url, variables(url)).startswith(f"{SITE}/")
