"""Stops of every kind, and what the same command does next."""

import json
import os
import pty
import re
import resource
import signal
from collections import Counter

import pytest

from webcrawl.testing import tree


def forest(web, hosts=4, pages=150):
    sites = [web.site() for _ in range(hosts)]
    urls = sorted(url for site in sites for url in tree(site, pages))
    return ",".join(site.url() for site in sites), urls


def assert_each_once(crawls, urls):
    assert crawls.urls() == urls
    archived = crawls.archived("response", "revisit")
    assert Counter({url: archived[url] for url in urls}) == Counter(urls)


def test_kills_and_interrupts_lose_and_repeat_nothing(web, crawls):
    seeds, urls = forest(web)
    options = {"seeds": seeds, "CHECKPOINT_INTERVAL": 0.02, "DOWNLOAD_DELAY": 0.01}
    for hits, stop in (60, 9), (170, 9), (260, signal.SIGINT), (380, 9), (470, signal.SIGTERM):
        result = crawls.kill_when(lambda hits=hits: len(web.hits) > hits, signal=stop, **options)
        assert result.status == (-9 if stop == 9 else 128 + stop), result.output

    assert crawls.run(**options).output.startswith(f"Resuming the crawl in {crawls.folder}")
    assert_each_once(crawls, urls)


def test_a_failed_write_ends_the_crawl_and_acknowledges_nothing_unwritten(web, crawls):
    seeds, urls = forest(web)

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    result = crawls.wait(
        crawls.start(seeds=seeds, CHECKPOINT_INTERVAL=0.02, popen={"preexec_fn": small_files})
    )

    assert result.status == 1
    assert "error: A write failed" in result.output
    assert "Traceback" not in result.output
    crawls.run(seeds=seeds)
    assert_each_once(crawls, urls)


def test_a_second_process_is_refused(web, crawls):
    site = web.site()
    site.page("/", delay=30)
    crawls.start(seeds=site.url())
    crawls.wait_for(lambda: site.hits)
    assert "is in use by another crawl" in crawls.run(seeds=site.url(), expect=1).output


def test_a_second_interrupt_drops_downloads_but_keeps_their_urls(web, crawls):
    site = web.site()
    site.page("/", delay=60)
    process = crawls.start(seeds=site.url(), extra=["-L", "INFO"])
    crawls.wait_for(lambda: "/" in site.requested())
    process.send_signal(signal.SIGINT)
    crawls.wait_for(lambda: "Closing spider" in process.log.read_text())
    process.send_signal(signal.SIGINT)
    assert "To carry on: " in crawls.wait(process, 20).output

    site.page("/")
    crawls.run()
    assert crawls.urls() == [site.url()]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"format": 99}, "is in format 99"),
        ({"format": 1, "spider": "other", "created_at": 0}, "belongs to the spider other"),
    ],
)
def test_a_folder_that_is_not_ours_is_left_alone(crawls, manifest, message):
    crawls.folder.mkdir()
    (crawls.folder / "crawl.json").write_text(json.dumps(manifest))
    assert message in crawls.run(seeds="http://127.0.0.1:1/", expect=1).output
    assert json.loads((crawls.folder / "crawl.json").read_text()) == manifest


def test_a_terminal_shows_live_progress_in_place_of_log_lines(web, crawls):
    site = web.site()
    site.page("/", links=["/missing", "/slow"])
    site.page("/slow", delay=1)
    screen, terminal = pty.openpty()
    crawls.env["TERM"] = "xterm"
    process = crawls.start(seeds=site.url(), popen={"stderr": terminal})
    os.close(terminal)
    shown = b""
    while b"Data" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)

    assert process.wait() == 0
    assert re.search(rb"1 pages, [\d.]+/s, \d+ queued on \d+ hosts, 1 errors", shown)
    assert b"INFO" not in shown
