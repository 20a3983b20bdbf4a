"""What counts as a shell, a route and a request that reads; and what is shared."""

import asyncio
import json

import pytest

from webcrawl.features.rendering.components.page_requests import SharedAnswers
from webcrawl.features.rendering.needs import Answer, Ask, is_needed
from webcrawl.features.rendering.records import Renderings
from webcrawl.features.rendering.shells import application_of, is_shell
from webcrawl.frontier import keys
from webcrawl.frontier.store import Store
from webcrawl.urls import route_of

SCRIPT = '<script type="module" src="/main.js"></script>'
SENTENCE = "<p>Opening hours are from nine to five, on weekdays.</p>"
MENU = f"<nav>{'<a href=/x>A section of the site</a>' * 20}</nav>"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f'<title>{"Shop " * 60}</title><div id="root"></div>{SCRIPT}', True),
        (f"<app-root>Loading...</app-root>{SCRIPT}", True),
        (f"<div id=app>در حال بارگذاری…</div>{SCRIPT}", True),
        (f"{MENU}{SENTENCE}<main>\n</main><footer>{SENTENCE * 3}</footer>{SCRIPT}", True),
        (f"<noscript><b>Please enable JavaScript</b></noscript>{SENTENCE}{SCRIPT}", True),
        (f"<script>const state = '{SENTENCE * 50}'</script>", True),
        (f"{SENTENCE}{SCRIPT}", False),
        (f'{SENTENCE * 5}<div id="comments"></div>{SCRIPT}', False),
        (f"{'<a href=/x><img src=x></a>' * 12}{SCRIPT}", False),
        ('<div id="root"></div>', False),
        ('<script type="application/ld+json">{}</script>', False),
    ],
)
def test_shells(html, expected):
    assert is_shell(html) is expected


def test_an_application_is_known_by_its_scripts_whatever_their_versions():
    first, again, other = (f"<script src={s}></script>" for s in ("a.js?1", "'a.js?2'", "b.js"))
    assert application_of(first) == application_of(again) != application_of(other)


def test_routes():
    assert [route_of(f"/{end}") for end in ("", "#top", "#/", "#!", "#!/")] == [""] * 5
    assert route_of("#!a?b=1") == "#!a?b=1"
    assert route_of("/x#/چای") == route_of("#/%DA%86%D8%A7%DB%8C") == "#/%DA%86%D8%A7%DB%8C"


@pytest.mark.parametrize(
    ("path", "sent", "expected"),
    [
        ("/graphql", {"query": "# hello\nquery Mutations { mutation_count }"}, True),
        ("/graphql", [{"query": "{ a }"}, {"query": "fragment F on T { b } { ...F }"}], True),
        ("/indexes/books/search?x=1", {"q": "tea"}, True),
        ("/graphql", {"query": "mutation { buy }"}, False),
        ("/graphql", {"query": "query A { a }, # then\n mutation B { buy }"}, False),
        ("/graphql", [{"query": "{ a }"}, {"query": "mutation { buy }"}], False),
        ("/graphql", {"extensions": {"persistedQuery": {}}}, False),
        ("/contact", {"query": "When do you open?"}, False),
        ("/cart", [], False),
    ],
)
def test_only_posts_that_read_are_sent(path, sent, expected):
    ask = Ask(f"http://site.example{path}", "fetch", "POST", {}, json.dumps(sent).encode())
    assert is_needed(ask) is expected


def test_an_answer_is_fetched_once_until_it_is_crowded_out():
    fetched = []

    async def story():
        shared = SharedAnswers(290_000)

        async def get(name):
            async def fetch():
                fetched.append(name)
                await asyncio.sleep(0.01)
                return Answer(503 if name == "down" else 200, {}, bytes(100_000))

            return await shared.get(name, 60, fetch)

        leaver, stayer = asyncio.create_task(get("a")), asyncio.create_task(get("a"))
        await asyncio.sleep(0)
        leaver.cancel()
        assert (await stayer).status == 200
        for name in "b", "a", "c", "a", "b", "down", "down":
            await get(name)

    asyncio.run(story())
    assert fetched == ["a", "b", "c", "b", "down", "down"]


def test_a_fruitless_application_is_tried_ever_more_rarely_and_spoils_no_other(tmp_path):
    store = Store(tmp_path / "store")
    renderings, host, tried = Renderings(store), keys.host_id("site.example"), []
    renderings.learn(host, 2, gained=True)
    for page in range(70):
        renderings.learn(host, 2, gained=False)
        if renderings.is_worthwhile(host, 1):
            tried.append(page)
            renderings.learn(host, 1, gained=False)
    assert tried == [0, 1, 2, 16, 32, 64]
    assert renderings.is_worthwhile(host, 2) and renderings.is_worthwhile(host, 3)
    store.close()
