"""Which cut downloads are continued, and how far what is on disk is believed."""

import random

import pytest

from webcrawl.net.heads import final_head
from webcrawl.net.spool import Spool
from webcrawl.storage.partials import Partials

URL = "http://a.test/film"
BODY = random.Random(1).randbytes(2_000_000)
DATE = "Date: Fri, 01 Jan 2027 12:00:00 GMT"
OLD = "Last-Modified: Fri, 01 Jan 2027 11:00:00 GMT"
NEW = "Last-Modified: Fri, 01 Jan 2027 12:00:00 GMT"


def head(*lines, status=200):
    return final_head("\r\n".join([f"HTTP/1.1 {status} OK", *lines, "", ""]).encode())


def write(spool, end):
    for at in range(spool.size, end, 50_000):
        spool.write(BODY[at : min(at + 50_000, end)])
    spool.set_aside()


def cut(folder, *lines):
    """What the next run finds."""
    write(Spool(Partials(folder), URL, head(*lines)), 1_000_000)
    return Spool.left_of(Partials(folder), URL)


@pytest.mark.parametrize(
    ("lines", "validator"),
    [
        (['ETag: "1"', DATE, NEW], '"1"'),
        ([DATE, OLD], OLD.partition(": ")[2]),
        (['ETag: W/"1"', DATE, OLD], None),
        (["ETag: 1"], None),
        ([DATE, NEW], None),
        ([OLD], None),
        ([DATE, "Last-Modified: yesterday"], None),
        ([DATE, "Last-Modified: Fri, 01 Jan 99999999999 11:00:00 GMT"], None),
    ],
)
def test_only_a_strong_validator_continues_a_download(tmp_path, lines, validator):
    spool = cut(tmp_path, *lines)
    if validator is None:
        assert spool is None
        assert not list(tmp_path.iterdir())
    else:
        assert spool.range_lines() == [b"Range: bytes=999999-", f"If-Range: {validator}".encode()]


@pytest.mark.parametrize(
    ("ours", "others"), [('ETag: "1"', ['ETag: "2"', 'ETag: W/"1"', OLD]), (OLD, [NEW, DATE])]
)
def test_the_rest_must_name_the_same_version(tmp_path, ours, others):
    spool, span = cut(tmp_path, DATE, ours), "Content-Range: bytes 999999-1999999/2000000"
    assert spool.is_continued_by(head(span, ours, status=206))
    assert not any(spool.is_continued_by(head(span, other, status=206)) for other in others)


def test_the_kept_head_has_no_secrets(tmp_path):
    cut(tmp_path, 'ETag: "1"', "Set-Cookie: a=1;\r\n hunter2", "X-Auth-Token: hunter2")
    [kept] = tmp_path.glob("*.head")
    assert kept.read_bytes() == head('ETag: "1"', "X-Auth-Token: redacted").raw


@pytest.mark.parametrize("seed", range(30))
def test_whatever_a_power_cut_leaves_only_true_bytes_are_kept(tmp_path, seed):
    chance = random.Random(seed)
    spool = cut(tmp_path, 'ETag: "1"')
    for end in 1_300_000, 1_600_000:
        write(spool, end)
        path = spool.path.with_suffix(chance.choice([".part", ".part", ".part", ".sums"]))
        data = path.read_bytes()
        at = chance.randrange(len(data) // 2, len(data))
        damaged = (
            data[:at],
            data[:at].ljust(2 * len(data), b"\0"),
            data[:at] + bytes(9) + data[at + 9 :],
        )
        path.write_bytes(chance.choice(damaged))

        spool = Spool.left_of(Partials(tmp_path), URL)

        assert spool.size >= end // 3
        assert spool.path.read_bytes() == BODY[: spool.size + 1]


def test_bytes_are_not_kept_under_another_versions_head(tmp_path):
    cut(tmp_path, 'ETag: "1"').path.with_suffix(".head").write_bytes(head('ETag: "2"').raw)
    assert Spool.left_of(Partials(tmp_path), URL) is None
