"""What counts as a change, how rates are learned, and where a budget of revisits goes."""

import importlib.util
import sys
from pathlib import Path
from random import Random

import pytest

from webcrawl.errors import UserError
from webcrawl.extraction.substance import substance_of
from webcrawl.features.revisits.change_rates import (
    ANY_SITE,
    DAY,
    HOUR,
    Evidence,
    SiteRates,
    typical_rate,
    with_hints,
)
from webcrawl.features.revisits.freshness import Census, Planner
from webcrawl.features.revisits.plan import RevisitPlan
from webcrawl.features.revisits.records import DueQueue, Tracked
from webcrawl.features.revisits.terms import Terms, read_terms
from webcrawl.frontier import keys
from webcrawl.frontier.records import Signature, State, UrlRecord, encode
from webcrawl.frontier.store import Store
from webcrawl.frontier.versions import CHANGED, UNCHANGED, Check
from webcrawl.testing.prose import prose

ALL_SHARDS = set(range(256))


def read(part, beside=""):
    html = f"<title>T</title><main><h1>T</h1><p>{prose(1)}</p>{part}</main>{beside}"
    return substance_of("http://site.test/", html.encode(), "text/html; charset=utf-8")


NOISE = [
    ("<p>Generated at {}</p>", "2027-01-02T10:11:12Z", "2027-01-03T01:02:03Z"),
    ("<p>{}</p>", "Sat, 02 Jan 2027 10:11:12 GMT", "Sun, 03 Jan 2027 09:00:01 GMT"),
    ("<p>{}</p>", "Sat Jan  2 10:11:12 2027", "Sun Jan  3 09:00:01 2027"),
    ("<p>{}</p>", "2027-01-02 10:11", "2027-01-03 11:12"),
    ("<p>Rendered {}</p>", "1798884672.25", "1798884999.5"),
    ("<p>Last updated: {}</p>", "January 2, 2027", "February 11, 2027"),
    ("<p>Today is {}.</p>", "Saturday, 2 January 2027", "Sunday, 3 January 2027"),
    ("<p>Posted {}</p>", "just now", "5 minutes ago"),
    ("<p>Posted {}</p>", "an hour ago", "3 days ago"),
    ("<p>{} views</p>", "999", "1,204"),
    ("<p>You are visitor number {}</p>", "17", "18"),
    ("<p>Page generated in {} seconds</p>", "0.031", "0.12"),
    ("<p>Request ID: {}</p>", "9f8e7d6c", "00aa11bb"),
    ("<p>{}</p>", "d41d8cd98f00b204e9800998ecf8427e", "900150983cd24fb0d6963f7d28e17f72"),
    ("<p>{}</p>", "۵ دقیقه پیش", "دو ساعت پيش"),
    ("<p>تعداد بازدید: {}</p>", "۱٬۲۰۴", "۱٬۳۱۰"),
    ("<p>امروز: {}</p>", "شنبه ۱۲ دی ۱۴۰۵", "یک‌شنبه ۱ بهمن ۱۴۰۵"),
    ("<p>آخرین به‌روزرسانی: {}</p>", "۱۴۰۵/۱۰/۱۲ - ۱۰:۱۱", "۱۴۰۵/۱۰/۱۳ - ۰۸:۳۰"),
    ("<p>قیمت: {}</p>", "۱۲۰", "120"),
    ("<div class='ad'><div><a href='/go/{0}'>Buy {0}</a></div></div>", "shoes", "hats"),
    ("<div id=top_advert>Buy {}</div>", "shoes", "hats"),
    ("<p>Advertisement: buy {}</p>", "shoes", "hats"),
    ("<a href='/next?page=2&amp;sid={}'>Next</a>", "abc", "xyz"),
    ("<iframe src='//ads.test/{}'></iframe>", "shoes", "hats"),
    ("<img src='/logo.png?v={}'>", "1", "2"),
    ("<script>var nonce = '{}'</script><!-- x -->", "one", "two"),
]
SUBSTANCE = [
    ("<p>Price: ${}</p>", "19.99", "18.99"),
    ("<p>قیمت: {} تومان</p>", "۱۲۰٬۰۰۰", "۱۲۵٬۰۰۰"),
    ("<p>The council {} the plan.</p>", "approved", "rejected"),
    ("<p>The concert is on {}.</p>", "3 March 2027", "4 March 2027"),
    ("<p>Doors open at {}.</p>", "19:30", "20:00"),
    ("<p>مهلت ثبت‌نام تا {} است.</p>", "۱۲ دی ۱۴۰۵", "۲۰ دی ۱۴۰۵"),
    ("<p>{} in stock</p>", "3", "0"),
    ("<p>Version {}</p>", "1.2.3", "1.2.4"),
    ("<p>Call {}</p>", "09121234567", "09121234568"),
    ("<p>Session: {}</p>", "morning", "evening"),
    ("<nav><a href='/story/{}'>Story</a></nav>", "1", "2"),
    ("<img src='/photo-{}.jpg'>", "1", "2"),
    ("<a href='/story?id={}'>Story</a>", "1", "2"),
    ("<div class='download shadow has-sidebar'><p>It is {}.</p></div>", "free", "sold"),
    ("<div class='ad'><h1>Flat to let, with {} rooms</h1></div>", "two", "three"),
]


@pytest.mark.parametrize(("template", "before", "after"), NOISE)
def test_noise_is_no_change(template, before, after):
    assert read(template.format(before)).signature == read(template.format(after)).signature


@pytest.mark.parametrize(("template", "before", "after"), SUBSTANCE)
def test_substance_is_a_change(template, before, after):
    assert read(template.format(before)).signature != read(template.format(after)).signature


def test_a_price_outside_the_main_text_counts_and_a_sidebar_only_leads_on():
    box = '<form><span class="price"><b>{}</b></span></form>'
    assert read("", box.format(5)).signature != read("", box.format(6)).signature
    beside = read(
        "", "<aside><a href='/latest'>New</a><p class=ad><a href='/buy'>Buy</a></p></aside>"
    )
    assert beside.signature == read("").signature
    assert beside.leads == ["http://site.test/latest"]


def observed(rate, interval, checks, seed=0):
    evidence, random = Evidence(), Random(seed)
    for _ in range(checks):
        evidence.observe(interval, changed=random.expovariate(rate) < interval)
    return evidence.update(ANY_SITE)


def test_the_estimate_allows_for_changes_that_checks_miss():
    # Counting the checks that found a change could never give more than one a day.
    estimates = [typical_rate(observed(1.5 / DAY, DAY, 200, seed)) * DAY for seed in range(21)]
    assert 1.2 < sorted(estimates)[10] < 2


def test_a_new_page_starts_from_its_site_and_its_sitemap():
    quiet = SiteRates()
    for seed in range(30):
        quiet.learn(observed(1 / (300 * DAY), 20 * DAY, 3, seed))
    usual = typical_rate(ANY_SITE)
    assert typical_rate(quiet.prior()) < usual / 10
    assert typical_rate(with_hints(ANY_SITE, "hourly", None)) > usual * 10
    assert typical_rate(with_hints(ANY_SITE, None, 700 * DAY)) < usual / 10


def test_the_budget_follows_importance_and_gives_up_on_what_cannot_be_followed():
    planner, census = Planner(60, 90 * DAY), Census()
    weekly = observed(1 / (7 * DAY), 3 * DAY, 40)
    kinds = {
        "important": planner.worth(weekly, 10),
        "weekly": planner.worth(weekly, 1),
        "still": planner.worth(observed(1e-9, 30 * DAY, 20), 1),
        "frantic": planner.worth(observed(1 / 60, HOUR, 20), 1),
    }
    for worth in kinds.values():
        planner.count(census, worth)
    price = planner.price(census, 4 / (7 * DAY))
    wait = {name: planner.interval(worth, price) for name, worth in kinds.items()}

    assert wait["important"] < wait["weekly"] < wait["still"] <= 90.001 * DAY
    assert wait["frantic"] == pytest.approx(90 * DAY)
    assert sum(7 * DAY / seconds for seconds in wait.values()) == pytest.approx(4)


def test_planned_revisits_beat_uniform_ones_in_the_simulation():
    path = Path(__file__).parents[3] / "benchmarks" / "freshness.py"
    spec = importlib.util.spec_from_file_location("freshness_benchmark", path)
    simulation = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(simulation)

    planned = simulation.simulate(simulation.Estimated, 200, 0)
    uniform = simulation.simulate(simulation.Uniform, 200, 0)

    assert planned.freshness > uniform.freshness + 0.05
    assert planned.fetches <= uniform.fetches + 2


def key_of(number):
    return keys.url_key(keys.host_id(f"site{number % 7}.test"), f"http://site.test/{number}")


def test_the_agenda_gives_what_is_due_once_across_commits_and_restarts(tmp_path):
    store, random, waiting = Store(tmp_path), Random(3), {}
    due_queue = DueQueue(store)
    for now in range(1000, 1060):
        for number in random.sample(range(300), 20):
            if place := waiting.get(key := key_of(number)):
                due_queue.remove(key, *place)
            waiting[key] = random.randrange(3), now + random.randrange(-5, 20)
            due_queue.add(key, *waiting[key])
        if random.random() < 0.3:
            store.commit()
            due_queue = DueQueue(store)
            due_queue.open(range(240))
        due = {key for key, (_, at) in waiting.items() if at <= now}
        taken = due_queue.take(ALL_SHARDS, now, count := random.randrange(30))
        assert len(set(taken) & due) == len(taken) == min(count, len(due))
        waiting = {key: place for key, place in waiting.items() if key not in taken}
    store.close()


def fetched(store, number, at, **hints):
    record = UrlRecord(
        State.FETCHED, cause="pages", fetched_at=at, signature=Signature(), hints=hints
    )
    store.put(key_of(number), encode(record))
    return record


def surveyed(store, terms, now):
    store.commit()
    schedule = RevisitPlan(store, terms, now)
    schedule.open(set(range(240)), now)
    schedule.pace = terms.revisits_a_day(0, 0) / DAY
    list(schedule.survey())
    return schedule


def test_other_terms_plan_every_document_again(tmp_path):
    store = Store(tmp_path)
    for number in range(100):
        fetched(store, number, 1000)
    slow = surveyed(store, Terms("continuous", budget=10), 1000)
    assert slow.census.documents == 100
    assert slow.due_queue.take(ALL_SHARDS, 1000 + DAY, 1000) == []

    quick = surveyed(store, Terms("continuous", max_interval=HOUR), 1000)

    assert quick.census.documents == 100
    assert len(quick.due_queue.take(ALL_SHARDS, 1001 + HOUR, 1000)) == 100
    assert quick.due_queue.take(ALL_SHARDS, 1000 * DAY, 1000) == []
    store.close()


@pytest.mark.parametrize(
    ("terms", "wait"),
    [(Terms("all"), 0), (Terms("once", budget=99), 0), (Terms("continuous", None, HOUR), HOUR)],
)
def test_documents_dated_by_a_clock_that_was_ahead_come_due(tmp_path, terms, wait):
    store, now, ahead = Store(tmp_path), 1000 * DAY, 1400 * DAY
    schedule = surveyed(store, terms, ahead)
    for number in range(10):
        schedule.plan(key_of(number), Tracked.of(fetched(store, number, ahead)), ahead)

    surveyed(store, terms, now)
    schedule = surveyed(store, terms, now + 600)  # a restart puts nothing off

    assert not list(schedule.take_due(ALL_SHARDS, now + wait - 1, 99))
    due = list(schedule.take_due(ALL_SHARDS, now + wait, 99))
    assert len(due) == 10
    for key, tracked in due:
        tracked.note(Check(now + HOUR, CHANGED))
        schedule.plan(key, tracked, now + HOUR)
        assert not tracked.evidence.changed  # how long the change took is unknown
        assert now + HOUR <= tracked.due < ahead
    store.close()


def test_a_sitemap_that_keeps_crying_wolf_is_ignored(tmp_path):
    store, key, now = Store(tmp_path), key_of(1), 1_798_761_600  # 1 January 2027
    schedule = surveyed(store, Terms("continuous", min_interval=HOUR, budget=1), now)
    schedule.pace = 1 / (30 * DAY)
    schedule.plan(key, Tracked.of(fetched(store, 1, now, lastmod="2026-01-01")), now)
    believed = []
    for day in range(1, 5):
        schedule.take_hints(key, {"lastmod": f"2027-01-0{day + 1}"})
        due = list(schedule.take_due(ALL_SHARDS, now + day * DAY, 1))
        believed.append(bool(due))
        for _, tracked in due:
            tracked.note(Check(now + day * DAY, UNCHANGED))
            schedule.plan(key, tracked, now + day * DAY)

    assert believed == [True, True, False, False]
    store.close()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"revisit": "continous"}, "did you mean continuous"),
        ({"revisit": "once", "budget": "0"}, "budget must be a whole number"),
        ({"revisit": "once", "min_interval": "1 month"}, "a time such as"),
        ({"revisit": "once", "min_interval": "2d", "max_interval": "6h"}, "is longer than"),
        ({"budget": "100"}, "use max_pages"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(given, message):
    with pytest.raises(UserError, match=message):
        read_terms(given)
