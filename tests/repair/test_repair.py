"""Damaged crawl folders: a resume changes nothing in them, and a repair lets them go on."""

import csv
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import closing
from random import Random

import pytest

from tests.conftest import Crawls
from webcrawl.cluster.rebalance import rebalance
from webcrawl.components.startup.integrity import check_folder
from webcrawl.errors import UserError
from webcrawl.exports import export
from webcrawl.frontier.checkpoint import Checkpoint
from webcrawl.frontier.history import History
from webcrawl.frontier.store import Store
from webcrawl.reading import Crawl
from webcrawl.repair import steps
from webcrawl.repair.files import inspect, mend
from webcrawl.repair.steps import repair
from webcrawl.storage.damage import DamageError
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.links import iter_links
from webcrawl.storage.warc import iter_responses
from webcrawl.testing import Reply, Web, tree
from webcrawl.testing.folders import FolderWriter
from webcrawl.testing.media import image_file
from webcrawl.testing.redis_server import RedisServer

ITEMS, WARC, LINKS = "items/0-00000.jsonl", "warc/0-00000.warc.gz", "links/0-00000.jsonl.zst"


def fill(site):
    """Gives the URLs that have items: some lie behind a redirect, a sitemap or an image tag."""
    urls = tree(site, 30)
    links = ["/page/1", "/page/2", "/page/3", "/moved", "/missing", "http://127.99.9.9:1/"]
    site.page("/", links=links, body='<img src="/a.png" alt="A hill">')
    site.redirect("/moved", "/target")
    listed = [site.page(f"/listed/{n}") for n in range(2)]
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in listed)
    site.add("/map.xml", Reply(f"<urlset>{entries}</urlset>", headers={"Content-Type": "text/xml"}))
    site.robots(f"Sitemap: {site.url('/map.xml')}")
    urls += [site.file("/a.png", image_file(1), "image/png"), site.page("/target"), *listed]
    return sorted(urls)


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    crawls = Crawls(tmp_path_factory.mktemp("stopped") / "home")
    crawls.home.mkdir()
    with Web() as web:
        crawls.site = web.site()
        crawls.wanted = fill(crawls.site)
        crawls.run(seeds=crawls.site.url(), scope="host", max_pages=5)
        shutil.copytree(crawls.folder, crawls.home / "backup")
        crawls.run(max_pages=14)
        shutil.copytree(crawls.home, crawls.home.with_name("pristine"))
        yield crawls


@pytest.fixture
def stopped(first_runs):
    """A crawl that has had two runs, with a backup from between them."""
    shutil.rmtree(first_runs.home)
    shutil.copytree(first_runs.home.with_name("pristine"), first_runs.home)
    first_runs.site.hits.clear()
    return first_runs


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check(path):
    folder = CrawlFolder(path)
    check_folder(folder, folder.manifest())


def remove(*patterns):
    def damage(folder):
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return damage


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda path: path.stat().st_size)


def cut(pattern, share=0.5):
    def damage(folder):
        path = largest(folder, pattern)
        os.truncate(path, int(path.stat().st_size * share))

    return damage


def zero(pattern, share=0.5):
    def damage(folder):
        with (path := largest(folder, pattern)).open("r+b") as file:
            file.seek(int(path.stat().st_size * share))
            file.write(bytes(40))

    return damage


def restore(*names):
    def damage(folder):
        for name in names:
            shutil.rmtree(folder / name)
            shutil.copytree(folder.with_name("backup") / name, folder / name)

    return damage


def logged(folder):
    return sorted(item.url for item in Crawl(folder).items())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (remove("state"), "state is missing"),
        (remove("state", "status"), "state is missing"),
        (remove("state/0/*.sst"), "state/0 is damaged"),
        (remove("state/0/MANIFEST*"), "state/0 is damaged"),
        (remove("state/0/CURRENT"), "state/0 is damaged"),
        (cut("state/0/MANIFEST*", 0.95), "state/0 (is damaged|lacks commits)"),
        (cut("state/0/*.sst"), "state/0 is damaged"),
        (restore("state"), "lacks commits that status/0.json tells of"),
        (restore("state", "status"), "lacks commits that feeds.json tells of"),
        (cut(ITEMS), r"0-00000.jsonl has \d+ bytes"),
        (remove(ITEMS), "0-00000.jsonl is missing"),
        (cut(LINKS), r"0-00000.jsonl.zst has \d+ bytes"),
    ],
)
def test_damage_is_named_before_anything_is_changed(stopped, damage, cause):
    damage(stopped.folder)
    before = contents(stopped.home)
    with pytest.raises(DamageError, match=f"{cause}.*`webcrawl repair {stopped.folder}`"):
        check(stopped.folder)
    assert contents(stopped.home) == before

    repair(stopped.folder)
    check(stopped.folder)
    assert "is sound" in repair(stopped.folder)[0]


def test_a_lost_store_is_refused_and_then_rebuilt(stopped):
    had = stopped.urls()
    remove("state", "status")(stopped.folder)
    before = contents(stopped.folder)
    [line] = stopped.run(expect=1).output.splitlines()
    assert line.startswith(f"error: {stopped.folder}/state is missing")
    assert contents(stopped.folder) == before

    result = stopped.command("repair", stopped.folder)
    assert result.status == 0
    assert "15 items, 14 pages done" in result.output
    with History(CrawlFolder(stopped.folder)) as history:
        chain = history.chain(history.find(stopped.site.url("/page/4")))
    assert [known.record.url for known in chain] == [stopped.site.url(p) for p in ("/", "/page/1")]

    stopped.site.add("/page/29", stopped.site._routes["/page/1"])
    try:
        stopped.run(max_pages=100)
    finally:
        fill(stopped.site)
    assert stopped.urls() == logged(stopped.folder) == stopped.wanted
    asked = {stopped.site.url(target) for target in stopped.site.requested()}
    assert not asked & {*had, stopped.site.url("/moved"), stopped.site.url("/missing")}
    assert stopped.committed("fetched/pages") == len(stopped.wanted) - 1
    assert stopped.committed("skipped/out of scope") == 1
    copy = Crawl(stopped.folder).item(stopped.site.url("/page/29"))
    assert copy.fields["duplicate_of"] == stopped.site.url("/page/1")


@pytest.mark.parametrize("store", [remove(), restore("state")], ids=["sound", "older"])
def test_damaged_records_are_set_aside_and_lost_items_come_once_more(stopped, store):
    folder, had = stopped.folder, stopped.urls()
    assert Crawl(folder).count("page") == 14  # an index of the log as it was
    for damage in store, zero(ITEMS, 0.3), cut(ITEMS, 0.8), zero(WARC, 0.6), zero(LINKS, 0.3):
        damage(folder)
    damaged = contents(folder)
    with pytest.raises(DamageError):
        export(Crawl(folder), stopped.home / "items.jsonl")

    repair(folder)
    for name in ITEMS, WARC, LINKS:
        whole = bytearray((folder / name).read_bytes())
        for piece in sorted(folder.glob(f"aside/*/{name.partition('/')[2]}.[0-9]*")):
            start, end = map(int, piece.suffix[1:].split("-"))
            whole[start:end] = piece.read_bytes()
        assert whole.startswith(damaged[folder / name])
    assert Crawl(folder).count("page") + Crawl(folder).count("image") == len(logged(folder)) < 14

    stopped.run(max_pages=100)
    assert stopped.urls() == logged(folder) == stopped.wanted
    assert len({stopped.site.url(target) for target in stopped.site.requested()} & set(had)) <= 2
    assert export(Crawl(folder), stopped.home / "items.jsonl") == len(stopped.wanted)
    assert b"\n " not in (stopped.home / "items.jsonl").read_bytes()
    assert export(Crawl(folder), stopped.home / "all.wacz") >= len(stopped.wanted)
    assert len({page.url for page in Crawl(folder).links()}) >= len(stopped.wanted) - 3


def test_damage_that_shows_only_in_a_later_read_has_no_traceback(stopped):
    with closing(Store(stopped.folder / "state/0")) as store:  # a run reads its seen set soon
        random = Random(1)
        store.write({b"u\0" + random.randbytes(16): b"\x91\x04" for _ in range(20_000)})
    zero("state/0/*.sst")(stopped.folder)
    check(stopped.folder)

    output = stopped.run(max_pages=100, DOWNLOAD_DELAY=0.05, CHECKPOINT_INTERVAL=0.05, expect=1)
    assert re.search(r"error: .*state/0 is damaged .*webcrawl repair", output.output)
    assert "Traceback" not in output.output
    assert "state/0 is damaged" in repair(stopped.folder)[1]
    assert list(stopped.folder.glob("aside/*/state/0/*.sst"))


@pytest.mark.parametrize("damage", [remove("status"), cut("status/0.json", 0), zero("status/*")])
def test_a_lost_status_stops_neither_readers_nor_a_resume(stopped, damage):
    lengths = CrawlFolder(stopped.folder).lengths()
    damage(stopped.folder)
    assert logged(stopped.folder) == stopped.urls()
    check(stopped.folder)
    assert CrawlFolder(stopped.folder).lengths() == lengths


def test_a_store_ahead_of_its_status_is_the_truth(stopped):
    restore("status")(stopped.folder)
    check(stopped.folder)
    assert logged(stopped.folder) == stopped.urls()


def test_what_no_status_vouches_for_is_kept_when_it_is_cut_off(stopped):
    whole = (stopped.folder / ITEMS).read_bytes()
    restore("state")(stopped.folder)
    remove("status", "feeds.json")(stopped.folder)
    folder = CrawlFolder(stopped.folder)
    manifest = folder.manifest()
    manifest.finished = False
    check_folder(folder, manifest)
    Checkpoint(folder, "0").close()
    [tail] = stopped.folder.glob("aside/*/0-00000.jsonl.[0-9]*")
    assert (stopped.folder / ITEMS).read_bytes() + tail.read_bytes() == whole


def test_a_crawl_killed_before_its_first_commit_resumes(tmp_path):
    writer = FolderWriter(tmp_path)
    (tmp_path / "state").mkdir()
    Store(tmp_path / "state/0").close()
    writer.page("http://a.test/")
    writer.outputs.close()
    check(tmp_path)
    Checkpoint(CrawlFolder(tmp_path), "0").close()
    assert not (tmp_path / ITEMS).exists()


def test_a_cut_log_is_noticed_though_only_the_frontier_changed(stopped):
    with closing(Checkpoint(CrawlFolder(stopped.folder), "0")) as checkpoint:
        checkpoint.store.put(b"w\0a seed", b"")
        checkpoint.commit_now()
        shutil.copytree(stopped.folder, killed := stopped.home / "killed")
    check(killed)
    cut("state/0/*.log")(killed)
    with pytest.raises(DamageError, match="lacks commits"):
        check(killed)


def test_a_store_from_before_a_change_of_workers_is_refused(stopped):
    shutil.copytree(stopped.folder / "state/0", stopped.home / "old")
    folder = CrawlFolder(stopped.folder)
    rebalance(folder, folder.manifest(), 2)
    check(stopped.folder)
    shutil.rmtree(stopped.folder / "state/0")
    shutil.copytree(stopped.home / "old", stopped.folder / "state/0")
    with pytest.raises(DamageError, match="lacks commits"):
        check(stopped.folder)


def test_a_released_folder_is_checked_and_rebuilt(tmp_path):
    with tarfile.open("tests/formats/folder-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    check(tmp_path)
    folder = CrawlFolder(tmp_path)
    status = folder.total()
    status.queued += 1  # as after a commit that only loaded a seed
    folder.publish("0", status)
    with pytest.raises(DamageError, match="lacks commits"):
        check(tmp_path)
    remove("state")(tmp_path)
    assert "5 items, 5 pages done, 7 queued" in repair(tmp_path)[2]


def test_one_workers_lost_store_gets_the_links_that_the_other_found(web, crawls):
    sites = [web.site() for _ in range(6)]
    urls = [
        site.page(f"/{n}", links=[sites[(at + 1) % 6].url(f"/{n + 1}")] * (n < 4))
        for at, site in enumerate(sites)
        for n in range(5)
    ]
    options = {"CRAWL_WORKERS": 2, "seeds": ",".join(urls[::5])}
    crawls.run(**options, max_pages=14)
    had = crawls.urls()
    remove("state/1")(crawls.folder)
    with pytest.raises(DamageError, match="state/1 is missing"):
        check(crawls.folder)
    repair(crawls.folder)
    remove("state/mailbox*")(crawls.folder)
    with pytest.raises(DamageError, match=r"mailbox\.sqlite is missing"):
        check(crawls.folder)
    repair(crawls.folder)

    web.hits.clear()
    crawls.run(**options, max_pages=100)
    assert crawls.urls() == logged(crawls.folder) == sorted(urls)
    assert sum(hit.target[1:].isdigit() for hit in web.hits) == len(urls) - len(had)


@pytest.mark.parametrize("step", ["mend", "amend_feeds", "sync_folder"])
def test_an_interrupted_repair_is_finished_by_the_next(stopped, monkeypatch, step):
    for damage in restore("state"), zero(ITEMS), cut(WARC, 0.9):
        damage(stopped.folder)
    shutil.copytree(stopped.folder, twin := stopped.home / "twin")
    real = getattr(steps, step)

    def die_after(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(steps, step, die_after)
        repair(stopped.folder)
    with pytest.raises(DamageError, match="was interrupted"):
        check(stopped.folder)

    def outcome(folder):
        repair(folder)
        total, aside = CrawlFolder(folder).total(), folder.glob("aside/*/0-*")
        feeds = (folder / "feeds.json").read_text()
        return total.lengths, total.tally, total.queued, feeds, {p.read_bytes() for p in aside}

    assert outcome(stopped.folder) == outcome(twin)


def test_a_repair_leaves_a_sound_or_running_crawl_alone(stopped):
    with (stopped.folder / ITEMS).open("ab") as file:
        file.write(b'{"url": "uncommit')
    folder = CrawlFolder(stopped.folder)
    manifest = folder.claim("broad")
    manifest.finished = False
    folder.save(manifest)
    before = contents(stopped.home)
    with pytest.raises(UserError, match="in use by another crawl"):
        repair(stopped.folder)
    folder.release()
    assert repair(stopped.folder) == [f"{stopped.folder} is sound: nothing was changed"]
    assert contents(stopped.home) == before


def test_a_node_that_lost_its_store_goes_on_from_redis(web, crawls, tmp_path, missing):
    if not shutil.which("redis-server"):
        missing("redis-server is not installed")
    urls = tree(site := web.site(), 12)
    with RedisServer(tmp_path) as redis:
        crawls.run(seeds=site.url(), REDIS_URL=redis.url, max_pages=5)
        remove("state", "status")(crawls.folder)
        with pytest.raises(DamageError, match="state is missing"):
            check(crawls.folder)
        repair(crawls.folder)
        crawls.run(REDIS_URL=redis.url, max_pages=100)
    assert crawls.urls() == logged(crawls.folder) == sorted(urls)
    assert crawls.committed("fetched/pages") == 12


def test_a_mining_spider_reads_its_archive_again(web, crawls):
    site = web.site()
    urls = tree(site, 12)
    feed = crawls.home / "rows.csv"
    feed.write_text(f"url,title\n{urls[-1]},From another crawl\n")
    options = {"rules": '[fields]\ntitle = "h1"', "seeds": site.url(), "extra": ["-o", feed]}
    crawls.run("extract", **options, max_pages=7)
    for damage in remove("state"), zero(ITEMS):
        damage(crawls.folder)
    repair(crawls.folder)
    crawls.run("extract", **options, max_pages=100)

    assert logged(crawls.folder) == sorted(urls)
    assert crawls.committed("items") == 12
    rows = csv.DictReader(feed.read_text("utf-8-sig").splitlines())
    assert Counter(row["url"] for row in rows) == Counter([*urls, urls[-1]])
    assert len([target for target in site.requested() if target != "/robots.txt"]) == 12


def test_an_ordinary_spider_starts_over_and_repeats_no_item(web, crawls):
    urls = tree(site := web.site(), 20)
    spider = crawls.spider(
        f"""
class Mine(scrapy.Spider):
    name, start_urls = "mine", ["{site.url()}"]

    def parse(self, response):
        yield {{"url": response.url}}
        yield from response.follow_all(css="a")
"""
    )
    crawls.run(spider, CLOSESPIDER_ITEMCOUNT=5)
    remove("state")(crawls.folder)
    assert "the queued requests" in "".join(repair(crawls.folder))
    crawls.run(spider)
    assert crawls.urls() == logged(crawls.folder) == sorted(urls)


def test_any_damage_costs_only_the_records_that_it_touches(tmp_path):
    writer, random = FolderWriter(tmp_path / "whole"), Random(5)
    for n in range(12):
        title = random.randbytes(random.choice([10, 100_000])).hex()
        writer.page(f"http://a.test/{n}", title, links={f"http://a.test/{n + 1}": "next"})
        writer.commit()
    readers = {
        WARC: lambda folder, lengths: [r.url for r in iter_responses(folder, lengths)],
        LINKS: lambda folder, lengths: [page.url for page in iter_links(folder, lengths)],
        ITEMS: lambda folder, _: [json.loads(n)["url"] for n in (folder / ITEMS).open("rb")],
    }
    for trial in range(60):
        name = random.choice(list(readers))
        data = bytearray((writer.path / name).read_bytes())
        length, at = len(data), random.randrange(len(data) - 8)
        data[at : at + 8] = bytes(byte ^ 0x80 if byte == 0 else 0 for byte in data[at : at + 8])
        path = tmp_path / str(trial) / name
        path.parent.mkdir(parents=True)
        path.write_bytes(data[: -random.randint(1, 9)] if (is_cut := trial % 2) else data)

        damage = inspect(path, length, lambda _: None)
        mend(path.parents[1], name, damage, path.parents[1] / "aside")
        urls = readers[name](path.parents[1], {name: damage.length_after(name)})
        assert len(set(urls)) == len(urls) >= 10 - is_cut
        assert inspect(path, path.stat().st_size, lambda _: None).start is None
        if name == WARC:
            assert gzip.decompress(path.read_bytes()).endswith(b"\r\n\r\n")


def test_a_few_large_values_make_a_store_laden(tmp_path):
    with closing(Store(tmp_path)) as store:
        for n in range(40):
            assert store.needs_commit == (n > 33)
            store.put(b"r%d" % n, bytes(500_000))
        store.commit()
        assert not store.needs_commit


READ_ALL = """
import sys
from webcrawl.frontier.history import History
from webcrawl.reading import Crawl
from webcrawl.search import SearchIndex
from webcrawl.storage.captures import Captures
from webcrawl.watching.store import Store

crawl, url = Crawl(sys.argv[1]), sys.argv[2]
(index := SearchIndex(crawl)).update()
with History(crawl.sources[0].folder) as history:
    print(history.find(url).record.status, crawl.page(url).url, crawl.count("page"))
replayed = Captures([crawl.sources[0].path], crawl.index_folder).find("GET", url, b"", None)
print(index.search("page").total > 0, len(Store(crawl).listings()), replayed.exchange.status)
"""


def test_a_write_protected_folder_can_be_read(stopped, missing):
    # Without this capability, root is held to permissions like any other user.
    command = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if command and not shutil.which("setpriv"):
        missing("setpriv is not installed")
    assert stopped.command("watch", "add", stopped.folder, "--query", "page").status == 0
    (stopped.folder / "no-home").mkdir()
    subprocess.run(["chmod", "-R", "a-w", stopped.folder], check=True)
    before = contents(stopped.folder)
    env = {**stopped.env, "XDG_CACHE_HOME": str(stopped.folder / "no-home")}
    command += [sys.executable, "-c", READ_ALL, stopped.folder, stopped.site.url("/moved")]
    try:
        result = subprocess.run(command, env=env, capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", stopped.folder], check=True)
    assert result.stdout == f"301 {stopped.site.url('/target')} 14\nTrue 1 301\n", result.stderr
    assert contents(stopped.folder) == before
