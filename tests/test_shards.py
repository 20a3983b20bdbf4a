"""Which shard a host is in, and which worker has it."""

from collections import Counter

import pytest

from webcrawl.cluster.board import Board, Member, Watch
from webcrawl.shards import SHARDS, assign, shard_of


def test_a_domains_hosts_share_a_shard_that_never_changes():
    assert {shard_of(host) for host in ("ut.ac.ir", "www.ut.ac.ir", "a.b.ut.ac.ir.")} == {140}
    assert {shard_of(host) for host in ("example.com", "a.b.example.com")} == {147}


@pytest.mark.parametrize("pattern", ["www.site{}.com", "shop{}.co.uk", "10.0.{}.1"])
def test_domains_spread_evenly(pattern):
    counts = Counter(shard_of(pattern.format(n)) for n in range(48_000))
    assert len(counts) == SHARDS
    assert 140 < min(counts.values()) <= max(counts.values()) < 260


@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 33])
def test_shares_are_even_and_a_join_moves_few_shards(count):
    before, after = (assign([f"node{n}" for n in range(size)]) for size in (count, count + 1))
    assert sorted(shard for share in after.values() for shard in share) == list(range(SHARDS))
    assert max(map(len, after.values())) - min(map(len, after.values())) <= 1
    moved = sum(len(share - after[name]) for name, share in before.items())
    assert moved <= 2 * SHARDS / (count + 1) + 12


def quiet_board():
    board = Board("id", 1, {name: Member(quiet=True) for name in "ab"})
    for name in "ab":
        board.take_shards(name, avoid=set())
    return board


def beat(board, names="ab"):
    for name in names:
        board.members[name].beat += 1
    return board


def test_the_crawl_is_over_only_when_all_have_read_their_mail_since_all_fell_quiet():
    board, watch = quiet_board(), Watch(10)
    assert not watch.is_over(board, 0, 0)
    assert not any(watch.is_over(beat(board, "a"), 0, 0) for _ in range(5))
    assert not watch.is_over(beat(board), 0, 0)
    board.members["b"].activity += 1  # a letter had been on its way
    assert [watch.is_over(beat(board), 0, 0) for _ in range(3)] == [False, False, True]
    assert [watch.is_over(beat(board), now, linger=5) for now in (4, 6)] == [False, True]


def test_an_outage_of_the_hub_is_not_held_against_the_other_members():
    board, watch = quiet_board(), Watch(10)
    assert watch.silent(board, 0) == watch.silent(beat(board, "a"), 100) == []
    assert [watch.silent(beat(board, "a"), now) for now in (104, 108, 112)] == [[], [], ["b"]]


def test_grants_never_add_up_to_more_than_the_budget():
    board = quiet_board()
    for _ in range(12):
        for name, member in board.members.items():
            member.pages = member.granted
            board.grant_pages(name, 1000, member.pages, wants_more=True)
            assert sum(m.granted for m in board.members.values()) <= 1000
    assert board.pages == 1000
