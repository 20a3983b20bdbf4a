"""Several processes on one crawl folder."""

import json
import os
import resource
import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path

from webcrawl.testing import Reply, tree

QUICKLY = {"CHECKPOINT_INTERVAL": 0.05, "ALLOWED_NETWORKS": "127.0.0.0/8"}


def chain(web, hosts=12, pages=40):
    """One seed; each site is reached only from the one before it."""
    sites = [web.site() for _ in range(hosts)]
    urls = [url for site in sites for url in tree(site, pages)]
    for site, following in zip(sites, sites[1:], strict=False):  # noqa: RUF007
        urls.append(site.page("/door", links=["/", following.url("/door")]))
    urls.append(sites[-1].page("/door", links=["/"]))
    return sites[0].url("/door"), sorted(urls)


def children(process):
    return [
        int(pid)
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    ]


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def test_workers_die_restart_and_change_in_number_and_every_page_comes_once(web, crawls):
    seed, urls = chain(web)
    options = {"seeds": seed, "DOWNLOAD_DELAY": 0.1, **QUICKLY}

    process = crawls.start(CRAWL_WORKERS=3, **options)
    crawls.wait_for(lambda: len(web.hits) > 40)
    first = children(process)
    os.kill(first[0], signal.SIGKILL)
    os.kill(first[1], signal.SIGTERM)
    crawls.wait_for(lambda: len(set(children(process)) - set(first)) == 2)
    orphans = children(process)
    process.kill()
    crawls.wait_for(lambda: not any(map(is_running, orphans)))
    hits = len(web.hits)
    stopped = crawls.kill_when(
        lambda: len(web.hits) > hits + 60, signal=signal.SIGINT, CRAWL_WORKERS=2, **options
    )
    output = crawls.run(CRAWL_WORKERS=1, **{**options, "DOWNLOAD_DELAY": 0}).output

    assert stopped.status == 130
    assert stopped.output.count("\nStopped after") == 1
    assert f"pages {len(urls)}" in output
    assert "Queued" not in output
    assert crawls.urls() == urls
    archived = crawls.archived()
    assert Counter({url: archived[url] for url in urls}) == Counter(urls)


def test_workers_share_one_budget_and_one_summary(web, crawls):
    sites = [web.site() for _ in range(10)]
    for site in sites:
        tree(site, 30)
    seeds = ",".join(site.url() for site in sites)
    options = {"CRAWL_WORKERS": 2, "DOWNLOAD_DELAY": 0.2, **QUICKLY}

    output = crawls.run(seeds=seeds, max_pages=111, **options).output

    assert len(set(crawls.urls())) == len(crawls.urls()) == 111
    assert output.count("Starting a new crawl") == output.count("Finished") == 1
    assert len(list(crawls.folder.glob("items/*"))) == 2


def test_requests_of_every_kind_reach_other_workers_hosts(web, crawls):
    home, others = web.site(), [web.site() for _ in range(8)]
    for site in others:
        site.fallback = lambda hit: Reply("<html>" + hit.body.decode())
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name = "mine"
    start_urls = ["{home.page("/")}"]

    def parse(self, response):
        for url in {[site.url() for site in others]}:
            yield scrapy.Request(url, self.show, "POST", body="post")
            yield scrapy.Request(url + "memory", lambda page: self.show(page))
            for _ in range(2):
                yield scrapy.Request(url + "twice", self.show, dont_filter=True)

    def show(self, response):
        yield {{"url": response.url + response.text[6:]}}
""")
    crawls.run(spider, CRAWL_WORKERS=2, DOWNLOAD_DELAY=0.2, **QUICKLY)

    paths = "/post", "/memory", "/twice", "/twice"
    assert crawls.urls() == sorted(site.url(path) for site in others for path in paths)
    pairs = [pair for site in others for pair in pairwise(site.hits)]
    assert min(b.start - a.start for a, b in pairs if a.connection != b.connection) > 0.1


def test_a_second_ctrl_c_makes_every_worker_drop_its_downloads(web, crawls):
    sites = [web.site() for _ in range(10)]
    urls = sorted(site.page("/", delay=100) for site in sites)
    options = {"seeds": ",".join(urls), "CRAWL_WORKERS": 2, **QUICKLY}
    process = crawls.start(**options)
    crawls.wait_for(lambda: all("/" in site.requested() for site in sites))
    [worker] = children(process)

    process.send_signal(signal.SIGINT)
    live = json.loads(crawls.command("status", crawls.folder, "--json").output)
    assert is_running(worker)
    process.send_signal(signal.SIGINT)
    stopped = crawls.wait(process, 20)
    status = crawls.command("status", crawls.folder).output
    for site in sites:
        site.page("/")
    crawls.run(**options)

    assert (live["state"], live["queued"]) == ("running", 10)
    assert [worker["shards"] for worker in live["workers"]] == [120, 120]
    assert stopped.status == 130
    assert "Traceback" not in stopped.output
    assert "is stopped: 0 pages, 0.0/s, 10 queued" in status
    assert crawls.urls() == urls


def test_a_workers_failed_write_stops_them_all_and_loses_nothing(web, crawls):
    sites = [web.site() for _ in range(10)]
    urls = sorted(url for site in sites for url in tree(site, 15))
    options = {"seeds": ",".join(site.url() for site in sites), "CRAWL_WORKERS": 2, **QUICKLY}
    process = crawls.start(DOWNLOAD_DELAY=0.3, **options)
    crawls.wait_for(lambda: list(crawls.folder.glob("items/1-*")))

    resource.prlimit(children(process)[0], resource.RLIMIT_FSIZE, (4096, 4096))
    failed = crawls.wait(process)
    crawls.run(**options)

    assert failed.status == 1
    assert "error: A write failed" in failed.output
    assert "error: Worker 1 could not go on" in failed.output
    assert crawls.urls() == urls
