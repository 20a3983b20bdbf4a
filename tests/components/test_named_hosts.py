"""Crawls of hosts that have names, which a name server of the test's own answers for."""

import asyncio
import resource
import threading

import pytest

from tests.net.test_dns import NameServer
from webcrawl.testing import Reply, tree


@pytest.fixture
def zone(crawls):
    """Names and their addresses. Any other does not exist. `zone.server` is for DNS_SERVERS."""
    names, loop = type("Zone", (dict,), {})(), asyncio.new_event_loop()
    listen = loop.create_datagram_endpoint(lambda: NameServer(names, 300), ("127.0.0.1", 0))
    transport, _ = loop.run_until_complete(listen)
    names.server = f"127.0.0.1:{transport.get_extra_info('sockname')[1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield names
    loop.call_soon_threadsafe(transport.close)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_hosts_on_one_address_share_its_limit_and_hold_up_no_other(web, crawls, zone):
    shared, alone = web.site(), web.site()
    shared.fallback = lambda hit: Reply(f"<html>{hit.headers['host']}", delay=0.2)
    urls = tree(alone, 20)
    zone.update({f"site{n}.test": [shared.host] for n in range(20)})
    seeds = [f"http://{name}:{shared.port}/" for name in zone]

    crawls.run(
        seeds=",".join([*seeds, alone.url()]),
        sitemaps="off",
        DNS_SERVERS=zone.server,
        CONCURRENT_REQUESTS=8,
        CONCURRENT_REQUESTS_PER_ADDRESS=3,
    )

    assert crawls.urls() == sorted(seeds + urls)
    at_once = (sum(a.start <= b.start < a.start + 0.19 for a in shared.hits) for b in shared.hits)
    assert max(at_once) == 3
    assert alone.hits[-1].start < shared.hits[-1].start


def test_a_name_is_judged_by_its_address_and_one_that_does_not_exist_is_reported(web, crawls, zone):
    site, private = web.site(), web.site()
    zone.update({"shop.test": [site.host], "xn--mgbh0fb.test": [site.host]})
    zone["innocent.test"] = [private.host]
    site.page("/", links=[f"http://innocent.test:{private.port}/"])
    seeds = [f"http://{name}:{site.port}/" for name in ("shop.test", "مثال.test", "nowhere.test")]

    output = crawls.run(seeds=",".join(seeds), DNS_SERVERS=zone.server).output

    assert crawls.urls() == [seeds[0], f"http://xn--mgbh0fb.test:{site.port}/"]
    assert private.hits == []
    assert "private address 1" in output
    assert "no such host 1" in output
    assert "Run the same command" not in output


def test_more_hosts_than_the_limit_on_open_files(web, crawls):
    urls = [web.site().page("/") for _ in range(400)]
    (crawls.home / "seeds.txt").write_text("\n".join(urls))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))

    popen = {"preexec_fn": few_files}
    crawls.run(seeds="seeds.txt", CONCURRENT_REQUESTS=100, sitemaps="off", popen=popen)

    assert crawls.urls() == sorted(urls)
