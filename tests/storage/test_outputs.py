import dataclasses
import datetime
import enum
import errno
import json
import os
import threading
from decimal import Decimal

import pytest
import scrapy

from webcrawl.errors import UserError
from webcrawl.exchange import WarcPosition
from webcrawl.storage import itemlog
from webcrawl.storage.itemlog import ItemLog, encode_item, iter_lines
from webcrawl.storage.outputs import Outputs


def write(folder, writer, committed, *records, kind="warc"):
    outputs = Outputs(folder, writer, committed)
    places = list(map(outputs.series(kind, 6).append, records))
    lengths = outputs.flush()
    outputs.sync()
    outputs.close()
    return places, lengths


def test_a_resume_cuts_back_only_its_own_files(tmp_path):
    _, committed = write(tmp_path, "1", {}, b"aaaa")
    write(tmp_path, "1", committed, b"lost", b"lost too")
    write(tmp_path, "11", {}, b"another writer's")
    (tmp_path / "warc/notes.warc.gz").write_text("the user's")
    places, lengths = write(tmp_path, "1", committed, b"bbbb", b"c")
    assert places == [("warc/1-00000.warc.gz", 4), ("warc/1-00001.warc.gz", 0)]
    assert lengths == {"warc/1-00000.warc.gz": 8, "warc/1-00001.warc.gz": 1}
    assert [path.read_text() for path in sorted((tmp_path / "warc").iterdir())] == [
        "aaaabbbb",
        "c",
        "another writer's",
        "the user's",
    ]


def test_only_a_finished_warc_may_be_moved_away(tmp_path):
    _, committed = write(tmp_path, "0", {}, b"finished", b"open")
    (tmp_path / "warc/0-00000.warc.gz").unlink()
    assert write(tmp_path, "0", committed)[1] == committed
    (tmp_path / "warc/0-00001.warc.gz").write_bytes(b"op")
    with pytest.raises(UserError, match=r"0-00001\.warc\.gz has 2 bytes"):
        Outputs(tmp_path, "0", committed)
    _, committed = write(tmp_path, "1", {}, b"finished", b"open", kind="items")
    (tmp_path / "items/1-00000.jsonl").unlink()
    with pytest.raises(UserError, match=r"1-00000\.jsonl is missing"):
        Outputs(tmp_path, "1", committed)


def test_after_a_full_disk_nothing_is_acknowledged(tmp_path, monkeypatch):
    outputs = Outputs(tmp_path, "0", {})
    ItemLog(outputs).append(b"0123456789\n")
    real_write = os.write

    def fill_up(descriptor, data):
        if os.fstat(descriptor).st_size:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data[:4])

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*0-00000"):
        patch.setattr(os, "write", fill_up)
        outputs.flush()
    for step in (outputs.flush, outputs.sync):
        with pytest.raises(OSError, match="No space"):
            step()
    outputs.close()


def test_the_item_log_rotates_while_another_thread_syncs(tmp_path, monkeypatch):
    monkeypatch.setattr(itemlog, "ROTATE_AT", 500)
    outputs, stop = Outputs(tmp_path, "0", {}), threading.Event()
    log, lines = ItemLog(outputs), [encode_item({"n": n, "t": "a\u2028\rb"}) for n in range(600)]

    def keep_syncing():
        while not stop.wait(0.001):
            outputs.sync()

    thread = threading.Thread(target=keep_syncing)
    thread.start()
    lengths = []
    for line in lines:
        log.append(line)
        lengths.append(outputs.flush())
    stop.set()
    thread.join()
    outputs.sync()
    outputs.close()
    assert len(lengths[-1]) > 20
    assert list(iter_lines(tmp_path, lengths[-1])) == lines
    assert list(iter_lines(tmp_path, lengths[400], after=lengths[99])) == lines[100:401]


@dataclasses.dataclass(slots=True)
class Page:
    url: str
    extra: object = None


@dataclasses.dataclass
class Priced:
    price: int = dataclasses.field(metadata={"serializer": "${}".format})


class Product(scrapy.Item):
    name = scrapy.Field(serializer=str.upper)
    unset = scrapy.Field()


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Page("u", [Product(name="a")]), {"url": "u", "extra": [{"name": "A"}]}),
        (Priced(3), {"price": "$3"}),
        (WarcPosition("f", 1, 2), ["f", 1, 2]),
        (Decimal("-1.50"), "-1.50"),
        (datetime.datetime(2024, 3, 20, tzinfo=datetime.UTC), "2024-03-20T00:00:00+00:00"),
        ({"b", "a"}, ["a", "b"]),
        ([b"text", b"\xff"], ["text", "/w=="]),
        ({"\udc80": ["a\ud800", float("nan")]}, {"\ufffd": ["a\ufffd", None]}),
        (10**30, 10**30),
        pytest.param(10**5000, "1" + "0" * 5000, id="endless"),
        ({1: 2, None: 3, (4, 5): 6}, {"1": 2, "null": 3, "[4,5]": 6}),
        (Colour.RED, "red"),
        (range(2), [0, 1]),
        (scrapy.Request("http://a.test/"), "<GET http://a.test/>"),
    ],
)
def test_any_value_becomes_json(value, expected):
    assert json.loads(encode_item({"v": value})) == {"v": expected}
    assert json.loads(encode_item(Page("u", value)))["extra"] == expected


def test_text_is_not_escaped_and_a_cycle_is_refused():
    assert encode_item({"t": "سلام\n"}) == '{"t":"سلام\\n"}\n'.encode()
    item = {}
    item["self"] = item
    with pytest.raises(ValueError, match="contains itself"):
        encode_item(item)
