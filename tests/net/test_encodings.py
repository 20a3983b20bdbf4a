import gzip
import sys
import tracemalloc
import zlib
from random import Random

import brotli
import pytest

from webcrawl.net.encodings import decode_content
from webcrawl.testing import prose

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PAGE = prose(1, words=60_000).encode()
ROOMY = 10_000_000
CODINGS = [
    (b"gzip", lambda data: gzip.compress(data, 1)),
    (b" X-GZIP", lambda data: gzip.compress(data, 1)),
    (b"deflate", lambda data: zlib.compress(data, 1)),
    (b"deflate", lambda data: zlib.compress(data, 1, wbits=-15)),
    (b"br", lambda data: brotli.compress(data, quality=2)),
    (b"zstd", zstd.compress),
]
each_coding = pytest.mark.parametrize(("label", "pack"), CODINGS)


@each_coding
def test_a_body_is_decoded_up_to_the_limit(label, pack):
    assert decode_content(pack(PAGE), [label], len(PAGE)) == (PAGE, False)
    assert decode_content(pack(PAGE), [label], len(PAGE) - 1) == (PAGE[:-1], True)
    assert decode_content(pack(b""), [label], 10) == (b"", False)
    assert decode_content(b"", [label], 10) == (b"", False)


@each_coding
def test_trailing_junk_is_ignored(label, pack):
    for page in (PAGE, b"<p>short</p>"):
        assert decode_content(pack(page) + b"\n<!-- 0.2 s -->", [label], ROOMY) == (page, False)


@each_coding
def test_an_unfinished_stream_gives_its_start(label, pack):
    start, cut = decode_content(pack(PAGE)[:-5000], [label], ROOMY)
    assert PAGE.startswith(start) and len(start) > len(PAGE) / 2 and not cut


@each_coding
def test_a_wrong_label_leaves_the_body_alone(label, pack):
    starts = [b"<!DOCTYPE html>", b"\xef\xbb\xbf<html>", "سلام".encode()]
    starts += [bytes([first]) + b"text" for first in (9, 10, 13, *range(32, 127))]
    for start in starts:
        for body in (start, start + PAGE[:3000]):
            assert decode_content(body, [label], ROOMY) == (body, False)


@each_coding
def test_a_bomb_costs_little_more_than_the_limit(label, pack):
    bomb = pack(bytes(30_000_000))
    tracemalloc.start()
    body, cut = decode_content(bomb, [label], 1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(body), cut) == (1_000_000, True)
    assert peak < 4_000_000


@each_coding
def test_damage_never_raises_or_passes_the_limit(label, pack):
    random, packed = Random(3), pack(PAGE[:3000])
    for _ in range(200):
        damaged = bytearray(packed)
        damaged[random.randrange(len(packed))] = random.randrange(256)
        assert len(decode_content(bytes(damaged), [label], 2500)[0]) <= 2500


def test_codings_stack_and_unknown_ones_are_passed_over():
    packed = zstd.compress(brotli.compress(gzip.compress(PAGE, 1), quality=1))
    assert decode_content(packed, [b"gzip, br", b"utf-8", b"zstd"], ROOMY) == (PAGE, False)
    assert decode_content(PAGE, [b"none"], 5) == (PAGE[:5], True)


@pytest.mark.parametrize(("label", "pack"), [CODINGS[0], CODINGS[-1]])
def test_members_are_joined(label, pack):
    parts = [PAGE, b"", b"a", PAGE[:70_000], *[b"bc"] * 3000]
    assert decode_content(b"".join(map(pack, parts)), [label], ROOMY) == (b"".join(parts), False)


def test_a_wrong_checksum_costs_nothing():
    for page in (PAGE, b"<p>short</p>"):
        assert decode_content(gzip.compress(page, 1)[:-8] + bytes(8), [b"gzip"], ROOMY)[0] == page
        assert (
            decode_content(zlib.compress(page, 1)[:-4] + bytes(4), [b"deflate"], ROOMY)[0] == page
        )
