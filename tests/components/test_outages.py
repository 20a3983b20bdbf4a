"""Whose fault a failure is, who is waited for, and for how long."""

import itertools
import random
import resource
import signal
import time

import pytest

from webcrawl.testing import Reply, Web, tree

DOWN, HANG_UP = Reply("Down", 503), Reply(raw=b"")
CHALLENGE = Reply("<html><head><title>Just a moment...</title></head><body>Wait</body></html>")
FAILURES = {
    "503": DOWN,
    "500": Reply("No database", 500),
    "429": Reply("Slow down", 429),
    "403": Reply("Forbidden", 403),
    "challenge": CHALLENGE,
    "hang-up": HANG_UP,
}


def flat(site, pages, folder="page"):
    urls = [site.page(f"/{folder}/{n}") for n in range(pages)]
    return [site.page("/", links=urls), *urls]


def chain(site, pages):
    """Only one URL is ever queued, as in a listing with a link to its next page."""
    return [site.page(f"/list/{n}", links=[f"/list/{min(n + 1, pages - 1)}"]) for n in range(pages)]


def fail(site, reply, after, requests=10**9, only=""):
    """Once the site has had `after` requests, it gives `reply` to so many of them."""
    working, failed = site.answer, itertools.count()

    def answer(hit):
        is_hit = len(site.hits) > after and hit.target.startswith(only)
        return reply if is_hit and next(failed) < requests else working(hit)

    site.answer = answer
    return lambda: setattr(site, "answer", working)


@pytest.mark.parametrize("shape", [flat, chain])
def test_every_kind_of_outage_is_outlasted(web, crawls, shape):
    sites = [web.site() for _ in FAILURES]
    urls = [shape(site, 12) for site in sites]
    for site, reply in zip(sites, FAILURES.values(), strict=True):
        fail(site, reply, after=5, requests=8)

    output = crawls.run(seeds=",".join(found[0] for found in urls)).output

    assert crawls.urls() == sorted(itertools.chain(*urls))
    assert "Just a moment" not in crawls.feed.read_text()
    assert "Failed" not in output
    assert max(crawls.archived("response", "revisit")[found[2]] for found in urls) == 1


def test_bad_pages_go_behind_the_good_ones_and_cost_only_themselves(web, crawls):
    site = web.site()
    bad = [site.add(f"/report/{n}", Reply("Late", 504)) for n in range(8)]
    bad += [site.add(f"/part{n}/index", HANG_UP) for n in range(4)]
    forbidden = [site.add(f"/members/{n}", Reply("No", 403)) for n in range(5)]
    good = [site.page(f"/article/{n}") for n in range(10)]
    seed = site.page("/", links=bad + forbidden + good)

    output = crawls.run(seeds=seed, sitemaps="off").output

    asked = [hit.url for hit in site.hits]
    assert crawls.urls() == sorted([seed, *good])
    assert [asked.count(url) for url in bad[:8] + forbidden] == [3] * 8 + [3, 3, 3, 2, 2]
    assert asked.index(good[-1]) < asked.index(bad[0], asked.index(bad[0]) + 1)
    assert "\nFinished after" in output
    assert "HTTP 504 8, HTTP 403 5, connection lost 4" in output


def test_one_part_or_origin_that_goes_down_holds_up_no_other(web, crawls):
    site = web.site()
    reports = [site.page(f"/report/{n}") for n in range(20)]
    articles = [site.page(f"/article/{n}") for n in range(10)]
    seed = site.page("/", links=reports + articles)
    mend = fail(site, DOWN, after=5, only="/report/")

    output = crawls.run(seeds=seed, HOST_MAX_WAIT=0.1, expect=3).output
    assert crawls.urls() == sorted([seed, *reports[:3], *articles])
    assert "17 URLs left" in output

    mend()
    crawls.run()
    assert crawls.urls() == sorted([seed, *reports, *articles])


def test_images_that_still_come_do_not_hide_that_the_pages_are_down(web, crawls):
    site = web.site()
    pages = [site.page(f"/page/{n}") for n in range(4)]
    images = "".join(f'<img src="{site.file(f"/{n}.bin", b"x")}">' for n in range(60))
    seed = site.page("/", links=pages, body=images)
    fail(site, FAILURES["500"], after=5, requests=8, only="/page/")
    crawls.run(seeds=seed)
    assert crawls.urls() == sorted([seed, *pages])


def test_a_host_that_never_answered_is_given_up_and_leaves_the_crawl_finished(web, crawls):
    site = web.site()
    seed = site.page("/", links=["http://127.0.0.1:1/"])
    output = crawls.run(seeds=seed, ALLOWED_NETWORKS="127.0.0.1/32").output
    assert "Parked   cannot connect 1" in output


def test_a_body_that_stalls_is_asked_for_again_and_an_endless_one_is_cut(web, crawls):
    site = web.site()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<html><p>Start"
    stalls = iter([Reply(raw=[head, b"late"], pace=30)])
    whole = Reply('<html><a href="/behind">On</a>')
    urls = [site.add("/stalls", lambda hit: next(stalls, whole)), site.page("/behind")]
    urls.append(site.add("/endless", Reply(raw=[head, *[b"<p>tick"] * 2000], pace=0.02)))

    output = crawls.run(seeds=",".join(urls[::2]), DOWNLOAD_TIMEOUT=1.5).output

    cuts = {item["url"]: item["truncated"] for item in crawls.items()}
    assert cuts == dict(zip(urls, [None, None, "time"], strict=True))
    assert site.requested().count("/endless") == 1
    assert "cut pages 1" in output


def test_while_the_proxy_is_away_no_new_host_is_given_up(web, crawls):
    proxy = web.site()
    hosts = [f"http://127.9.9.{n}/" for n in range(1, 6)]
    away = []

    def answer(hit):
        if hit.target.startswith(hosts[1]) and not away:
            away.append(hit.start + 1.5)
        if away and hit.start < away[0]:
            return HANG_UP
        links = "".join(f'<a href="{url}">On</a>' for url in hosts)
        return Reply(f"<html>{hit.target}{links}") if hit.target in hosts else Reply(status=404)

    proxy.fallback = answer
    crawls.env |= {"http_proxy": proxy.origin, "no_proxy": ""}
    output = crawls.run(seeds=hosts[0], ALLOWED_NETWORKS="127.0.0.0/8", sitemaps="off").output
    assert crawls.urls() == hosts
    assert "no network" in output


def test_dead_proxies_in_a_rotation_cost_no_page(web, crawls):
    proxy = web.site()
    proxy.fallback = lambda hit: Reply(f"<html>{hit.target}")
    urls = [f"http://127.9.9.1/{n}" for n in range(10)]
    pool = [f"http://127.9.9.{n}:1" for n in (2, 3, 4)] + [proxy.origin]
    spider = crawls.spider(
        f"""
import itertools

class Rotation:
    pool = itertools.cycle({pool})

    def process_request(self, request):
        request.meta["proxy"] = next(self.pool)

class Mine(scrapy.Spider):
    name, start_urls = "mine", {urls}
    custom_settings = {{"DOWNLOADER_MIDDLEWARES": {{Rotation: 100}}}}

    def parse(self, response):
        yield {{"url": response.url}}
"""
    )
    crawls.run(spider, RETRY_TIMES=50, ROBOTSTXT_OBEY=False)
    assert crawls.urls() == urls


def test_few_file_handles_slow_a_crawl_but_cost_it_no_host(web, crawls):
    urls = sorted(web.site().page("/", delay=0.3) for _ in range(150))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    crawls.run(seeds=",".join(urls), popen={"preexec_fn": few_files})
    assert crawls.urls() == urls


def test_the_last_robots_txt_holds_while_a_new_one_cannot_be_had(web, crawls):
    site = web.site()
    site.robots("User-agent: *\nDisallow: /secret")
    urls = [site.page("/", links=["/secret", "/a"]), site.page("/a")]
    crawls.run(seeds=urls[0], max_pages=1, order="breadth")
    site.add("/robots.txt", DOWN)
    crawls.run(max_pages="none")
    crawls.run()
    assert crawls.urls() == urls
    assert site.requested().count("/robots.txt") > 1
    assert "/secret" not in site.requested()


@pytest.mark.parametrize("seed", range(6))
def test_a_crawl_ends_whole_or_says_that_it_has_not(crawls, seed):
    """Outages of any kind and length, bad pages, kills, stops and resumes, mixed at random."""
    draw = random.Random(seed)
    with Web() as web:
        seeds, reachable, mends = [], [], []
        for site in (web.site() for _ in range(4)):
            urls = draw.choice([flat, chain, tree])(site, 25)
            bad = [
                site.add(
                    f"/{draw.choice(['page', 'list', n])}/bad{n}", draw.choice([DOWN, HANG_UP])
                )
                for n in range(draw.choice([0, 1, 6]))
            ]
            seeds.append(site.page("/start", links=draw.sample([*bad, urls[0]], len(bad) + 1)))
            reachable += [seeds[-1], *urls]
            after = 2
            for _ in range(draw.randint(1, 3)):
                after += draw.randint(6, 18)
                length = draw.choice([1, 2, 3, 5, 9, 30])
                mends.append(fail(site, draw.choice([*FAILURES.values()]), after, length))
        options = {"seeds": ",".join(seeds), "HOST_MAX_WAIT": 0.6, "CHECKPOINT_INTERVAL": 0.05}
        options["CRAWL_WORKERS"] = 1 + (seed % 3 == 2)

        for run in itertools.count():
            assert run < 30, "the outages have an end, so the crawl must come to one"
            process, stop_at = crawls.start(**options), len(web.hits) + draw.randint(10, 120)
            stop = draw.choice([signal.SIGKILL, signal.SIGTERM, None]) if run < 4 else None
            while stop and process.poll() is None and len(web.hits) < stop_at:
                time.sleep(0.005)
            if stop:
                process.send_signal(stop)
            result = crawls.wait(process)
            if result.status == 0:
                break
            assert result.status in (3, -stop, 128 + stop) if stop else result.status == 3, result
            assert "Traceback" not in result.output

    assert crawls.urls() == sorted(reachable), result.output
