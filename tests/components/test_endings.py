"""How a crawl says that it has ended, and which crawl the next command goes on with."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from webcrawl.arguments import over_saved
from webcrawl.testing import Reply, tree

STATS = {"LOG_FILE": "crawl.log"}


def fail_after(site, requests):
    working = site.answer
    site.answer = lambda hit: working(hit) if len(site.hits) <= requests else Reply(status=503)
    return lambda: setattr(site, "answer", working)


def endings(crawls, result):
    """In the summary, the exit status, Scrapy's statistics and `status`."""
    summary = next(line for line in result.output.splitlines() if " after " in line)
    reason = (crawls.home / "crawl.log").read_text().rpartition("'finish_reason': '")[2]
    state = json.loads(crawls.command("status", crawls.folder, "--json").output)["state"]
    return summary.split()[0], result.status, reason.partition("'")[0], state


@pytest.mark.parametrize("workers", [1, 2])
def test_each_ending_is_the_same_wherever_it_is_told(web, crawls, workers):
    site = web.site()
    urls = tree(site, 40)
    options = {"seeds": urls[0], "CRAWL_WORKERS": workers, "HOST_MAX_WAIT": 0.2, **STATS}

    stopped = crawls.kill_when(
        lambda: len(site.hits) > 3, signal=signal.SIGTERM, DOWNLOAD_DELAY=0.2, **options
    )
    assert endings(crawls, stopped) == ("Stopped", 143, "stopped", "stopped")

    mend = fail_after(site, len(site.hits) + 3)
    incomplete = crawls.run(expect=3, **options)
    assert endings(crawls, incomplete) == ("Incomplete", 3, "incomplete", "incomplete")

    mend()
    command = incomplete.output.rpartition("To carry on: ")[2]
    done = subprocess.run(shlex.split(command), cwd=crawls.home, env=crawls.env, check=False)
    assert done.returncode == 0
    assert crawls.urls() == sorted(urls)
    assert endings(crawls, crawls.run(**options)) == ("Finished", 0, "finished", "finished")


def test_a_budget_finishes_a_crawl_even_with_a_host_down(web, crawls):
    down, well = web.site(), web.site()
    seeds = f"{tree(down, 30)[0]},{tree(well, 60)[0]}"
    fail_after(down, 3)
    output = crawls.run(seeds=seeds, max_pages=50, HOST_MAX_WAIT=0, DOWNLOAD_DELAY=0.02).output
    assert f"Parked {down.host}" in output
    assert "\nFinished after" in output


def test_an_ordinary_spider_ends_incomplete_under_scrapys_own_command(web, crawls):
    site = web.site()
    spider = crawls.spider(f"""
class Mine(scrapy.Spider):
    name, start_urls = "mine", [{tree(site, 30)[0]!r}]
    custom_settings = {{"ADDONS": {{"webcrawl.addon.Addon": 0}}, "DOWNLOAD_DELAY": 0}}
    def parse(self, response):
        yield {{"url": response.url}}
        yield from response.follow_all(css="a")
    def closed(self, reason):
        print("closed as", reason)
""")
    fail_after(site, 6)
    settings = "-s", "HOST_MAX_WAIT=0", "-s", "HOST_BACKOFF=0", "-s", "AUTOTHROTTLE_ENABLED=0"
    result = crawls.command("runspider", spider, *settings, program="scrapy")
    assert result.status == 3, result.output
    assert "closed as incomplete" in result.output


@pytest.mark.parametrize("feed", ["-:jsonl", "/dev/full:json", "/proc/none/pages.pickle"])
def test_a_feed_that_scrapy_cannot_write_is_an_error(web, crawls, feed):
    with Path("/dev/full").open("w") as full:
        process = crawls.start(
            seeds=web.site().page("/"), extra=["-o", feed], popen={"stdout": full}
        )
    result = crawls.wait(process)
    assert result.status == 1, result.output
    assert "\nFailed " in result.output
    assert result.output.splitlines()[-1].startswith("error: Cannot write a feed")


def test_the_same_command_resumes_only_what_is_fresh(web, crawls):
    site = web.site()
    options = {"seeds": tree(site, 30)[0], "CRAWL_DIR": None, "HOST_MAX_WAIT": 0}

    def opening(expect, **more):
        return crawls.run(expect=expect, **options, **more).output.splitlines()[:2]

    mend = fail_after(site, 6)
    folder = opening(3)[0].removeprefix("Starting a new crawl in ")
    manifest = crawls.home / folder / "crawl.json"
    first = json.loads(manifest.read_text())
    assert opening(3)[0].startswith(f"Resuming the crawl in {folder}:")
    assert json.loads(manifest.read_text())["incomplete_at"] == first["incomplete_at"]

    manifest.write_text(json.dumps(first | {"incomplete_at": first["incomplete_at"] - 3601}))
    mend()
    started, advice = opening(0, CLOSESPIDER_PAGECOUNT=5)
    assert started == f"Starting a new crawl in {folder[:-1]}2"
    assert advice.endswith(f" -s CRAWL_DIR={folder}")
    assert opening(0)[0] == f"Starting a new crawl in {folder[:-1]}3"


def test_given_settings_hold_and_secret_ones_stay_private(web, crawls):
    site = web.site()
    headers = '{"X-Key": "open.sesame"}'
    given = {"DOWNLOAD_DELAY": 0.3, "USER_AGENT": "mine/1.0", "DEFAULT_REQUEST_HEADERS": headers}
    crawls.run(seeds=tree(site, 6)[0], max_pages=1, **given)
    site.hits.clear()

    output = crawls.run(max_pages=4, DOWNLOAD_DELAY=None, CLOSESPIDER_ITEMCOUNT=3).output

    assert site.hits[-1].start - site.hits[0].start > 0.5
    assert {(h.headers["user-agent"], h.headers["x-key"]) for h in site.hits} == {
        ("mine/1.0", "open.sesame")
    }
    assert "sesame" not in output + (crawls.folder / "crawl.json").read_text()


def test_a_folder_does_not_choose_the_code_to_run(web, crawls):
    crawls.run(
        seeds=web.site().page("/"), STATS_CLASS="scrapy.statscollectors.MemoryStatsCollector"
    )
    manifest = crawls.folder / "crawl.json"
    assert "give it again with -s STATS_CLASS=VALUE" in crawls.run(expect=1).output
    manifest.write_text(manifest.read_text().replace('"STATS_CLASS": null', '"STATS_CLASS": "a.B"'))
    assert "give it again with -s STATS_CLASS=VALUE" in crawls.run(expect=1).output


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ({"max_depth": 0}, {"max_depth": 9}),
        ({"max_depth": 1, "order": "breadth"}, {"max_depth": "none", "CRAWL_WORKERS": 2}),
        ({"DEPTH_LIMIT": 1}, {"DEPTH_LIMIT": 0}),
        ({"scope": "prefix"}, {"scope": "web"}),
        ({"allow": "/docs/"}, {"allow": ""}),
        ({"deny": "/blog/|/far"}, {"deny": ""}),
        ({"ALLOWED_NETWORKS": ""}, {"ALLOWED_NETWORKS": "127.0.0.0/8"}),
    ],
)
def test_widening_a_crawl_fetches_what_was_kept_out(web, crawls, narrow, wide):
    site, other = web.site(), web.site()
    site.redirect("/docs/old", "/blog/moved")
    urls = [site.page("/docs/", links=["/docs/a", "/docs/old", "/blog/1"])]
    urls += [site.page("/docs/a", links=[other.url("/far")]), site.page("/blog/1", links=["2"])]
    urls += [other.page("/far"), *map(site.page, ["/blog/2", "/blog/moved", "/listed"])]
    site.add("/sitemap.xml", Reply(f"<urlset><url><loc>{urls[-1]}</loc></url></urlset>"))

    crawls.run(seeds=urls[0], **{"ALLOWED_NETWORKS": "127.0.0.0/8", **narrow})
    assert len(crawls.urls()) < len(urls)
    output = crawls.run(**wide).output

    assert crawls.urls() == sorted(urls)
    assert "Skipped" not in output


def test_a_new_seed_brings_in_the_links_to_its_host(web, crawls):
    site, other = web.site(), web.site()
    urls = [site.page("/", links=[other.url("/far")]), other.page("/"), other.page("/far")]
    crawls.run(seeds=urls[0], scope="host")
    crawls.run(seeds=urls[1])
    assert crawls.urls() == sorted(urls)


def test_a_changed_robots_txt_lets_in_what_it_had_kept_out(web, crawls):
    site = web.site()
    inner = [site.page(f"/{folder}/{n}") for folder in "ab" for n in range(5)]
    seed = site.page("/", links=inner)
    site.robots("User-agent: *\nDisallow: /a/\nDisallow: /b/")
    crawls.run(seeds=seed)
    site.hits.clear()
    assert "robots.txt 10" in crawls.run().output
    assert site.requested() == ["/robots.txt"]

    site.robots("User-agent: *\nDisallow: /a/")
    assert "robots.txt 5" in crawls.run().output
    assert crawls.urls() == [seed, *inner[5:]]


def test_a_new_deny_adds_to_the_earlier_one(web, crawls):
    site = web.site()
    urls = [site.page(f"/{name}") for name in "abc"]
    seed = site.page("/", links=urls)
    crawls.run(seeds=seed, deny="/a", max_pages=1)
    assert "Deny     /a  /b" in crawls.run(deny="/b", max_pages=9).output
    assert crawls.urls() == [seed, urls[2]]
    crawls.run(undeny="/a")
    assert crawls.urls() == [seed, urls[0], urls[2]]
    assert over_saved({"deny": ["a", "b"]}, {"deny": "b"}) == {"deny": ["a", "b"]}


def test_a_reserve_that_was_asked_for_is_not_lowered(web, crawls):
    site = web.site()
    output = crawls.run(seeds=site.page("/"), MIN_FREE_DISK=10**15, expect=1).output
    assert "1,000,000,000 MB are to stay free" in output
    assert not site.hits


def test_a_short_crawl_without_its_report_keeps_its_items_and_its_ending(web, crawls):
    site, off = web.site(), '{"webcrawl.terminal.report.Report": null}'
    seed, second = site.page("/", links=["/b"]), site.page("/b")
    output = crawls.run(seeds=seed, EXTENSIONS=off, CHECKPOINT_INTERVAL=600).output
    assert "Finished" not in output
    assert crawls.urls() == [seed, second]
    assert json.loads((crawls.folder / "crawl.json").read_text())["ending"] == "finished"
    crawls.run(seeds=site.url("/gone"), EXTENSIONS=off, CRAWL_DIR=crawls.home / "empty", expect=1)
