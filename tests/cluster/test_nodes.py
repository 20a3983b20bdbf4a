"""Nodes that share a crawl through Redis come, go, die and freeze."""

import json
import signal

import pytest

from webcrawl.cluster.board import decode_board


@pytest.fixture(autouse=True)
def shared(nodes, redis):
    nodes.options["REDIS_URL"] = redis.url


def board(redis):
    return decode_board(redis.client.hget("webcrawl:{broad}:board", "value"))


def test_one_node_dies_and_another_freezes_past_its_lease(nodes, crawls, redis):
    seeds, urls = nodes.sites(hosts=16, pages=60)
    survivor, doomed, frozen = (nodes.start(name, seeds=seeds) for name in "abc")
    nodes.wait_for_pages("a", "b", "c")

    doomed.kill()
    frozen.send_signal(signal.SIGSTOP)
    crawls.wait_for(lambda: len(board(redis).living()) == 1)
    nodes.wait_for_hits(40)
    frozen.send_signal(signal.SIGCONT)
    output = nodes.finish(survivor, frozen)

    assert sorted(set(nodes.urls())) == urls
    assert nodes.repeats() < len(urls) / 10
    assert nodes.too_soon() == 0
    assert "they were taken over" in output
    assert output.count("Finished") == 2
    assert "Parked" not in output


def test_all_nodes_stop_and_others_resume_within_the_first_ones_bounds(nodes, crawls, web, redis):
    """Only the first node is ever told of the seeds and the scope."""
    seeds, urls = nodes.sites(pages=50)
    outside = web.site()
    for site in web.sites[:-1]:
        site.page("/49", links=[outside.page("/")])
    first = nodes.start("a", seeds=seeds, scope="host", DOWNLOAD_DELAY=2)
    nodes.wait_for_hits(1)
    second = nodes.start("b", DOWNLOAD_DELAY=2)
    stranger = nodes.start("x", seeds=outside.url(), scope="web")
    refusal = nodes.finish(stranger, expect=1)
    nodes.wait_for_pages("b")
    live = json.loads(crawls.command("status", redis.url, "--json").output)
    for process in first, second:
        process.send_signal(signal.SIGINT)
    nodes.finish(first, second, expect=130)
    done, stopped = len(nodes.urls()), crawls.command("status", redis.url).output
    output = nodes.finish(nodes.start("b", DOWNLOAD_DELAY=0), nodes.start("c", DOWNLOAD_DELAY=0))

    assert "other arguments (-a scope=host)" in refusal
    assert (live["state"], [worker["shards"] for worker in live["workers"]]) == (
        "running",
        [120, 120],
    )
    assert live["queued"] > 0
    assert f"stopped: {done} pages" in stopped
    assert done < len(urls)
    assert nodes.urls() == urls
    assert not outside.hits
    assert f"Cluster  pages {len(urls)}, queued 0" in output


def test_nodes_and_their_workers_share_one_budget(nodes, crawls, redis):
    seeds, _ = nodes.sites(pages=60)
    options = {"max_pages": 333}
    processes = nodes.start("a", CRAWL_WORKERS=2, **options), nodes.start("b", **options)
    crawls.wait_for(lambda: redis.client.keys("*:fence") and len(board(redis).living()) == 3)

    redis.client.rpush("broad:start_urls", *seeds.split(","))
    nodes.finish(*processes)

    assert len(set(nodes.urls())) == len(nodes.urls()) == 333
    assert nodes.urls("a") and nodes.urls("b")
    assert nodes.too_soon() == 0


def test_a_node_killed_between_its_own_commit_and_that_of_redis_repeats_nothing(
    nodes, crawls, redis
):
    seeds, urls = nodes.trees(hosts=6, pages=15)
    process = nodes.start("a", seeds=",".join(seeds))
    nodes.wait_for_pages("a")

    redis.client.execute_command("ACL SETUSER default -evalsha")  # commits fail, and nothing else
    nodes.wait_for_words(process, "Waiting to commit")
    process.kill()
    process.wait()
    redis.client.execute_command("ACL SETUSER default +evalsha")
    nodes.finish(nodes.start("a", DOWNLOAD_DELAY=0))

    feed = (crawls.home / "a.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["url"] for line in feed) == urls
