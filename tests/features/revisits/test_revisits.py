"""Crawls that come back to what they have fetched."""

import fcntl
import gzip
import itertools
import json
import signal
import time
from collections import Counter
from io import BytesIO
from random import Random

import pytest
from PIL import Image
from warcio.archiveiterator import ArchiveIterator
from xxhash import xxh3_64_hexdigest

from webcrawl.frontier.versions import Timelines
from webcrawl.storage.folder import CrawlFolder
from webcrawl.storage.warc import read_exchange
from webcrawl.testing import Reply
from webcrawl.testing.prose import prose

LAST_YEAR = "Thu, 01 Jan 2026 00:00:00 GMT"


def markup(name, extra="", links=(), words=300):
    anchors = "".join(f'<li><a href="{link}">Read on</a></li>' for link in links)
    text = "".join(f"<p>{part}</p>" for part in prose(name, words).split("\n\n"))
    return f"<title>{name}</title><main><h1>{name}</h1>{text}{extra}<ul>{anchors}</ul></main>"


def with_etag(body, content_type="text/html"):
    body = body.encode() if isinstance(body, str) else body
    headers = {"ETag": f'"{xxh3_64_hexdigest(body)}"', "Content-Type": content_type}
    return lambda hit: (
        Reply(b"", 304, headers)
        if hit.headers.get("if-none-match") == headers["ETag"]
        else Reply(body, 200, headers)
    )


def with_date(body, date=LAST_YEAR):
    return lambda hit: (
        Reply(b"", 304)
        if hit.headers.get("if-modified-since") == date
        else Reply(body, 200, {"Last-Modified": date})
    )


def noisy(name, extra="", serial=itertools.count(1000)):  # noqa: B008
    def answer(hit):
        n = next(serial)
        noise = (
            f"<p>Generated at 2027-01-02 10:{n % 60:02}:{n % 59:02}, {n} views</p>"
            f'<div class="ad-slot"><a href="/offer/{n}">{prose(n, 10)}</a></div>'
            f'<input type="hidden" name="csrf" value="{xxh3_64_hexdigest(str(n).encode())}">'
        )
        return Reply(markup(name, extra + noise))

    return answer


def picture(seed):
    file = BytesIO()
    Image.frombytes("RGB", (40, 40), Random(seed).randbytes(4800)).save(file, "PNG")
    return with_etag(file.getvalue(), "image/png")


def changes(crawls, since=0):
    return sorted((item["change"], item["url"]) for item in crawls.items()[since:])


def outcomes(crawls, url):
    with Timelines(CrawlFolder.existing(crawls.folder)) as crawl:
        return [check.outcome for check in crawl.timeline(url).checks]


def test_when_a_tenth_change_a_revisit_reports_exactly_those_and_moves_little(web, crawls):
    site = web.site()
    paths = [f"/page/{n}" for n in range(100)]
    serve = {path: (with_etag, with_date)[n % 2] for n, path in enumerate(paths)}
    for path in paths:
        site.add(path, serve[path](markup(path, words=1500)))
    seed = site.add("/", with_etag(markup("home", links=paths)))
    crawls.run(seeds=seed, max_pages=101)
    first_bytes = crawls.committed("bytes")
    edited = Random(1).sample(paths, 10)
    for path in edited:
        body = markup(path, "<p>A correction.</p>", words=1500)
        site.add(path, with_date(body, "Fri, 02 Jan 2026 00:00:00 GMT"))

    result = crawls.run(revisit="once")

    assert changes(crawls, 101) == sorted(("changed", site.url(path)) for path in edited)
    assert all("A correction." in item["text"] for item in crawls.items()[101:])
    assert crawls.committed("bytes") - first_bytes < 0.2 * first_bytes
    assert "changed 10, unchanged 91" in result.output
    assert crawls.committed("fetched/pages") == 101
    repeated = crawls.archived("revisit")
    assert set(repeated) >= {seed, *(site.url(path) for path in paths if path not in edited)}
    with Timelines(CrawlFolder.existing(crawls.folder)) as crawl:
        old, new = crawl.timeline(site.url(edited[0])).checks
        unchanged = crawl.timeline(seed).checks[-1]
    assert (old.outcome, new.outcome, unchanged.status) == ("new", "changed", 304)
    assert b"A correction" not in read_exchange(crawls.folder, old.archived).body
    assert b"A correction" in read_exchange(crawls.folder, new.archived).body
    assert b"<h1>home" in read_exchange(crawls.folder, unchanged.archived).body

    hits = len(web.hits)
    assert "nothing was due" in crawls.run(revisit="once").output
    assert len(web.hits) == hits


def test_noise_is_no_change_and_pages_go_and_come_back(web, crawls):
    site = web.site()
    names = ["noise", "price", "missing", "soft", "moved", "broken", "flaky", "detour"]
    links = [f"/{name}" for name in names]
    for name in names:
        site.add(f"/{name}", with_etag(markup(name)))
    site.add("/noise", noisy("noise"))
    site.add("/price", noisy("price", "<p>قیمت: ۱۲۰٬۰۰۰ تومان</p>"))
    images = '<img src="/still.png"><img src="/swapped.png"><img src="/lost.png">'
    for name in "still", "swapped", "lost":
        site.add(f"/{name}.png", picture(name))
    seed = site.add("/", Reply(markup("home", images, links)))
    # As from cron: no CRAWL_DIR, and a first run that knows nothing of revisits.
    options = {"seeds": seed, "deny": "offer", "CRAWL_DIR": None}
    crawls.run(**options)
    [crawls.folder] = (crawls.home / "crawls").iterdir()
    first = len(crawls.items())

    site.add("/", Reply(markup("home", images, [*links, "/fresh"])))
    site.add("/price", noisy("price", "<p>قیمت: ۱۲۵٬۰۰۰ تومان</p>"))
    site.add("/swapped.png", picture("another"))
    for path in "/missing", "/lost.png":
        site.add(path, Reply("Gone", 410))
    site.add("/soft", Reply("<title>Page not found</title><h1>Page not found</h1>"))
    site.redirect("/moved", "/elsewhere")
    site.redirect("/detour", "/meanwhile", 302)
    for name in "fresh", "elsewhere", "meanwhile":
        site.add(f"/{name}", with_etag(markup(name)))
    site.add("/broken", Reply("Oops", 500))
    answers = iter([Reply("Oops", 500), Reply(markup("flaky", "<p>Mended.</p>"))])
    site.add("/flaky", lambda hit: next(answers, Reply("Oops", 500)))
    crawls.run(revisit="once", **options)

    expected = {
        "changed": ["/", "/price", "/swapped.png", "/flaky"],
        "gone": ["/missing", "/lost.png", "/soft", "/moved"],
        "new": ["/fresh", "/elsewhere", "/meanwhile"],
    }
    assert changes(crawls, first) == sorted(
        (change, site.url(path)) for change, paths in expected.items() for path in paths
    )
    assert not any(i.get("near_duplicate_of") or i["duplicate_of"] for i in crawls.items())
    assert [hit.status for hit in site.hits if hit.target == "/still.png"] == [200, 304]
    assert "if-none-match" not in next(h for h in site.hits if h.target == "/meanwhile").headers
    assert crawls.archived("response")[site.url("/noise")] == 1
    profiles = {}
    for path in crawls.folder.rglob("*.warc.gz"):
        with gzip.open(path) as file:
            for fields in (record.rec_headers for record in ArchiveIterator(file)):
                if "WARC-Profile" in fields:
                    profiles[fields["WARC-Target-URI"]] = fields["WARC-Profile"]
    assert profiles[site.url("/noise")].endswith("same-content")
    assert profiles[site.url("/still.png")].endswith("server-not-modified")

    second = len(crawls.items())
    for name in "missing", "broken":
        site.add(f"/{name}", with_etag(markup(name)))
    crawls.run(revisit="all", **options)

    assert changes(crawls, second) == [("new", site.url("/missing"))]
    assert outcomes(crawls, site.url("/missing")) == ["new", "gone", "new"]
    assert outcomes(crawls, site.url("/broken")) == ["new", "failed", "unchanged"]
    assert list((crawls.home / "crawls").iterdir()) == [crawls.folder]


def test_a_sitemaps_lastmod_makes_a_page_due_even_with_no_archive(web, crawls):
    site = web.site()

    def publish(dates):
        urls = "".join(
            f"<url><loc>{site.url(path)}</loc><lastmod>{date}</lastmod></url>"
            for path, date in dates.items()
        )
        site.add("/sitemap.xml", with_etag(f"<urlset>{urls}</urlset>", "application/xml"))

    seed = site.add("/", noisy("home"))
    for name in "edited", "quiet", "added":
        site.add(f"/{name}", noisy(name))
    publish({"/edited": "2020-01-01", "/quiet": "2020-01-01"})
    options = {"seeds": seed, "deny": "offer", "WARC_ENABLED": False, "revisit": "once"}
    crawls.run(**options)
    crawls.run(**options)  # now nothing but the sitemap is due for a while
    hits = len(site.hits)

    site.add("/edited", noisy("edited", "<p>A correction.</p>"))
    today = time.strftime("%Y-%m-%d", time.gmtime())
    publish({"/edited": today, "/quiet": "2020-01-01", "/added": today})
    crawls.run(**options)

    assert changes(crawls, 3) == [("changed", site.url("/edited")), ("new", site.url("/added"))]
    assert "/quiet" not in site.requested()[hits:]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_continuous_crawl_keeps_to_its_budget_and_survives_a_kill(web, crawls, workers):
    sites = [web.site() for _ in range(6)]
    paths = [f"/{n}" for n in range(4)]
    for site in sites:
        site.add("/", with_etag(markup(site.origin, links=paths)))
        for path in paths:
            site.add(path, with_etag(markup(site.url(path))))
    a_second = 40
    options = {
        "seeds": ",".join(site.url() for site in sites),
        "sitemaps": "off",
        "revisit": "continuous",
        "budget": a_second * 86_400,
        "max_interval": "0.2s",  # asks for four times the budget
        "CRAWL_WORKERS": workers,
        "CHECKPOINT_INTERVAL": 0.05,
    }
    process = crawls.start(**options)
    crawls.wait_for(lambda: crawls.committed("items") == 30)
    sites[0].add("/1", with_etag(markup("rewritten")))
    crawls.wait_for(lambda: len(web.hits) > 260 and crawls.committed("items") == 31)
    process.kill()
    crawls.wait(process)
    fetches = [hit.start for hit in web.hits if hit.target != "/robots.txt"]
    # Each worker may spend the savings, and a second's worth, before it hears of the others.
    assert len(fetches) <= a_second * (fetches[-1] - fetches[0]) + 100 + (workers - 1) * 100
    crawls.wait_for(lambda: is_unlocked(crawls.folder))

    sites[5].add("/2", Reply("Gone", 404))
    hits = len(web.hits)

    def has_checked_everything():
        again = {hit.url for hit in web.hits[hits:]}
        return len(again) == 30 and crawls.committed("items") == 32

    stopped = crawls.kill_when(has_checked_everything, signal=signal.SIGINT, **options)

    assert stopped.status == 130, stopped.output
    assert Counter(change for change, _ in changes(crawls)) == {"new": 30, "changed": 1, "gone": 1}


def is_unlocked(path):
    with (path / "lock").open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_single_pass_stops_when_its_budget_is_spent_and_splits_it(web, crawls):
    site = web.site()
    for n in range(200):
        site.page(f"/{n}", links=[f"/{2 * n + 1}", f"/{2 * n + 2}"])
    options = {"seeds": site.url("/0"), "sitemaps": "off"}
    crawls.run(max_pages=40, **options)
    known, hits = set(site.requested()), len(site.hits)

    result = crawls.run(revisit="all", budget=20, max_pages="none", **options)

    again = Counter(target in known for target in site.requested()[hits:])
    assert again == {True: 10, False: 10}
    assert "the budget is spent" in result.output
    crawls.run(revisit="once", **options)
    assert len(site.hits) == hits + 20
    assert json.loads((crawls.folder / "crawl.json").read_text())["arguments"]["budget"] == "20"


def test_a_pass_that_is_killed_reports_each_change_once_when_two_workers_finish_it(web, crawls):
    sites = [web.site() for _ in range(4)]
    paths = [f"/{n}" for n in range(30)]
    for site in sites:
        site.add("/", with_etag(markup(site.origin, links=paths)))
        for path in paths:
            site.add(path, noisy(site.url(path)))
    options = {"seeds": ",".join(site.url() for site in sites), "deny": "offer"}
    crawls.run(**options)
    edited = [
        site.add(path, noisy(site.url(path), "<p>A correction.</p>"))
        for site in sites
        for path in paths[::3]
    ]
    options |= {"revisit": "once", "DOWNLOAD_DELAY": 0.05, "CHECKPOINT_INTERVAL": 0.05}

    crawls.kill_when(lambda: crawls.committed("revisits/unchanged") > 10, **options)
    crawls.run(CRAWL_WORKERS=2, **options)

    assert changes(crawls, 124) == sorted(("changed", url) for url in edited)
    assert crawls.committed("revisits/unchanged") == 84
    assert sum(crawls.archived("revisit").values()) == 84


def test_every_page_is_checked_once_though_the_clock_goes_back_between_runs_or_in_one(web, crawls):
    site = web.site()
    paths = ["/", "/a", "/b"]
    for path in paths:
        site.page(path, links=paths)

    def run(clock, **options):
        (crawls.home / "sitecustomize.py").write_text(
            f"import sys, time\nreal = time.time\ntime.time = lambda: real() + {clock}"
        )
        before = len(site.hits)
        crawls.run(**options)
        return sorted(path for path in site.requested()[before:] if path in paths)

    crawls.env["PYTHONPATH"] += f":{crawls.home}"
    crawls.env["PYTHONDONTWRITEBYTECODE"] = "1"
    assert run("86400", seeds=site.url()) == paths
    # It goes back again once the run has read it.
    falling = "(-3600 if hasattr(sys.modules.get('webcrawl.clock'), 'now') else 0)"
    assert run(falling, revisit="all") == paths
