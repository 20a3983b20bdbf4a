"""Politeness: the policy on an imagined clock, and the crawler as servers see it."""

import itertools

import pytest

from webcrawl.politeness.delays import HostClock, Politeness, retry_after
from webcrawl.testing import Reply, tree


def gaps(hits):
    return [b.start - a.start for a, b in itertools.pairwise(hits)]


def ask(politeness, clock, latency, status=200):
    now = clock.next_at
    politeness.started(clock, now)
    politeness.answered(clock, now, latency, status)
    return clock.next_at - now


def test_the_interval_follows_latency_up_at_once_and_down_by_halves():
    politeness, clock = Politeness(delay=0.5), HostClock()
    intervals = [ask(politeness, clock, latency) for latency in (0.2, 2, 0.4, 0.4, 100)]
    assert intervals == pytest.approx([1, 10, 6, 4, 60])
    assert ask(politeness, clock, 0.001, status=404) == pytest.approx(60)
    assert [ask(politeness, clock, 0.001) for _ in range(20)][-1] == pytest.approx(0.5)


def test_jitter_only_adds():
    politeness, clock = Politeness(jitter=0.5, autothrottle=False), HostClock()
    intervals = [ask(politeness, clock, 0) for _ in range(200)]
    assert 0.999 < min(intervals) < 1.1 < 1.4 < max(intervals) <= 1.501


def test_failures_double_the_wait_and_then_park_the_host_until_the_next_run():
    politeness, clock = Politeness(delay=0, autothrottle=False), HostClock()
    waits = []
    while not clock.parked:
        now = clock.next_at
        politeness.failed(clock, now, 1, "timeout")
        waits.append(clock.next_at - now)
    assert waits == [1, 2, 4, 8, 3600]
    politeness.resumed(clock, 100)
    assert (clock.parked, clock.strikes) == ("", 0)
    assert clock.next_at <= 100


def test_a_wait_that_the_host_asked_for_outlasts_a_restart():
    politeness, clock = Politeness(), HostClock()
    politeness.asked_to_wait(clock, 0, 5000)
    politeness.resumed(clock, 100)
    assert (clock.parked, clock.next_at) == ("Retry-After", 5000)
    politeness.resumed(clock, 4900)
    assert (clock.parked, clock.next_at) == ("", 5000)


@pytest.mark.parametrize(
    ("value", "date", "seconds"),
    [
        (b" 120 ", None, 120),
        (b"1.5", None, 1.5),
        (b"Thu, 01 Jan 1970 00:20:00 GMT", None, 200),
        (b"Sat, 01 Jan 2000 00:01:00 GMT", b"Sat, 01 Jan 2000 00:00:00 GMT", 60),
        (b"-5", None, 0),
        (b"soon", None, 0),
        (b"9" * 500, None, 365 * 86400),
    ],
)
def test_retry_after(value, date, seconds):
    assert retry_after(value, date, now=1000) == seconds


def test_every_kind_of_request_takes_its_turn(web, crawls):
    plain, asks, slow, busy = (web.site() for _ in range(4))
    plain.redirect("/robots.txt", "/rules.txt")
    plain.page("/", links=["/moved", "/flaky"])
    plain.redirect("/moved", "/here")
    failures = iter([Reply(status=500)])
    plain.add("/flaky", lambda hit: next(failures, Reply("<html>Recovered")))
    asks.robots("User-agent: *\nCrawl-delay: 0.6")
    tree(asks, 3)
    slow.page("/", links=["/a"], delay=0.2)
    slow.page("/a")
    refusals = iter([Reply(status=429, headers={"Retry-After": "2"})])
    busy.add("/", lambda hit: next(refusals, Reply("<html>Welcome back")))

    crawls.run(
        seeds=",".join(site.url() for site in (plain, asks, slow, busy)),
        DOWNLOAD_DELAY=0.3,
        AUTOTHROTTLE_ENABLED=True,
        AUTOTHROTTLE_START_DELAY=0.3,
    )

    # The servers' own readings can lag on a busy machine.
    assert min(gaps(plain.hits)) > 0.2
    assert min(gaps(asks.hits)) > 0.5
    assert gaps(slow.hits)[slow.requested().index("/")] > 0.9
    assert gaps(busy.hits)[busy.requested().index("/")] > 1.9
    assert {plain.url("/flaky"), busy.url()} <= set(crawls.urls())


def test_hosts_that_fail_or_ask_for_long_waits_are_parked_for_the_next_run(web, crawls):
    healthy, no_robots, falls_over, patient = (web.site() for _ in range(4))
    expected = [url for site in (healthy, no_robots, falls_over) for url in tree(site, 12, 11)]
    no_robots.add("/robots.txt", Reply("User-agent: *\nAllow: /", status=503))
    patient.add("/", Reply(status=429, headers={"Retry-After": "86400"}))
    working = falls_over.answer
    falls_over.answer = lambda hit: working(hit) if len(falls_over.hits) < 5 else Reply(status=503)
    seeds = ",".join(site.url() for site in (healthy, no_robots, falls_over, patient))

    output = crawls.run(seeds=seeds, HOST_MAX_WAIT=0.5, expect=3).output

    assert set(no_robots.requested()) == {"/robots.txt"}
    assert 5 <= sum(hit.status == 503 for hit in falls_over.hits) <= 12
    for cause in "robots.txt gave HTTP 503 1", "Retry-After", "To carry on: ":
        assert cause in output

    no_robots.robots("")
    falls_over.answer = working
    crawls.run()
    assert crawls.urls() == sorted(expected)
    assert patient.requested().count("/") == 1


def test_a_dead_port_does_not_cost_its_host_the_other_pages(web, crawls):
    site = web.site()
    site.page("/", links=[f"http://{site.host}:1/", "/a"])
    site.page("/a")
    assert "cannot connect 1" in crawls.run(seeds=site.url()).output
    assert crawls.urls() == [site.url(), site.url("/a")]


def test_robots_txt_is_followed_for_five_redirects_and_read_to_500_kib(web, crawls):
    site = web.site()
    hops = ["/robots.txt", *(f"/hop{n}" for n in range(5))]
    for here, there in itertools.pairwise(hops):
        site.redirect(here, there)
    padding = "# filler\n" * 56_000
    site.add(hops[-1], Reply(f"User-agent: *\n{padding}Disallow: /secret\n{padding}"))
    site.page("/", links=["/secret"])

    crawls.run(seeds=site.url())

    assert crawls.urls() == [site.url()]
    assert "/secret" not in site.requested()
