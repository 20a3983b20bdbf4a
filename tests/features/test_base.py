"""Features as parts that can be added, switched off and removed."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import webcrawl
from webcrawl.components.session import Hooks
from webcrawl.features.base import Feature
from webcrawl.testing import Reply, prose, tree

ARCHITECTURE = Path(__file__).parents[2] / "docs" / "architecture.md"
SEARCH_FORM = '<form action="/search"><input type="search" name="q"></form>'


def install(crawls, module, source):
    (crawls.home / f"{module}.py").write_text(source)
    crawls.env["PYTHONPATH"] += os.pathsep + str(crawls.home)


def test_each_hook_that_the_kernel_calls_is_declared():
    called_directly = {"attach", "table", "open", "update_settings", "reopens"}
    methods = {name for name in vars(Feature) if callable(getattr(Feature, name))}
    assert {name for name in methods if name[0] != "_"} - called_directly == set(vars(Hooks()))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_example_in_the_manual_works_across_a_resume(web, crawls, workers):
    [source] = re.findall(r"```python\n(.*?)```", ARCHITECTURE.read_text(), re.S)
    assert len(source.splitlines()) <= 30
    install(crawls, "one_language", source)
    persian, english = web.site(), web.site()
    for site, language in (persian, "fa"), (english, "en"):
        for n in range(8):
            site.page(f"/{n}", links=[f"/{min(n + 1, 7)}"], language=language)
    options = {"BROAD_FEATURES": '{"one_language.OneLanguage": 600}', "sitemaps": "off"}
    seeds = f"{persian.url('/0')},{english.url('/0')}"
    crawls.run(seeds=seeds, max_foreign=3, max_pages_per_host=2, **options)
    output = crawls.run(max_pages_per_host=100, CRAWL_WORKERS=workers, **options).output
    expected = [persian.url(f"/{n}") for n in range(8)] + [english.url(f"/{n}") for n in range(3)]
    assert crawls.urls() == sorted(expected)
    assert "in another language 3" in output
    assert "a host in another language 1" in output
    assert "Language fa; hosts are left after 3 pages in others" in output


def test_a_feature_with_the_three_first_hooks_and_a_plain_outcome(web, crawls):
    install(
        crawls,
        "mine",
        """
from webcrawl.features.base import Feature

class Mine(Feature):
    argument_names = ("secret",)

    def prepare(self, visit, request):
        request.headers["X-Secret"] = self.spider.arguments["secret"]

    def claim(self, visit, response):
        if response.url.endswith("/mine"):
            visit.outcome = "fetched/claimed things"
            return [{"url": response.url}]

    def read_page(self, visit, document, page):
        visit.deferred.append(lambda: self.spider.session.tally.update(["marked/read by me"]))
""",
    )
    site = web.site()
    seed, claimed = site.page("/", links=["/mine"]), site.page("/mine", links=["/never"])
    output = crawls.run(seeds=seed, secret="x", BROAD_FEATURES='{"mine.Mine": 1}').output
    assert crawls.urls() == [seed, claimed]
    assert {hit.headers.get("x-secret") for hit in site.hits if hit.path == "/mine"} == {"x"}
    assert "pages 1, claimed things 1" in output
    assert "read by me 1" in output


@pytest.mark.parametrize("name", ["forms", "webcrawl.features.forms.Forms"])
def test_a_built_in_feature_is_switched_off_by_name(web, crawls, name):
    seed, setting = web.site().page("/", body=SEARCH_FORM), json.dumps({name: None})
    refused = crawls.run(seeds=seed, forms="true", BROAD_FEATURES=setting, expect=1)
    assert "There is no argument 'forms'" in refused.output
    assert "search form" not in crawls.run(seeds=seed, BROAD_FEATURES=setting).output
    assert crawls.urls() == [seed]


@pytest.mark.parametrize(
    "name", ["forms", "rendering", "ordering", "traps", "revisits", "sitemaps", "media"]
)
def test_a_feature_is_removed_with_its_folder_and_its_line(web, crawls, name):
    copy = crawls.home / "webcrawl"  # `python -m` looks here first
    shutil.copytree(Path(webcrawl.__file__).parent, copy)
    shutil.rmtree(copy / "features" / name)
    urls = tree(web.site(), 10)
    assert f"webcrawl.features.{name}" in crawls.run(seeds=urls[0], expect=1).output
    lines = (copy / "defaults.py").read_text().splitlines(keepends=True)
    kept = [line for line in lines if f"features.{name}." not in line]
    assert len(kept) == len(lines) - 1
    (copy / "defaults.py").write_text("".join(kept))
    crawls.run(seeds=urls[0])
    assert crawls.urls() == sorted(urls)


def product(name):
    data = {"@type": "Product", "name": name, "offers": {"price": "5", "priceCurrency": "EUR"}}
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


def test_a_mining_spider_leaves_a_calendar_and_keeps_products_whose_pages_read_alike(web, crawls):
    site = web.site()

    def answer(hit):
        kind, _, number = hit.path[1:].partition("/")
        if not number:
            return Reply("", 404)
        n = int(number)
        if kind == "day":  # without end
            return Reply(f'<p>No events on day {n}.</p><a href="/day/{n + 1}">next</a>')
        following = f'<a href="/item/{n + 1}">next</a>' * (n < 299)
        return Reply(f"{product(f'Tea {n}')}<p>{prose(0, 30)}</p>{following}")

    site.fallback = answer
    output = crawls.run("products", seeds=site.page("/", links=["/day/0", "/item/0"])).output
    assert sorted(item["name"] for item in crawls.items()) == sorted(f"Tea {n}" for n in range(300))
    assert sum(path.startswith("/day/") for path in site.requested()) < 200
    assert "Traps" in output


def test_a_mining_spider_reads_sitemaps_when_asked_and_refuses_media(web, crawls):
    site = web.site()
    seed, listed = site.page("/", head=product("Linked")), site.page("/b", head=product("Listed"))
    site.add("/sitemap.xml", Reply(f"<urlset><url><loc>{listed}</loc></url></urlset>"))
    assert "media must be none" in crawls.run("products", seeds=seed, media="pdf", expect=1).output
    crawls.run("products", seeds=seed, sitemaps="on")
    assert sorted(item["name"] for item in crawls.items()) == ["Linked", "Listed"]


def test_a_mining_spider_revisits_only_what_has_changed(web, crawls):
    site = web.site()
    seed = site.page("/", head=product("Same"), links=["/b"])
    site.page("/b", head=product("Old"))
    crawls.run("products", seeds=seed)
    site.page("/b", head=product("New"))
    crawls.run("products", revisit="all")
    assert [item["name"] for item in crawls.items()] == ["Same", "Old", "New"]
