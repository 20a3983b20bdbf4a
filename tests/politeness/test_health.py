"""Bad pages and outages on an imagined clock, under the default settings."""

import itertools
import random
from collections import Counter, deque
from dataclasses import dataclass, field

import pytest

from webcrawl.politeness.delays import HostClock, Politeness, strike_for_status
from webcrawl.politeness.health import Health, is_challenge, note_failure, note_probe, part_of

HOME = "http://a.test/"


@dataclass
class Crawl:
    """One host's queue, with the scheduler's gate and Scrapy's two retries."""

    answer: object
    links: dict
    politeness: Politeness = field(default_factory=Politeness)
    clock: HostClock = field(default_factory=HostClock)
    health: Health = field(default_factory=Health)

    def ask(self, url):
        self.now = now = max(self.clock.next_at, self.now + 0.01)
        self.politeness.started(self.clock, now)
        status = self.answer(url, now)
        self.politeness.answered(self.clock, now, 0.01, status)
        self.asked.append((now, url, status))
        return None if status == 200 else f"HTTP {status}"

    def run(self):
        self.now, self.asked, self.got = 1.0, [], set()
        fresh, failed, health = deque([(HOME, 0, None, 0)]), deque(), self.health
        while (queue := fresh or failed) and not self.clock.parked:
            assert len(self.asked) < 5000
            url, failures, failed_at, retries = queue[0]
            if probe := health.probe_before(url, failed_at):
                note_probe(self, url, self.ask(probe), self.now, first_try=not failures)
                continue
            queue.popleft()
            retries = 0 if failures and health.excuses(failures, failed_at) else retries
            if cause := self.ask(url):
                strike = strike_for_status(int(cause[-3:]))
                note_failure(self, url, cause, strike, self.now, first_try=not failures)
                if retries < (2 if strike else 1) or (
                    not strike and health.take_spare_try(failures)
                ):
                    failed.append((url, failures + 1, health.successes, retries + 1))
            else:
                health.gave(url, self.now, at_retry=failures > 0)
                self.got.add(url)
                fresh += [(link, 0, None, 0) for link in self.links.get(url, ())]
        return self


def site(draw, pages=40):
    urls = [HOME, *(f"{HOME}{draw.choice(['a/', 'b/', 'c/', ''])}{n}" for n in range(pages))]
    fan_out = draw.choice([1, 3, pages])
    return urls, {url: urls[n * fan_out + 1 :][:fan_out] for n, url in enumerate(urls)}


@pytest.mark.parametrize("status", [403, 429, 500, 503])
def test_outages_within_the_limit_cost_no_page_and_few_requests(status):
    for draw in map(random.Random, range(200)):
        urls, links = site(draw)
        bad = [f"{HOME}{draw.choice(['a/', 'x/'])}bad{n}" for n in range(draw.choice([0, 1, 12]))]
        links[HOME] = bad + links[HOME]
        start = draw.uniform(2, 60)
        end = start + draw.uniform(1, 280)

        def answer(url, now, start=start, end=end, bad=bad):
            return status if start < now < end else 504 if url in bad else 200

        crawl = Crawl(answer, links).run()
        assert (crawl.got, crawl.clock.parked) == (set(urls), "")
        assert sum(start < at < end for at, _, _ in crawl.asked) <= 36


def test_a_host_that_stays_down_is_parked_after_the_limit():
    _, links = site(random.Random(0))
    crawl = Crawl(lambda url, now: 200 if now < 10 else 503, links).run()
    assert crawl.clock.parked == "HTTP 503"
    assert 310 <= crawl.now <= 320
    assert sum(status == 503 for _, _, status in crawl.asked) <= 16


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_rate_limit_costs_no_page(status):
    for draw in map(random.Random, range(200)):
        (urls, links), every, allowed = site(draw), draw.uniform(1.2, 20), [0.0]

        def answer(url, now, every=every, allowed=allowed):
            if now < allowed[0]:
                return status
            allowed[0] = now + every
            return 200

        crawl = Crawl(answer, links).run()
        assert (crawl.got, crawl.clock.parked) == (set(urls), ""), every
        refused = [at for at, _, answered in crawl.asked if answered == status]
        assert len(refused) < (4 if status == 403 else 3) * len(urls)


def test_a_token_bucket_that_answers_403_costs_no_page():
    for draw in map(random.Random, range(200)):
        (urls, links), every, size = site(draw), draw.uniform(1.2, 20), draw.choice([2, 5, 10])
        bucket = {"tokens": size, "at": 0.0}

        def answer(url, now, every=every, size=size, bucket=bucket):
            tokens = min(size, bucket["tokens"] + (now - bucket["at"]) / every)
            bucket.update(tokens=tokens - (tokens >= 1), at=now)
            return 200 if tokens >= 1 else 403

        assert Crawl(answer, links).run().got == set(urls), (every, size)


def test_a_page_that_brings_its_host_down_is_given_up():
    (urls, links), down_until = site(random.Random(0)), [0.0]
    links[HOME].append(fatal := f"{HOME}a/fatal")

    def answer(url, now):
        down_until[0] = now + 20 if url == fatal else down_until[0]
        return 502 if now < down_until[0] else 200

    crawl = Crawl(answer, links).run()
    assert (crawl.got, crawl.clock.parked) == (set(urls), "")
    assert Counter(url for _, url, _ in crawl.asked)[fatal] <= 10


def test_a_cached_home_page_does_not_hide_an_outage():
    for draw in map(random.Random, range(50)):
        _, links = site(draw)
        crawl = Crawl(lambda url, now: 200 if now < 20 or url == HOME else 502, links).run()
        assert crawl.clock.parked


def test_the_pauses_double_up_to_the_limit():
    politeness, clock, pauses = Politeness(autothrottle=False), HostClock(), []
    for waits in itertools.count(1):
        now = clock.next_at
        politeness.wait_out(clock, now, 0, waits, "timeout")
        if clock.parked:
            break
        pauses.append(clock.next_at - now)
    assert (pauses, now) == ([2, 4, 8, 16, 32, 60, 60, 60, 58], 300)


def test_a_few_pages_are_kept_to_probe_and_the_nearest_goes_first():
    health = Health()
    health.gave(HOME, 0)
    health.gave("http://a.test:81/other/1", 0)
    for folder, n in itertools.product("abcdefg", range(3)):
        health.gave(f"{HOME}{folder}/{n}", 0)
    assert len(health.good) == 6
    assert health.probe_before(f"{HOME}f/9", None) is None
    assert health.probe_before(f"{HOME}f/9", health.successes) == f"{HOME}f/2"
    assert health.probe_before("http://a.test:81/", health.successes) == "http://a.test:81/other/1"
    assert part_of(f"{HOME}a-story/?to=/x/y") == HOME


def test_a_challenge_is_told_by_its_header_or_its_title():
    assert is_challenge({b"cf-mitigated": [b"challenge"]}, b"")
    assert is_challenge({}, "<title>در حال انتقال به سایت مورد نظر هستید</title>".encode())
    assert not is_challenge({}, b"<title>How a captcha works</title><p>Just a moment</p>")
