"""What the dashboard is drawn from: the time series, delays, failures and differences."""

import threading
from random import Random

import pytest

from webcrawl.dashboard import text
from webcrawl.dashboard.charts import Window, charts
from webcrawl.dashboard.folders import Folders
from webcrawl.dashboard.recent import Recent
from webcrawl.extraction.changes import changed_passages
from webcrawl.politeness.delays import HostClock, Politeness
from webcrawl.reading import Crawl
from webcrawl.storage import series
from webcrawl.storage.failures import FailureLog, latest_failures
from webcrawl.storage.folder import CrawlFolder, Status

START, DAY = 1_800_000_000, 86_400


def record(path, start, end, **amounts):
    amounts = {"seconds": end - start, **amounts}
    series.record(path, START + start, START + end, [amounts.get(f, 0) for f in series.FIELDS])


def window(paths, start, end):
    return Window.read(paths, START + start, START + end, live=False)


def test_uneven_commits_of_two_workers_give_an_even_rate_and_a_pause_gives_a_gap(tmp_path):
    paths, random = [tmp_path / "0", tmp_path / "1"], Random(1)
    for path in paths:
        for first, last in (0, 40), (60, 100):
            times = sorted([first, last, *(random.uniform(first, last) for _ in range(30))])
            for start, end in zip(times, times[1:], strict=False):  # noqa: RUF007
                record(path, start, end, pages=5 * (end - start), queued=100 * (end - start))

    seen = window(paths, 0, 100)
    rate, queue, *_ = charts(seen)
    assert seen.rate("pages") == pytest.approx(10)
    assert rate.lines[0].readings == ["10"] * 40 + ["–"] * 20 + ["10"] * 40
    assert set(queue.lines[0].readings) == {"200", "–"}
    assert rate.lines[0].stroke.count("M") == 2


def test_weeks_of_activity_fit_in_a_megabyte_and_lose_no_page(tmp_path):
    path = tmp_path / "0"
    for day in range(60):
        record(path, day * DAY, (day + 1) * DAY, pages=DAY * (1 + day // 30))

    assert path.stat().st_size < 1_000_000
    whole = window([path], 0, 60 * DAY)
    assert sum(point["pages"] for point in whole.points if point) == pytest.approx(90 * DAY)
    for seconds in 600, 7000, DAY:
        assert window([path], 60 * DAY - seconds, 60 * DAY).rate("pages") == pytest.approx(2)


def test_latency_is_estimated_within_its_bucket():
    point = dict.fromkeys(series.FIELDS, 0)
    assert series.latency_at(point, 0.5) is None
    point |= {"latency/0.1": 90, "latency/+Inf": 10}
    assert series.latency_at(point, 0.45) == pytest.approx(0.075)
    assert series.latency_at(point, 0.95) == 30


def test_each_change_of_a_hosts_delay_has_its_reason():
    rules, clock = Politeness(delay=0.5), HostClock()
    rules.started(clock, 100)
    assert rules.explain(clock) == (1, "start delay")
    rules.answered(clock, 100, 0.01, 200)
    assert rules.explain(clock) == (0.5, "DOWNLOAD_DELAY")
    rules.answered(clock, 100, 0.4, 200)
    assert rules.explain(clock) == (2, "latency")
    rules.set_crawl_delay(clock, 3)
    assert rules.explain(clock) == (3, "Crawl-delay")
    rules.failed(clock, 100, 1, "HTTP 503")
    assert rules.explain(clock) == (6, "back-off")
    rules.asked_to_wait(clock, 100, 20)
    assert rules.explain(clock) == (20, "Retry-After")
    rules.started(clock, 120)
    assert rules.explain(clock) == (3, "Crawl-delay")
    rules.failed(clock, 120, 5, "timeout")
    assert rules.explain(clock) == (3600, "parked")


def test_the_latest_failures_are_bounded_and_outlast_a_resume(tmp_path):
    for run in range(2):
        log = FailureLog(path := tmp_path / "failures.json")
        for n in range(15 * run, 15 * run + 15):
            log.add("timeout", f"https://a.example/{n}", n)
        log.save()
    assert [at for _, at in latest_failures([path])["timeout"]] == list(range(29, 9, -1))

    for n in range(500):
        log.add(f"cause {n}", "https://a.example/", n)
    log.save()
    assert len(latest_failures([path])) == 100


def test_the_pieces_of_a_difference_make_up_both_texts():
    random = Random(1)
    for _ in range(300):
        old, new = (random.choices(["a", "b", "c", "چای"], k=random.randrange(12)) for _ in "12")
        passages, _ = changed_passages(" ".join(old), " ".join(new))
        assert bool(passages) == (old != new)
        for words, other in ((old, "added"), (new, "removed")) if passages else ():
            assert "".join(piece for kind, piece in passages[0] if kind != other).split() == words


def test_a_small_change_in_a_huge_text_is_found_and_a_huge_one_is_cut():
    words = [f"w{n % 7}" for n in range(200_000)]
    before = " ".join(words)
    words[150_000] = "new"
    [pieces], _ = changed_passages(before, " ".join(words))
    assert next(piece for kind, piece in pieces if kind == "added").startswith("new ")

    passages, _ = changed_passages("a\nb\n" * 100_000, "b\nc\n" * 100_000)
    assert 0 < sum(len(piece) for pieces in passages for _, piece in pieces) < 50_000


def test_text_is_set_in_the_direction_of_most_of_its_words():
    assert text.direction("Python یک زبان برنامه‌نویسی است") == "rtl"
    assert text.direction("چای is the Persian word for tea") == "ltr"
    assert text.direction("۱۲۳ ...") == text.direction("") == "ltr"


def test_slow_work_runs_once_in_the_background_and_again_only_after_a_change():
    gate, version, runs = threading.Event(), [1], []

    def work():
        gate.wait()
        runs.append(version[0])
        return version[0]

    recent = Recent(work, lambda: version[0])
    assert recent.get(eager=True) is None
    gate.set()
    while recent.get(eager=True) != 1:
        pass
    version[0] = 2
    while recent.get(eager=True) != 2:
        pass
    assert runs == [1, 2]


def test_a_node_that_died_keeps_its_pages_and_loses_its_queue_to_the_others(tmp_path):
    nodes = [CrawlFolder(tmp_path / name) for name in "ab"]
    for node, queued in zip(nodes, (70, 100), strict=True):
        manifest = node.claim("broad")
        manifest.shared, manifest.node = "one crawl", f"{node.path.name}."
        node.save(manifest)
        node.publish(manifest.writer(0), Status(1, tally={"fetched/pages": 5}, queued=queued))
    nodes[0].release()

    totals = Folders(Crawl(*(node.path for node in nodes))).totals()
    nodes[1].release()
    assert (totals.state, totals.status.queued) == ("running", 100)
    assert totals.status.tally == {"fetched/pages": 10}


def test_any_crawled_string_can_be_shown_as_an_address():
    random, parts = Random(1), ["http", "s", "://", "/", "@", ":", "%D8", "%", "[", "?", " ", "چای"]
    for _ in range(3000):
        given = "".join(random.choices(["http://", *parts], k=random.randrange(8)))
        assert len("".join(text.url_parts(given))) <= len(given)
    assert text.url_parts("http://me:secret@a.example/%DA%86") == [
        "http:",
        "//",
        "a.example",
        "/",
        "چ",
    ]
