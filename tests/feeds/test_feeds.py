import csv
import gzip
import io
import json
import os
import random
import resource
import signal
import sys
import traceback
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from scrapy import Spider
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.settings import Settings

from webcrawl.errors import UserError
from webcrawl.feeds.exporters import SpreadsheetCsvExporter
from webcrawl.feeds.follower import Feeds
from webcrawl.feeds.options import split_feeds
from webcrawl.storage.itemlog import ItemLog, encode_item
from webcrawl.storage.outputs import Outputs

GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
NAMES = ["out.jsonl", "out.json", "out.csv", "out.xml", "out.jsonl.gz", "out.csv.gz"]


class Crawl:
    """A crawl folder with two writers, and one feed."""

    def __init__(self, path, name="crawl", settings=None, **options):
        self.path, self.folder = path, path.parent / name
        self.settings = Settings(settings)
        self.options = {"format": path.suffixes[0][1:], **options}
        if path.suffix == ".gz":
            self.options["postprocessing"] = [GZIP]
        self.lengths = {}

    def scrape(self, *items, writer="0"):
        outputs = Outputs(self.folder, writer, self.lengths)
        for item in items:
            ItemLog(outputs).append(encode_item(item if isinstance(item, dict) else {"n": item}))
        self.lengths = self.lengths | outputs.flush()
        outputs.close()

    def open(self):
        return Feeds(self.folder, {str(self.path): self.options}, self.settings, Spider("shop"))

    def run(self, *items):
        feeds = self.open()
        for item in items:
            self.scrape(item)
            feeds.follow(self.lengths)
        feeds.close(self.lengths)
        return feeds


def text_of(path):
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")


def read(path):
    text = text_of(path)
    match path.suffixes[0]:
        case ".jsonl":
            items = map(json.loads, text.splitlines())
        case ".json":
            items = json.loads(text)
        case ".csv":
            items = csv.DictReader(io.StringIO(text))
        case ".xml":
            items = ({"n": item.findtext("n")} for item in ElementTree.fromstring(text))
    return [int(item["n"]) for item in items]


@pytest.fixture(params=NAMES)
def path(request, tmp_path):
    return tmp_path / request.param


def test_appending_keeps_earlier_items_and_those_of_other_crawls(path):
    Crawl(path, "earlier").run(1, 2)
    crawl = Crawl(path)
    crawl.run(1, 3)
    Crawl(path, "between").run(4)
    crawl.run(5)
    crawl.run()
    assert read(path) == [1, 2, 1, 3, 4, 5]


def test_overwriting_waits_for_an_item_and_survives_reruns(path):
    Crawl(path, "earlier").run(1)
    crawl = Crawl(path, mode="overwrite")
    crawl.run()
    assert read(path) == [1]
    crawl.run(2)
    crawl.run(3)
    crawl.run()
    assert read(path) == [2, 3]
    Crawl(path, "later", mode="overwrite").run(9)
    crawl.run()
    assert read(path) == [2, 3]


@pytest.mark.parametrize("mode", ["append", "overwrite", "create"])
def test_a_late_deleted_or_emptied_feed_gets_every_item(path, mode):
    crawl = Crawl(path, mode=mode)
    crawl.scrape(1)
    crawl.run(2)
    assert read(path) == [1, 2]
    path.unlink()
    crawl.run(3)
    assert read(path) == [1, 2, 3]
    path.write_bytes(b"")
    crawl.run()
    assert read(path) == [1, 2, 3]


def test_an_edited_feed_keeps_the_edits_and_repeats_nothing(tmp_path):
    crawl = Crawl(tmp_path / "out.jsonl")
    crawl.run(1, 2, 3)
    crawl.path.write_text('{"n": 3}\n{"n": 77}\n{"n": 1}')
    crawl.run(4)
    assert read(crawl.path) == [3, 77, 1, 2, 4]


def test_an_empty_crawl_gives_a_valid_file(path):
    crawl = Crawl(path, mode="create")
    crawl.run()
    assert read(path) == []
    crawl.run(1)
    assert read(path) == [1]


def run_until_killed(crawl, steps, calls, size_limit):
    """In a child that dies before its n-th system call, or in the write that passes a size."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL, -signal.SIGXFSZ)
        return status != 0

    def count(frame, event, function):
        nonlocal calls
        names = ("open", "replace", "unlink", "flush", "fsync", "fdatasync", "writelines", "close")
        if event == "c_call" and function.__name__ in names and (calls := calls - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
        sys.setprofile(count)
        feeds = crawl.open()
        for lengths in steps:
            feeds.follow(lengths)
        feeds.close(steps[-1])
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("name", [*NAMES[:5], "a.jsonl", "b.jsonl"])
def test_every_item_once_after_random_kills(tmp_path, name, mode):
    path, chance = tmp_path / name, random.Random(name + mode)
    Crawl(path, "earlier").run(-1)
    crawl, scraped, kills = Crawl(path, mode=mode), 0, 0
    others = [-1] if mode == "append" else []
    for turn in range(20):
        steps = []
        for _ in range(2):
            items = [{"n": scraped + n, "t": "سلام" * chance.randrange(60)} for n in range(3)]
            crawl.scrape(*items, writer=chance.choice("01"))
            steps.append(crawl.lengths)
            scraped += 3
        size_limit = 2**40
        if chance.random() < 0.5:
            size_limit = path.stat().st_size + chance.randrange(1, 1500)
        kills += run_until_killed(crawl, steps, chance.randrange(5, 110), size_limit)
        assert path.stat().st_size
        if path.suffix != ".jsonl":
            read(path)
        if mode == "append" and chance.random() < 0.4:
            others.append(-2 - turn)
            if path.suffix == ".jsonl" and chance.random() < 0.5:
                with path.open("a") as file:
                    file.write(json.dumps({"n": others[-1]}) + "\n")
            else:
                Crawl(path, f"other{turn}").run(others[-1])
    crawl.run()
    assert kills > 5
    assert sorted(read(path)) == sorted([*others, *range(scraped)])
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("out.json", '[\n{"n": 1, "x": NaN}\n][{"n": 2}]'),
        ("out.csv", "n,old\r\n1,a\r\n\r\nn,old\r\n2,b"),
        ("out.jsonl", '{"n": 1}\n{"n": 2}'),
    ],
)
def test_appending_to_what_scrapy_left(tmp_path, name, before):
    (tmp_path / name).write_text(before)
    Crawl(tmp_path / name).run({"new": "c", "n": 3})
    assert read(tmp_path / name) == [1, 2, 3]


def test_a_csv_saved_with_semicolons_keeps_them(tmp_path):
    (tmp_path / "out.csv").write_text("n;n;note\n1;2;a,b\n")
    Crawl(tmp_path / "out.csv").run({"n": 3, "x": 4})
    assert text_of(tmp_path / "out.csv") == "n;n;note;x\r\n1;2;a,b;\r\n3;;;4\r\n"


@pytest.mark.parametrize(
    ("name", "before", "options", "message"),
    [
        ("out.json", '[{"n": 1}, {"n"', {}, "cut short"),
        ("out.json", '{"n": 1}', {}, "not a JSON array"),
        ("out.xml", "<html></html>", {}, "root element"),
        ("out.jsonl.gz", "plain", {}, "Not a gzipped"),
        ("out.jsonl", "x", {"mode": "create"}, "already exists"),
        ("out.jsonl", "x", {"mode": "replace"}, "Use append"),
        ("out.jsonl", "x", {"encoding": "klingon"}, "encoding"),
        ("%(shelf)s.jsonl", "x", {}, "shelf"),
    ],
)
def test_a_feed_that_cannot_work_is_refused_at_once(tmp_path, name, before, options, message):
    (tmp_path / name).write_text(before)
    with pytest.raises(UserError, match=message):
        Crawl(tmp_path / name, **options).open()
    assert (tmp_path / name).read_text() == before


def test_an_unwritable_path_is_refused_at_once(tmp_path):
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "file").touch()
    for name in ("folder.json", "file/out.jsonl"):
        with pytest.raises(UserError, match=f"Cannot write the feed .*{name}"):
            Feeds(tmp_path, {str(tmp_path / name): {}}, Settings(), Spider("shop"))


def test_placeholders_name_the_same_file_on_a_resume(tmp_path):
    crawl = Crawl(tmp_path / "%(name)s-%(batch_time)s.jsonl")
    [path] = crawl.run(1).paths
    assert path.name.startswith("shop-20")
    assert crawl.run(2).paths == [path]
    assert path.read_text() == '{"n":1}\n{"n":2}\n'


def test_a_link_and_permissions_survive(tmp_path):
    (tmp_path / "real").write_text("[]")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "out.json").symlink_to("real")
    Crawl(tmp_path / "out.json").run(1)
    assert (tmp_path / "real").read_text() == '[\n{"n":1}\n]'
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("o.jsonl", {"FEED_EXPORT_FIELDS": {"t": "T", "z": "Z"}}, '{"T": "é😀"}\n'.encode()),
        (
            "o.jsonl",
            {"FEED_EXPORT_ENCODING": "latin-1"},
            b'{"n":1,"t":"\xe9\\ud83d\\ude00"}\n',
        ),
        ("o.jsonl", {"FEED_EXPORT_ENCODING": "utf-16"}, '{"n":1,"t":"é😀"}\n'.encode("utf-16")),
        ("o.json", {"FEED_EXPORT_FIELDS": "n", "FEED_EXPORT_INDENT": 2}, b'[\n{\n  "n": 1\n}\n]'),
        ("o.csv", {"FEED_EXPORT_FIELDS": "z,n"}, b"\xef\xbb\xbfz,n\r\n,1\r\n"),
    ],
)
def test_scrapy_options_keep_their_meaning(tmp_path, name, settings, expected):
    Crawl(tmp_path / name, settings=settings).run({"n": 1, "t": "é😀"})
    assert (tmp_path / name).read_bytes() == expected


def test_xml_is_well_formed_whatever_was_crawled(tmp_path):
    crawl = Crawl(tmp_path / "out.xml", indent=2)
    crawl.run({"n": 1, "og:title>": "<a>\0", "2": [1, {"": None}]})
    crawl.run(2)
    assert read(crawl.path) == [1, 2]


def test_csv_is_safe_in_a_spreadsheet(tmp_path):
    formulas = ["=SUM(A1)", "+98912", "-1+2", "@x", "\tx", "\rx", " =1"]
    items = [{"text": text} for text in formulas]
    items.append({"text": "سلام", "n": -3, "price": Decimal("-1.50"), "=c": {"a": ["ب"]}})
    Crawl(tmp_path / "out.csv").run(*items)
    data = (tmp_path / "out.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))) == [
        ["text", "n", "price", "'=c"],
        *([f"'{text}", "", "", ""] for text in formulas),
        ["سلام", "-3", "-1.50", '{"a":["ب"]}'],
    ]
    exporter = SpreadsheetCsvExporter(file := io.BytesIO())
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    assert file.getvalue() == data


def test_the_csv_exporter_works_under_scrapys_postprocessing():
    compressor = PostProcessingManager([GZIP], file := io.BytesIO(), {})
    exporter = SpreadsheetCsvExporter(compressor, fields_to_export={"a": "A", "b": "B"})
    exporter.export_item({"b": "=1", "c": 2})
    exporter.finish_exporting()
    compressor.close()
    assert gzip.decompress(file.getvalue()) == b"\xef\xbb\xbfA,B\r\n,'=1\r\n"


def test_feeds_that_need_scrapy_are_left_to_it(tmp_path):
    os.mkfifo(tmp_path / "pipe.jsonl")
    ours = {
        "a.jsonl": {},
        "%(time)s.csv": {},
        "file:///a.xml": {},
        "a.gz": {"format": "json", "postprocessing": [GZIP]},
    }
    theirs = {
        "s3://bucket/a.jsonl": {},
        "stdout:": {"format": "json"},
        "/dev/stdout": {"format": "json"},
        str(tmp_path / "pipe.jsonl"): {},
        "a.pickle": {},
        "a.jl": {},
        "%(batch_id)d.json": {"batch_item_count": 5},
        "b.json": {"item_classes": [dict]},
    }
    exporters = {"jl": "scrapy.exporters.PprintItemExporter", "csv": SpreadsheetCsvExporter}
    settings = Settings({"FEEDS": ours | theirs, "FEED_EXPORTERS": exporters})
    assert split_feeds(settings) == (ours, theirs)
