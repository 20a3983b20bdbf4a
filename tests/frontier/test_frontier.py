"""The frontier on an imagined clock, against a plain model of it."""

import asyncio
import random
from collections import Counter

import pytest

from webcrawl.bounds import Bounds
from webcrawl.exchange import WarcPosition
from webcrawl.frontier import keys
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.records import MEDIA, Archived, Entry
from webcrawl.frontier.seen import SeenSet
from webcrawl.frontier.state import CrawlState
from webcrawl.frontier.store import Store
from webcrawl.outcome import Outcome
from webcrawl.politeness.delays import Politeness
from webcrawl.shards import SHARDS
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.itemlog import iter_lines

NO_WAITING = Politeness(delay=0, autothrottle=False)


class Run:
    def __init__(self, path, politeness=NO_WAITING, **bounds):
        self.checkpoint = Checkpoint(CrawlFolder(path), "0")
        self.state = state = CrawlState(self.checkpoint, Bounds(**bounds), lambda name: politeness)
        self.frontier, self.admission, self.visits = state.frontier, state.admission, state.visits
        state.admission.loading_seeds = False
        state.open_shards(range(SHARDS), 0)

    def add(self, url, priority=0, **fields):
        return self.admission.admit(Entry(url, priority=priority, **fields))

    def lease(self, now=0):
        if (host := self.frontier.next_host(now)) is None:
            return None
        visit = self.visits.begin(self.frontier.peek(host))
        host.politeness.started(host.clock, now)
        self.frontier.reconsider(host)
        return visit

    def drain(self, now=0):
        return [visit.lease.entry.url for visit in iter(lambda: self.lease(now), None)]

    def commit(self):
        asyncio.run(self.state.commit())

    def crash(self):
        self.state.close()


def test_the_best_priority_among_ready_hosts_goes_first(tmp_path):
    run = Run(tmp_path, Politeness(delay=10, autothrottle=False))
    for url, priority in ("a.test/1", 9), ("a.test/2", 8), ("b.test/", 1), ("c.test/", 5):
        run.add(f"http://{url}", priority)
    assert run.drain(now=0) == ["http://a.test/1", "http://c.test/", "http://b.test/"]
    assert run.frontier.next_time() == 10
    assert run.drain(now=10) == ["http://a.test/2"]


def test_pages_and_media_take_turns(tmp_path):
    run = Run(tmp_path)
    for n in range(3):
        run.add(f"http://a.test/i{n}", lane=MEDIA)
    for n in range(2):
        run.add(f"http://a.test/p{n}", -5)
    assert [url[-2:] for url in run.drain()] == ["i0", "p0", "i1", "p1", "i2"]


def test_a_shorter_path_raises_a_queued_url_and_reopens_a_refused_one(tmp_path):
    run = Run(tmp_path, max_depth=3)
    for path, depth in ("late", 3), ("usual", 2), ("deep", 4):
        run.admission.admit_links([f"http://a.test/{path}"], depth, b"")
    assert run.checkpoint.tally["skipped/deeper than max_depth"] == 1
    run.commit()
    run.admission.admit_links(["http://a.test/late", "http://a.test/deep"], 1, b"")
    assert [url[14:] for url in run.drain()] == ["late", "deep", "usual"]
    assert run.checkpoint.tally["skipped/deeper than max_depth"] == 0


def test_an_archived_response_is_found_again_though_its_url_was_raised_after_a_crash(tmp_path):
    run, archived = Run(tmp_path), Archived(WarcPosition("warc/0-00000.warc.gz", 0, 1), b"digest")
    run.admission.admit_links(["http://a.test/"], 3, b"")
    run.lease().archived = archived
    run.commit()
    run.crash()

    run = Run(tmp_path)
    run.admission.admit_links(["http://a.test/"], 1, b"")

    assert run.lease().archived == archived


def test_a_seed_brings_its_domain_into_scope(tmp_path):
    run = Run(tmp_path, scope="domain")
    run.add("https://www.shop.co.uk/", seed=True)
    urls = ["http://a.shop.co.uk/", "http://other.co.uk/", "http://shop.co.uk.evil.test/"]
    assert [bool(run.add(url, depth=1)) for url in urls] == [True, False, False]


@pytest.mark.parametrize("seed", range(6))
def test_a_host_is_served_in_order_whatever_is_in_memory(tmp_path, seed):
    rng, run, model = random.Random(seed), Run(tmp_path), []
    for serial in range(3000):
        action = rng.random()
        if action < 0.6:
            priority = rng.choice([0, 0, 1, -1, rng.randrange(-(2**62), 2**62)])
            run.add(f"http://a.test/{serial}", priority)
            model.append((-priority, serial))
        elif action < 0.99 and model:
            model.remove(best := min(model))
            visit = run.lease()
            assert visit.lease.entry.url == f"http://a.test/{best[1]}"
            if rng.random() < 0.8:
                run.visits.write(visit)
                run.visits.acknowledge(visit, 0)
        elif action >= 0.99:
            run.commit()
            run.frontier.hosts["a.test"].queue(0).cool()


@pytest.mark.parametrize("seed", range(6))
def test_random_crashes_lose_and_repeat_nothing(tmp_path, seed):
    rng = random.Random(seed)
    urls = [f"http://h{rng.randrange(12)}.test/{n}" for n in range(600)]
    links = {url: urls[2 * n + 1 : 2 * n + 3] + rng.sample(urls, 3) for n, url in enumerate(urls)}
    finished = False
    while not finished:
        run, open_visits = Run(tmp_path), []
        run.add(urls[0], seed=True)
        for _ in range(rng.randrange(20, 500)):
            action = rng.random()
            if action < 0.03:
                run.commit()
            elif action < 0.5 and (visit := run.lease()):
                depth = visit.lease.entry.depth + 1
                run.admission.admit_links(links[visit.lease.entry.url], depth, visit.key)
                open_visits.append(visit)
            elif open_visits:
                visit = open_visits.pop(rng.randrange(len(open_visits)))
                visit.outcome, visit.items = Outcome.PAGE, [visit.lease.entry.url.encode() + b"\n"]
                run.visits.write(visit)
                run.visits.acknowledge(visit, 0)
        if finished := not run.frontier.queued:
            run.commit()
        run.crash()

    lines = iter_lines(tmp_path, run.checkpoint.status.lengths)
    assert Counter(line.decode().strip() for line in lines) == Counter(urls)
    assert run.checkpoint.tally[Outcome.PAGE] == len(urls)


def test_the_seen_set_is_exact_while_its_filter_grows_and_is_rebuilt(tmp_path):
    store, host = Store(tmp_path), keys.host_id("a.test")
    seen = SeenSet(store)
    seen.open(range(SHARDS))
    added = [keys.url_key(host, f"http://a.test/{n}") for n in range(70_000)]
    for n, key in enumerate(added):
        assert seen.get(key) is None
        seen.add(key, b"1")
        if n % 3000 == 0:
            store.commit()
            seen.maintain(budget=9000)
    store.commit()
    for current in seen, SeenSet(store):
        if current is not seen:
            current.open(range(SHARDS))
            assert current.get(added[0])
        while current.maintain():
            pass
        assert all(current.get(key) for key in added)

    reads = []
    store.get = reads.append
    for n in range(2000):
        current.get(keys.url_key(host, f"http://a.test/new/{n}"))
    assert len(reads) < 60
