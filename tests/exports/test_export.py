"""Exports, read back by other programs."""

import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from hashlib import sha256

import duckdb
import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

from webcrawl.errors import UserError
from webcrawl.exports import export
from webcrawl.exports.cdxj import surt
from webcrawl.reading import Crawl
from webcrawl.testing.folders import FolderWriter

A, B = "https://a.example/", "https://b.example/"


@pytest.fixture
def folder(tmp_path):
    return FolderWriter(tmp_path / "crawl")


def exported(folder, name, **options):
    folder.commit()
    export(Crawl(folder.path), path := folder.path.parent / name, **options)
    return path


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def types_in(path):
    table = duckdb.read_parquet(str(path))
    return dict(zip(table.columns, map(str, table.types), strict=True))


def test_the_command_exports_a_real_crawl(web, crawls, tmp_path):
    site = web.site()
    site.page("/fa", "چای", language="fa")
    crawls.run(seeds=site.page("/", links=["/fa", "/missing"]), scope="host")

    assert crawls.command("export", crawls.folder).output == crawls.feed.read_text()
    assert "Wrote 2 records" in crawls.command("export", crawls.folder, "-o", "a.parquet").output
    table = duckdb.read_parquet(str(tmp_path / "a.parquet"))
    assert table.filter("language = 'fa'").select("title, status").fetchall() == [("چای", 200)]
    types = types_in(tmp_path / "a.parquet")
    assert [types[name] for name in ("depth", "noindex", "fetched_at", "duplicate_of")] == [
        *("BIGINT", "BOOLEAN", "TIMESTAMP WITH TIME ZONE", "VARCHAR")
    ]
    wrong = crawls.command("export", crawls.folder, "-o", "a.xls")
    assert (wrong.status, "shows no format" in wrong.output) == (2, True)


def test_parquet_finds_types_that_lose_nothing(folder):
    first = {"n": 1, "price": 2, "mixed": 1, "big": 2**70, "tags": [], "at": "2027-01-02T03:00Z"}
    for _ in range(9000):
        folder.item({**first, "id": 2**60 + 1})
    folder.item({"price": 2.5, "mixed": "x", "tags": ["a", None], "late": {"k": [1]}, "id": 0.5})
    path = exported(folder, "a.parquet")
    assert types_in(path) == {
        "n": "BIGINT",
        "price": "DOUBLE",
        "mixed": "VARCHAR",
        "big": "VARCHAR",
        "tags": "VARCHAR[]",
        "at": "TIMESTAMP WITH TIME ZONE",
        "id": "VARCHAR",
        "late": "JSON",
    }
    start, *rest = pq.read_table(path).to_pylist()
    assert len(rest) == 9000
    assert (int(start["big"]), int(start["id"])) == (2**70, 2**60 + 1)
    assert start["at"] == datetime(2027, 1, 2, 3, tzinfo=UTC)
    assert (rest[-1]["price"], rest[-1]["late"]) == (2.5, '{"k":[1]}')


def test_csv_has_every_column_and_no_formula(folder):
    folder.item({"name": "=cmd()"})
    folder.item({"name": "دو\nخط", "sizes": [1, 2]})
    expected = [["name", "sizes"], ["'=cmd()", ""], ["دو\nخط", "[1,2]"]]
    assert csv_rows(exported(folder, "a.csv")) == expected
    assert csv_rows(exported(folder, "a.csv", fields=["sizes"])) == [["sizes"], [""], ["[1,2]"]]


def test_latest_items_and_the_graph_follow_a_change(folder):
    folder.page(A, "old", links={B: "gone link"})
    folder.page(B, "other", links={A: "home"})
    folder.page(A, "new", links={B + "x": "new link"})
    lines = gzip.decompress(exported(folder, "a.jsonl.gz", latest=True).read_bytes()).splitlines()
    assert [json.loads(line)["title"] for line in lines] == ["other", "new"]
    assert csv_rows(exported(folder, "links.csv", links=True)) == [
        *(["source", "target", "anchor"], [B, A, "home"], [A, B + "x", "new link"])
    ]


def test_an_empty_crawl_gives_empty_tables(folder):
    assert pq.read_table(exported(folder, "a.parquet")).num_rows == 0
    assert csv_rows(exported(folder, "a.csv", links=True)) == [["source", "target", "anchor"]]
    with pytest.raises(UserError, match="archived nothing"):
        exported(folder, "a.wacz")


def test_a_refused_export_harms_no_file(folder, tmp_path):
    folder.page(A, "Tea")
    before = exported(folder, "a.csv").read_bytes()
    with pytest.raises(UserError, match=r"Nothing has the field 'titel'.*title"):
        exported(folder, "a.csv", fields=["url", "titel"])
    with pytest.raises(UserError, match="crawl's own files"):
        exported(folder, "crawl/items/0-00000.jsonl")
    with pytest.raises(UserError, match="do not apply"):
        exported(folder, "a.cdxj", links=True)
    assert (tmp_path / "a.csv").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "crawl"]


def test_the_wacz_of_two_live_folders_leads_to_every_committed_record(folder, tmp_path):
    other = FolderWriter(tmp_path / "other")
    for number in range(600):
        folder.page(f"{A}{number}", f"a{number}")
        other.page(f"{B}{number}", f"b{number}")
    folder.commit(), other.commit()
    with (folder.path / "warc/0-00000.warc.gz").open("ab") as file:
        file.write(b"\x1f\x8b half a record")
    crawl = Crawl(folder.path, other.path)
    assert export(crawl, tmp_path / "a.wacz") == export(crawl, tmp_path / "a.cdxj") == 1200

    with zipfile.ZipFile(tmp_path / "a.wacz") as package:
        files = {name: package.read(name) for name in package.namelist()}
    for resource in json.loads(files["datapackage.json"])["resources"]:
        assert resource["hash"] == "sha256:" + sha256(files[resource["path"]]).hexdigest()
    lines = []
    for entry in files["indexes/index.idx"].splitlines()[1:]:
        key, _, place = entry.partition(b" {")
        offset, length, _ = json.loads(b"{" + place).values()
        block = gzip.decompress(files["indexes/index.cdx.gz"][offset : offset + length])
        assert block.startswith(key)
        lines += block.splitlines()
    assert lines == sorted(lines)
    assert len(lines) == len(files["pages/pages.jsonl"].splitlines()) - 1 == 1200
    for line in lines[::50]:
        capture = json.loads(line.split(b" ", 2)[2])
        data = files["archive/" + capture["filename"]][int(capture["offset"]) :]
        [record] = ArchiveIterator(io.BytesIO(data[: int(capture["length"])]))
        assert record.rec_headers["WARC-Target-URI"] == capture["url"]
        assert (capture["status"], capture["mime"]) == ("200", "text/html")


def test_index_keys_are_those_of_replay_tools():
    for url, key in {
        "https://www.Example.org/": "org,example)/",
        "http://a.example:8080/A//b/?z=1&a=%7E": "example,a:8080)/a/b?a=~&z=1",
        "http://127.0.0.1/%D8%B3%2520": "1,0,0,127)/%d8%b3%20",
        f"http://a.example/?PHPSESSID={'f' * 32}&p=2": "example,a)/?p=2",
    }.items():
        assert surt(url) == key
    assert surt(A, "POST") != surt(A)
