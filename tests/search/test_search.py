"""Searching: the index's life, and ranking."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from webcrawl.errors import UserError, require
from webcrawl.items import Image, Pdf
from webcrawl.reading import Crawl
from webcrawl.search import SearchIndex, indexer
from webcrawl.search.pagerank import pagerank
from webcrawl.testing.folders import FolderWriter

SITE = "https://a.example/"


@pytest.fixture
def folder(tmp_path):
    return FolderWriter(tmp_path / "crawl")


def indexed(*folders):
    for folder in folders:
        folder.commit()
    index = SearchIndex(Crawl(*(folder.path for folder in folders)))
    index.update()
    return index


def found(index, query, **options):
    return [hit.url.rpartition("/")[2] for hit in index.search(query, **options).hits]


def test_the_command_searches_a_real_crawl(web, crawls):
    site = web.site()
    site.page("/tea", "Tea [bold]\x1b[2J", "Oolong is \x1b]0;x\x07 a partly oxidised tea.")
    site.page("/secret", text="Oolong", head='<meta name="robots" content="noindex">')
    crawls.run(seeds=site.page("/", links=["/tea", "/secret"]), scope="host")

    result = crawls.command("search", crawls.folder, "oolong", "tea")
    assert result.status == 0
    assert "1. Tea [bold]" in result.output
    assert "\x1b" not in result.output
    [line] = crawls.command("search", crawls.folder, "oolong", "--json").output.splitlines()
    assert ["Oolong", True] in json.loads(line)["snippet"]
    assert crawls.command("search", crawls.folder, "coffee").status == 1
    wrong = crawls.command("search", crawls.folder, "tea type:song")
    assert (wrong.status, wrong.output[:18]) == (2, "error: type: takes")


def test_titles_anchors_and_pagerank_all_count(folder):
    folder.page(SITE + "mention", "Notes", "kettle and more words")
    folder.page(SITE + "titled", "Kettle", "some other words here")
    folder.page(SITE + "lonely", "Cups", "saucer one")
    folder.page(SITE + "famous", "Cups", "saucer two")
    for number in range(3):
        links = {SITE + "famous": "porcelain", "http://www.a.example/titled/": "boiler"}
        folder.page(f"{SITE}fan{number}", links=links)
    index = indexed(folder)
    assert found(index, "kettle") == ["titled", "mention"]
    assert found(index, "saucer") == ["famous", "lonely"]
    assert found(index, "porcelain saucer") == ["famous"]
    assert found(index, "boiler") == ["titled"]


def test_pagerank_solves_its_equation(tmp_path):
    random = np.random.default_rng(1)
    links = random.random((40, 40)) < 0.06
    nodes = np.arange(40) * 7
    pages = [(n * 7, np.append(nodes[row], 999).tobytes()) for n, row in enumerate(links)]
    steps = np.where(links.any(axis=1, keepdims=True), links, True)
    steps = steps / steps.sum(axis=1, keepdims=True)
    exact = np.linalg.solve(np.eye(40) - 0.85 * steps.T, np.full(40, 0.15))
    assert pagerank(nodes, pages, tmp_path) == pytest.approx(exact, abs=0.02)


def test_an_update_writes_only_what_has_changed(folder):
    for number in range(20):
        folder.page(f"{SITE}{number}", text=f"apple {number}", links={SITE + "0": "home"})
    index = indexed(folder)
    assert index.update() == 0

    folder.page(SITE + "1", text="pear", change="changed")
    folder.page(SITE + "2", text="apple", change="gone")
    folder.page(SITE + "3", text="apple", change="changed", noindex=True)
    folder.page(SITE + "new", text="plum", links={SITE + "0": "home", SITE + "4": "quince"})
    folder.commit()
    assert index.update() == 3
    assert index.search("apple").total == 17
    assert [found(index, word) for word in ("pear", "plum", "quince")] == [["1"], ["new"], ["4"]]


def test_duplicates_fold_into_their_original_until_it_changes(folder, tmp_path):
    mirror = FolderWriter(tmp_path / "mirror")
    folder.page(SITE + "first", "Tea", "green leaves in a pot")
    folder.page(SITE + "near", "Tea", "green leaves printed", near_duplicate_of=SITE + "first")
    mirror.page("https://b.example/same", "Tea", "green leaves in a pot")
    index = indexed(folder, mirror)
    results = index.search("green")
    assert (results.total, results.hits[0].duplicates) == (1, 2)
    assert found(index, "green") == ["first"]
    assert found(index, "printed") == ["near"]

    folder.page(SITE + "first", "Coffee", "green beans", change="changed")
    assert indexed(folder, mirror).search("green").total == 2


def test_pages_of_results_hold_every_match_once(folder):
    for number in range(1200):
        folder.page(f"{SITE}copy{number}", text="fig fig")
        links = {f"{SITE}{number * number % 1200}": ""}
        folder.page(f"{SITE}{number}", text=f"fig {number} " + "and " * (number % 7), links=links)
    index = indexed(folder)
    names = [n for at in range(0, 1300, 100) for n in found(index, "fig", limit=100, offset=at)]
    assert sorted(names) == sorted(["copy0", *map(str, range(1200))])
    assert index.search("fig").hits[0].duplicates == 1199
    assert index.search("fig", offset=10**30).total == 1201


def test_filters_choose_among_pages_pdfs_images_and_mined_items(folder):
    common = {"status": 200, "fetched_at": "2027-01-01T00:00:00Z", "depth": 1, "content_type": ""}
    folder.page("https://docs.a.example/guide/en", text="otter 1", language="en-GB")
    folder.page("https://nota.example:8080/guide/fa", text="otter 2", language="fa")
    folder.item(Pdf(url=SITE + "guidebook/pdf", text="otter 3", **common))
    folder.item(Image(url=SITE + "png", alt="An otter", **common))
    folder.item({"url": "https://shop.example/toy", "name": "Toy", "tags": [{"animal": "otter"}]})
    index = indexed(folder)
    for query, expected in {
        "site:a.example": "en pdf png",
        "site:A.example/guide/": "en",
        "site:nota.example:8080": "fa",
        "site:nota.example:81": "",
        "site:https://docs.a.example site:shop.example": "en toy",
        "-site:a.example": "fa toy",
        "type:pdf,image": "pdf png",
        "filetype:PDF site:shop.example": "",
        "lang:en": "en",
        "lang:en-us": "",
    }.items():
        assert sorted(found(index, f"otter {query}")) == expected.split(), query
    assert found(index, "type:image") == ["png"]


def test_updates_at_the_same_time_index_each_page_once(folder):
    for number in range(300):
        folder.page(f"{SITE}{number}", text=f"fig {number}")
    folder.commit()

    def update_and_search(_):
        index = SearchIndex(Crawl(folder.path))
        return index.update(), index.search("fig").total

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(update_and_search, range(4))) == [(0, 300)] * 3 + [(300, 300)]


def test_a_crash_between_the_two_commits_repeats_nothing(folder, monkeypatch):
    folder.page(SITE + "old", text="fig one")
    indexed(folder)
    folder.page(SITE + "old", text="fig two")
    folder.page(SITE + "new", text="fig three")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(indexer.Indexer, "_count_unranked", lambda *_: sys.exit())
        indexed(folder)
    assert [hit.duplicates for hit in indexed(folder).search("fig").hits] == [0, 0]


def test_a_folder_that_cannot_be_written_is_indexed_in_the_cache(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder.page(SITE + "tea", "Tea")
    folder.commit()
    if os.geteuid() == 0:  # root ignores permissions
        (folder.path / "index").touch()
    folder.path.chmod(0o555)
    index = indexed(folder)
    folder.path.chmod(0o755)
    assert found(index, "tea") == ["tea"]
    assert index.crawl.index_folder.is_relative_to(tmp_path / "cache")


@pytest.mark.parametrize("name", ["search/meta.json", "search.sqlite", "catalogue.sqlite"])
def test_a_damaged_index_says_what_to_delete(folder, name):
    folder.page(SITE, "Tea")
    place = indexed(folder).crawl.index_folder
    for path in place.glob(f"{name}*"):
        path.unlink()
    (place / name).write_bytes(b"nonsense" * 1000)
    with pytest.raises(UserError, match="is deleted, it is made anew"):
        indexed(folder).search("tea")


def test_a_missing_library_names_its_extra():
    with pytest.raises(UserError, match=r"needs not_installed: pip install 'webcrawl\[search\]'"):
        require("search", "json", "not_installed")


def test_a_page_named_by_the_query_comes_first_and_a_mere_list_last(folder):
    entries = "\n".join(f"entry {number}" for number in range(60))
    folder.page(SITE + "index", "Index", f"urn\nurn\n{entries}")
    folder.page(SITE + "essay", "Essay", "An urn is " + "very " * 150)
    folder.page(SITE + "lid", "Urn lid", "urn urn")
    folder.page(SITE + "sheet", "Urn | The shop", f"urn\n{entries}")
    assert found(indexed(folder), "urn") == ["sheet", "lid", "essay", "index"]
