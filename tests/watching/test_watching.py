"""What watches find, and how their alerts are delivered."""

import json
import re
import time
from random import Random
from xml.etree import ElementTree

import pytest

from webcrawl.errors import UserError
from webcrawl.reading import Crawl
from webcrawl.testing import Reply, prose
from webcrawl.testing.folders import FolderWriter
from webcrawl.testing.media import pdf_file
from webcrawl.watching import webhooks
from webcrawl.watching.atom import write_feed
from webcrawl.watching.records import Route
from webcrawl.watching.store import Store
from webcrawl.watching.subjects import add_watch, query_watch, read_text, text_watch, url_watch
from webcrawl.watching.watcher import Watcher

A, B = "http://a.test/", "http://b.test/"
PERSIAN = (
    "مادربزرگم روی بام یک نانوایی در تبریز زنبور نگه می‌داشت و می‌گفت که عسل‌هایش مزهٔ نان می‌دهد. "
    "هر بهار کندوها را یکی‌یکی از ۴۸ پله پایین می‌آورد و زیر لب آواز می‌خواند تا او را بشناسند. "
    "هیچ‌کس در آن کوچه نیش نخورد، مگر مأمور مالیات که کلاهش را برنمی‌داشت."
)


class Desk(FolderWriter):
    """A crawl folder with its watches. Each `run` is a new watcher."""

    def __init__(self, path):
        super().__init__(path)
        self.crawl, self.warnings = Crawl(path), []
        self.store = Store(self.crawl)

    def add(self, watch, past=False, **route):
        self.commit()
        watch.past = past
        return add_watch(self.crawl, self.store, watch, Route(**route))[0]

    def change(self, url, text, title=""):
        self.page(url, title, text, change="changed")

    def run(self):
        self.commit()
        shown = []
        watcher = Watcher(self.crawl, Store(self.crawl), shown.append, self.warnings.append)
        self.waiting = watcher.run()
        return shown

    def snippets(self):
        return [alert.snippet for alert in self.run()]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "crawl")


def gibberish(seed, count):
    chance = Random(seed)
    return [
        "".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 8))) for _ in range(count)
    ]


def test_a_page_alerts_once_for_each_passage(desk):
    desk.page(A, "", "Old news. Green tea is dear. The end.")
    desk.add(query_watch('"green tea"'))
    desk.change(A, "Other news. GREEN TEA is dear! A new end.")
    assert desk.run() == []
    desk.change(A, "Green tea is dear.\nWe now sell green tea.")
    desk.change(A, "Nothing.")
    desk.change(A, "We now sell green tea.\nAnd cake.")
    desk.page(B, "", "We now sell green tea.")
    assert [(alert.url, alert.snippet) for alert in desk.run()] == [
        (A, "We now sell green tea."),
        (B, "We now sell green tea."),
    ]
    assert desk.run() == []


def test_only_a_watch_that_asks_for_the_past_sees_it(desk):
    desk.page(A, "", "Tea, early.")
    first = desk.add(query_watch("tea"))
    desk.page(B, "", "Tea, late.")
    desk.add(query_watch("late"))
    assert [(alert.watch, alert.url) for alert in desk.run()] == [(first, B)]
    past = desk.add(query_watch("tea"), past=True)
    assert desk.add(query_watch("tea"), past=True) == past
    assert [(alert.watch, alert.url) for alert in desk.run()] == [(past, A), (past, B)]


def test_queries_take_filters_exclusions_and_persian_spellings(desk):
    desk.page(A, "", "Tea is on offer. Sold out.")
    watches = [desk.add(query_watch(q)) for q in ['tea -"sold out"', "site:b.test", "كتابهاي"]]
    desk.change(A, "Tea is on offer.")
    desk.page(B, "", "کتاب‌های تازه رسید.")
    desk.change(B, "کتاب‌های تازه رسید. خبر دیگر.")
    assert [alert.watch for alert in desk.run()] == watches


def test_a_watched_url_tells_each_difference(desk):
    desk.page("https://www.a.test/tea/", "Tea", "Fresh.\nIt costs 12 euros.")
    desk.add(url_watch(desk.crawl, "a.test/tea"))
    for price in 15, 12, 12:
        desk.change("https://www.a.test/tea/", f"Fresh.\nIt costs {price} euros.", "Tea")
    desk.change(B, "Not watched.")
    desk.page("https://www.a.test/tea/", change="gone")
    desk.page("https://www.a.test/tea/", "Tea", "Stale.\nIt costs 12 euros.")
    alerts = desk.run()
    assert [(alert.event, alert.snippet) for alert in alerts] == [
        ("changed", "It costs [-12-] {+15+} euros. "),
        ("changed", "It costs [-15-] {+12+} euros. "),
        ("changed", ""),
        ("gone", ""),
        ("new", "[-Fresh.-] {+Stale.+} "),
    ]
    assert len({alert.id for alert in alerts}) == 5


@pytest.mark.parametrize("seed", range(5))
def test_partial_and_edited_copies_are_found_and_stock_phrases_are_not(desk, seed):
    chance, mine = Random(seed), gibberish(seed, 2000)
    desk.add(text_watch(" ".join(mine), ["mine.test"]))
    at = chance.randrange(1800)
    edited = [word if n % 10 else "zzz" for n, word in enumerate(mine[at : at + 100])]
    phrases = [word for n in range(0, 2000, 100) for word in [*mine[n : n + 7], "zzz"]]
    for url, words in [
        ("http://a.test/part", mine[at : at + 45]),
        ("http://a.test/edited", edited),
        ("http://a.test/phrases", phrases),
        ("http://www.mine.test/", mine),
    ]:
        around = gibberish(url, 3000)
        cut = chance.randrange(3000)
        desk.page(url, "", " ".join([*around[:cut], *words, *around[cut:]]))
    part, other = desk.run()
    assert (part.url, other.url) == ("http://a.test/part", "http://a.test/edited")
    assert " ".join(mine[at : at + 45]) in part.snippet


def test_a_copy_alerts_again_only_when_more_is_copied(desk):
    mine = gibberish(1, 400)
    desk.page(A, "", " ".join(mine[:100]))
    desk.add(text_watch(" ".join(mine)))
    desk.change(A, prose(1) + " ".join(mine[:103]))
    assert desk.run() == []
    desk.change(A, " ".join([*mine[:100], prose(2), *mine[300:350]]))
    [snippet] = desk.snippets()
    assert " ".join(mine[300:350]) in snippet
    assert " ".join(mine[:10]) not in snippet


@pytest.mark.parametrize("half_space", ["", " ", "\u200c"])
def test_a_persian_copy_is_found_in_any_spelling(desk, half_space):
    desk.add(text_watch(PERSIAN))
    copy = PERSIAN.translate(str.maketrans("یک۴۸أآ", "يك4٨اا", "،ٔ")).replace("\u200c", half_space)
    copy = copy.replace("بهار", "بَهـــار")
    desk.page(A, "", f"{prose(1, 500, 'fa')} {copy} {prose(2, 500, 'fa')}")
    desk.page(B, "", prose(3, 500, "fa"))
    [alert] = desk.run()
    assert (alert.summary, alert.snippet) == ("It has 100% of the text", copy.rstrip("."))


def test_a_short_text_is_found_wherever_it_starts(desk):
    motto = "Forty letters are the least that we can watch for"
    desk.add(text_watch(motto))
    for shift in range(8):
        desk.page(f"{A}{shift}", "", f"{'x' * shift} {motto}")
    assert desk.snippets() == [motto] * 8


def test_a_users_file_is_read_as_it_was_saved(tmp_path):
    english = prose(1, 20).split(".")[0]
    arabic_keys = PERSIAN.translate(str.maketrans("ی۴۸", "ي48", "ٔ"))
    for name, data, text in [
        ("a.txt", PERSIAN.encode("utf-8-sig"), PERSIAN),
        ("b.txt", PERSIAN.encode("utf-16"), PERSIAN),
        ("c.txt", arabic_keys.encode("cp1256"), arabic_keys),
        ("d.HTML", f"<script>x()</script><p>{PERSIAN}</p>".encode(), PERSIAN),
        ("e.pdf", pdf_file([english]), english),
    ]:
        (tmp_path / name).write_bytes(data)
        assert read_text(tmp_path / name).split() == text.split(), name
    for data, cause in [(b"PK\3\4\0\0" * 50, "save it as"), (b"%PDF-1.4 junk", "damaged")]:
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(UserError, match=cause):
            read_text(tmp_path / "bad")
    with pytest.raises(UserError, match="at least 40 letters"):
        text_watch("essay.txt")


@pytest.mark.parametrize("step", ["advance", "delivered"])
def test_a_watcher_that_dies_at_any_step_loses_and_doubles_nothing(
    desk, monkeypatch, tmp_path, step
):
    feed = tmp_path / "alerts.atom"
    desk.add(query_watch("tea"), feed=str(feed))
    desk.page(A, "", "Tea.")
    with monkeypatch.context() as patch:
        patch.setattr(Store, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            desk.run()
    assert (
        len(desk.run()) == len(list(desk.store.alerts())) == feed.read_text().count("<entry") == 1
    )


def test_a_second_node_is_watched_from_the_time_the_watch_was_added(desk, tmp_path):
    other = FolderWriter(tmp_path / "other")
    other.now = time.time() - 100
    other.page(A, "", "Tea.")
    desk.add(query_watch("tea"))
    other.now = time.time() + 100
    other.page(B, "", "Tea.")
    other.commit()
    desk.crawl = Crawl(other.path, desk.path)
    assert [alert.url for alert in desk.run()] == [B]


def test_a_feed_keeps_crawled_text_as_text_and_overwrites_nothing_else(desk, tmp_path):
    feed, notes = tmp_path / "alerts.atom", tmp_path / "notes.txt"
    desk.add(query_watch("tea"), feed=str(feed))
    desk.add(query_watch("tea"), feed=str(notes))
    notes.write_text("mine")
    desk.page("http://me:pw@a.test/?a&b", "</title>\0\uffff", "<script>tea</script> & ]]>\x1b")
    desk.item({"url": "javascript:alert(1)", "name": "tea"})
    assert len(desk.run()) == 4
    page, mined = sorted(ElementTree.parse(feed).findall("{*}entry"), key=len, reverse=True)
    assert page.find("{*}link").get("href") == "http://a.test/?a&b"
    assert mined.find("{*}link") is None
    assert page.findtext("{*}title") == "tea: </title>  "
    assert "<script>tea</script> & ]]>" in "".join(page.find("{*}content").itertext())
    assert (notes.read_text(), desk.waiting, len(desk.warnings)) == ("mine", 2, 1)
    with pytest.raises(UserError, match="not a feed of this crawl"):
        write_feed(Desk(tmp_path / "another").store, str(feed))


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1000.0

        def time(self):
            return self.now

    monkeypatch.setattr(webhooks, "time", clock := Clock())
    return clock


def test_a_failing_webhook_is_retried_ever_later_and_keeps_its_order(desk, web, clock):
    site = web.site()
    desk.add(query_watch("tea"), webhook=site.add("/hook", Reply("", 500)))
    desk.page(A, "", "Tea.")
    desk.page(B, "", "Tea.")
    attempts = []
    for clock.now in 1000, 1001, 1002, 1005:
        desk.run()
        attempts.append(len(site.hits))
    assert (attempts, desk.waiting) == ([1, 1, 2, 2], 2)
    site.add("/hook", Reply(""))
    clock.now = 1006
    desk.run()
    assert [json.loads(hit.body)["url"] for hit in site.hits] == [A, A, A, B]
    assert len({hit.body for hit in site.hits}) == 2
    assert desk.waiting == 0


def test_an_alert_that_is_refused_does_not_block_later_ones(desk, web, clock):
    site = web.site()
    hook = site.add("/", lambda hit: Reply("", 400 if b"a.test" in hit.body else 200))
    desk.add(query_watch("tea"), webhook=hook)
    desk.page(A, "", "Tea.")
    desk.page(B, "", "Tea.")
    for _ in range(4):
        clock.now += 86_400
        desk.run()
    assert [json.loads(hit.body)["url"] for hit in site.hits] == [A, A, A, B, A]


def test_bad_webhooks_hold_up_no_other_and_can_be_replaced(desk, web, clock):
    site, elsewhere = web.site(), web.site()
    hooks = [
        site.add("/s3cret-slow", Reply("", 429, {"Retry-After": "900"}, delay=1)),
        site.redirect("/s3cret-moved", elsewhere.url(), 307),
        site.add("/s3cret-broken", Reply(raw=b"not HTTP\r\n\r\n")),
        site.add("/s3cret-good", Reply("")),
    ]
    watches = [desk.add(query_watch("tea"), webhook=hook) for hook in hooks]
    desk.page(A, "", "Tea.")
    desk.run()
    hits = {hit.url: hit for hit in site.hits}
    assert hits[hooks[3]].start < hits[hooks[0]].end
    assert (elsewhere.hits, desk.waiting, len(desk.warnings)) == ([], 3, 3)
    assert not re.search(f"s3cret|{site.host}", str(desk.warnings))
    assert any("status 429" in line and "900 s" in line for line in desk.warnings)
    desk.store.reroute(watches[1], Route(webhook=hooks[3]))
    desk.store.remove(watches[2:3])
    desk.run()
    assert (site.requested().count("/s3cret-good"), desk.waiting) == (2, 1)
