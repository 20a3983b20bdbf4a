"""The Python API, on real crawls and on folders that are written directly."""

import gzip
import json
import shutil

import pytest

from webcrawl.errors import UserError
from webcrawl.items import Page
from webcrawl.reading import Crawl
from webcrawl.testing import Reply
from webcrawl.testing.folders import FolderWriter

A, B = "https://a.example/", "https://b.example/"


def titles(items):
    return [item.title for item in items]


def test_stored_pages_come_back_decoded_by_their_urls(web, crawls):
    site = web.site()
    markup = "<title>باغ</title><p>گل سرخ".encode("cp1256")
    headers = {"Content-Type": "text/html; charset=windows-1256", "Content-Encoding": "gzip"}
    site.add("/باغ", Reply(gzip.compress(markup), headers=headers))
    site.redirect("/old", "/new")
    site.page("/new", "Moved here")
    crawls.run(seeds=site.page("/", links=["/باغ", "/old", "/missing"]), scope="host")
    crawl = Crawl(crawls.folder)

    page = crawl.page(site.url("/باغ#part"))
    assert (page.status, page.body, page.header("Content-Encoding")) == (200, markup, "gzip")
    assert "گل سرخ" in page.text
    assert crawl.page(site.url("/باغ"), max_body=20).truncated
    assert crawl.page(site.url("/old")).url == site.url("/new")
    assert crawl.page(site.url("/missing")).status == 404
    assert crawl.page(site.url("/never")) is crawl.page("no URL") is None
    assert [item.fields for item in crawl.items()] == crawls.items()
    document = crawl.item(site.url("/new")).document()
    assert isinstance(document, Page)
    assert document.title == "Moved here"


def test_a_cursor_gives_each_committed_item_once(tmp_path):
    folder = FolderWriter(tmp_path / "crawl")
    crawl = Crawl(folder.path)
    assert list(crawl.batches()) == []
    for title in "abc":
        folder.page(A + title, title)
    folder.commit()
    folder.page(A + "d", "d")
    folder.outputs.flush()

    (first, cursor), (second, _) = crawl.batches(size=2)
    assert (titles(first), titles(second)) == (["a", "b"], ["c"])
    assert crawl.item(A + "d") is None

    folder.commit()
    moved = folder.path.rename(tmp_path / "moved")
    assert titles(Crawl(moved).items(after=json.loads(json.dumps(cursor)))) == ["c", "d"]


def test_the_latest_visit_wins_whichever_folder_has_it(tmp_path):
    one, two = FolderWriter(tmp_path / "one"), FolderWriter(tmp_path / "two")
    one.now += 100
    one.page(A, "second visit", change="changed")
    two.page(A, "first visit")
    two.page(B, "other")
    one.commit(), two.commit()
    crawl = Crawl(two.path, one.path, one.path)

    assert titles(crawl.items(latest=True)) == ["second visit", "other"]
    assert titles(crawl.history(A)) == ["first visit", "second visit"]
    assert b"second" in crawl.page(A).body
    assert b"first" in crawl.page(crawl.history(A)[0]).body
    assert (crawl.count("page"), titles(crawl.newest("page", limit=1))) == (2, ["other"])


def test_mined_items_never_replace_one_another(tmp_path):
    folder = FolderWriter(tmp_path)
    rows = [{"url": A, "name": "tea"}, {"url": A, "name": "pot"}, {"url": [1], "kind": {}}, {}]
    for row in rows:
        folder.item(row)
    folder.commit()
    items = list(Crawl(tmp_path).items(latest=True))
    assert [item.fields for item in items] == rows
    assert {(item.kind, item.document()) for item in items} == {("item", None)}


def test_a_folder_restored_from_a_backup_forgets_what_came_later(tmp_path):
    folder = FolderWriter(tmp_path)
    folder.page(A, "old")
    folder.commit()
    backup = (tmp_path / "status/0.json").read_bytes()
    folder.page(A, "new")
    folder.commit()
    assert Crawl(tmp_path).item(A).title == "new"
    (tmp_path / "status/0.json").write_bytes(backup)
    assert Crawl(tmp_path).item(A).title == "old"


def test_faulty_folders_are_named(tmp_path):
    folder = FolderWriter(tmp_path / "crawl")
    folder.page(A)
    folder.commit()
    with pytest.raises(UserError, match="not a crawl folder"):
        Crawl(tmp_path)
    with pytest.raises(UserError, match="copies of one"):
        Crawl(folder.path, shutil.copytree(folder.path, tmp_path / "copy"))
    with (folder.path / "items/0-00000.jsonl").open("r+b") as log:
        log.write(b"{{{")
    for latest in False, True:
        with pytest.raises(UserError, match=r"00000\.jsonl is damaged at byte 0"):
            list(Crawl(folder.path).items(latest=latest))
