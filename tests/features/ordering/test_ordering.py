"""Crawl orders: on the frontier with an imagined clock, and through the command line."""

import random

import pytest

from benchmarks.ordering import Simulation
from webcrawl.errors import UserError
from webcrawl.features.ordering import importance
from webcrawl.features.ordering.scoring import Order, read_order
from webcrawl.features.ordering.topic import Topic
from webcrawl.frontier import keys
from webcrawl.frontier.records import DOUBLING, LISTED, Entry, Inlinks, decode_url
from webcrawl.outcome import Outcome
from webcrawl.storage.folder import CrawlFolder, Status
from webcrawl.storage.links import iter_links
from webcrawl.testing import Reply, prose

A = "http://a.test/"
DEFAULT = Order()


class Run(Simulation):
    def __init__(self, path, order=DEFAULT, delay=0, **bounds):
        path.mkdir(exist_ok=True)
        super().__init__(path, order, delay, **bounds)
        self.state.admission.admit(Entry(A, seed=True))

    def crawl(self, web, fetches=10**6):
        """`web` holds the links of each page."""
        fetched = []
        while len(fetched) < fetches and self.frontier.queued:
            visit = self.begin_visit()
            fetched.append(visit.lease.entry.url)
            self.finish_visit(visit, web.get(fetched[-1], []))
        return fetched

    def priority(self, url):
        key = keys.url_key(keys.host_id("a.test"), url)
        return decode_url(self.frontier.store.get(key)).priority


def pages(name, count):
    return [f"{A}{name}{n}" for n in range(count)]


def test_links_raise_a_queued_page_and_the_raise_survives_a_crash(tmp_path):
    plain, star = pages("plain", 30), A + "star"
    web = {A: plain} | {url: [star] for url in plain}
    assert Run(tmp_path / "b", Order(breadth_first=True)).crawl(web)[-1] == star
    whole = Run(tmp_path / "a").crawl(web)
    turn = whole.index(star)
    assert 2 < turn < 20

    run = Run(tmp_path)
    run.crawl(web, turn)
    run.commit()
    run.crawl(web, 5)
    run.state.close()
    run = Run(tmp_path)
    assert run.crawl(web) == whole[turn:]


def test_a_fetched_page_goes_on_gaining_importance(tmp_path):
    hub, plain = A + "hub", pages("plain", 300)
    web, run = {A: [hub, *plain]} | {url: [hub] for url in plain}, Run(tmp_path)
    assert run.crawl(web, 2) == [A, hub]
    before = run.priority(hub)
    run.crawl(web)
    run.commit()
    assert run.priority(hub) > before + 2.3 * DOUBLING


def test_a_batch_that_comes_twice_counts_once(tmp_path):
    run = Run(tmp_path)
    for name, owners in ("twice", "xxxx"), ("once", "x"), ("many", "wxyz"):
        for owner in owners:
            inlinks = Inlinks(domain_bits=importance.domain_bit(owner), outside_flow=500)
            priority = importance.priority_of(importance.importance(inlinks, 1))
            run.state.admission.admit_here(Entry(A + name, 1, priority, inlinks=inlinks))
    assert run.crawl({})[1] == A + "many"
    assert run.priority(A + "twice") == run.priority(A + "once")


def test_a_sitemaps_priority_counts_once_its_page_is_linked(tmp_path):
    run = Run(tmp_path)
    for name, said in ("unlinked", 1.0), ("minor", 0.1), ("major", 1.0):
        run.state.admission.admit(Entry(A + name, 1, LISTED, hints={"priority": said}))
    web = {A: [A + "minor", A + "plain", A + "major"]}
    run.crawl(web, 1)
    run.commit()
    assert [url[len(A) :] for url in run.crawl(web)] == ["major", "plain", "minor", "unlinked"]


@pytest.mark.parametrize("seed", range(4))
def test_max_depth_is_exact_in_any_order(tmp_path, seed):
    rng = random.Random(seed)
    urls = [A, *(f"http://h{rng.randrange(5)}.test/{n}" for n in range(200))]
    web, wanted = {url: rng.sample(urls, 3) for url in urls}, {A}
    for _ in range(5):
        wanted |= {link for url in wanted for link in web[url]}
    deepest_first = Order(function=lambda link: link.depth)
    assert sorted(Run(tmp_path, deepest_first, max_depth=5).crawl(web)) == sorted(wanted)


def farm(domain, hosts=200):
    urls = [f"http://s{host}.{domain}/{n}" for n in range(5) for host in range(hosts)]
    return {url: [urls[0], *urls[3 * n + 1 : 3 * n + 4]] for n, url in enumerate(urls)}


def test_a_farm_waits_for_the_honest_pages_even_after_a_resume_and_loses_none(tmp_path):
    spam, honest = farm("farm.test"), pages("honest", 3000)
    web = spam | {A: [next(iter(spam)), *honest]}
    run = Run(tmp_path, delay=1)
    fetched = run.crawl(web, 1000)
    run.commit()
    run.state.close()
    fetched += Run(tmp_path, delay=1).crawl(web)
    assert 0 < sum(url in spam for url in fetched[:3000]) < 150
    assert sorted(fetched) == sorted([A, *honest, *spam])


def test_links_from_other_domains_earn_a_larger_share(tmp_path):
    liked, lone = farm("liked.test"), farm("lone.test")
    fans = [f"http://fan{n}.test/" for n in range(30)]
    web = liked | lone | {fan: [next(iter(liked))] for fan in fans}
    web[A] = [*fans, next(iter(lone)), *pages("honest", 2000)]
    fetched = Run(tmp_path, delay=1).crawl(web, 2000)
    assert sum(url in liked for url in fetched) > 5 * sum(url in lone for url in fetched)


def test_a_seeds_own_subdomains_are_not_delayed(tmp_path):
    own = farm("a.test")
    run = Run(tmp_path, delay=1)
    fetched = run.crawl(own | {A: [next(iter(own)), *pages("slow", 100)]})
    assert set(own) <= set(fetched[:-50])


def test_scores_keep_their_order_as_priorities():
    scores = [float("-inf"), -1e9, -2, -1, -1e-9, 0, 1e-9, 0.5, 0.501, 1, 1e9, float("inf")]
    priorities = list(map(importance.priority_of, scores))
    assert priorities == sorted(set(priorities))
    assert LISTED + 1000 < priorities[0] < priorities[-1] < -(10**6)
    assert importance.priority_of(4) - importance.priority_of(2) == DOUBLING


def test_a_failing_scoring_function_costs_no_page(tmp_path):
    run = Run(tmp_path, Order(function=lambda link: 1 / 0))
    assert len(run.crawl({A: pages("p", 3)})) == 4
    assert run.state.tally["marked/errors in the scoring function"] >= 3


@pytest.mark.parametrize(
    ("topic", "near", "far"),
    [
        ("replication", "Replicating data", "application"),
        ("art", "Modern ARTS", "start the article"),
        ("كتاب", "کتاب‌های تازه", "خبرهای تازه"),
        ("Sicherheit", "Netzwerksicherheit", "Netzwerk"),
        ("café", "CAFES", "cake"),
        ("网络安全", "关于网络安全的", "软件包"),
    ],
)
def test_a_topic_matches_anchors_in_any_language(topic, near, far):
    first, second = Topic(topic).promises(0, 0, [A + "1", A + "2"], [near, far])
    assert first > second == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": "bredth"}, "did you mean breadth"),
        ({"order": "breadth", "topic": "tea"}, "cannot go with"),
        ({"order": "score.py"}, "which function"),
        ({"order": "missing.py:score"}, "No such file"),
        ({"order": "math.pi"}, "not a callable"),
        ({"topic": "?!"}, "must have from 1"),
    ],
)
def test_a_bad_order_is_explained(arguments, message):
    with pytest.raises(UserError, match=message):
        read_order({"order": "importance", **arguments}, is_given=True)


def test_a_saved_crawl_cannot_choose_code_to_run():
    with pytest.raises(UserError, match="Name it again"):
        read_order({"order": "score.py:score"}, is_given=False)


def linking(site, path, anchors):
    links = "".join(f'<a href="{href}">{text}</a>' for href, text in anchors.items())
    return site.add(path, Reply(f"<main><p>{prose(path)}</p></main><nav>{links}</nav>"))


def graph_of(crawls):
    lengths = Status.sum(CrawlFolder(crawls.folder).statuses().values()).lengths
    return list(iter_links(crawls.folder, lengths))


def test_a_focused_crawl_crosses_pages_that_are_off_the_topic(web, crawls):
    site = web.site()
    others = {f"/other/{n}": "Elsewhere" for n in range(40)}
    for path in others:
        site.page(path)
    home = linking(site, "/", {**others, "/1": "All about <b>volcanoes</b>"})
    site.page("/1", "Volcanoes", "A volcano erupts. " * 40, ["/2"])
    site.page("/2", links=["/3"])
    site.page("/3", links=["/4"])
    goal = site.page("/4", "Volcanoes again")
    crawls.run(seeds=home, topic="volcano", max_pages=15, sitemaps="off", CONCURRENT_REQUESTS=1)
    assert goal in crawls.urls()
    assert graph_of(crawls)[0].links[-1] == (site.url("/1"), "All about volcanoes")


def test_a_users_function_orders_the_crawl(web, crawls):
    site = web.site()
    home = linking(site, "/", {site.page(f"/{n}"): str(n) for n in (3, 1, 4, 2)})
    (crawls.home / "mine.py").write_text("def score(link):\n    return -int(link.anchor or 0)\n")
    crawls.run(seeds=home, order="mine.py:score", sitemaps="off")
    assert site.requested()[-4:] == ["/1", "/2", "/3", "/4"]


def test_the_link_graph_has_each_page_once_after_a_kill_with_two_workers(web, crawls):
    sites = [web.site() for _ in range(6)]
    urls = [site.url(f"/{n}") for n in range(40) for site in sites]
    links = {url: urls[2 * n + 1 : 2 * n + 3] + urls[:1] for n, url in enumerate(urls)}
    for n, url in enumerate(urls):
        sites[n % 6].page(f"/{n // 6}", links=links[url], delay=0.02)
    options = {"seeds": urls[0], "ALLOWED_NETWORKS": "127.0.0.0/8", "CHECKPOINT_INTERVAL": 0.05}
    crawls.kill_when(lambda: crawls.committed(Outcome.PAGE) > 20, **options)
    crawls.run(CRAWL_WORKERS=2, **options)
    found = [(page.url, [url for url, _ in page.links]) for page in graph_of(crawls)]
    assert sorted(found) == sorted(links.items())
