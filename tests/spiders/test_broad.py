"""The main job, through the command line."""

import json
import re
import subprocess
import sys

import pytest

from webcrawl.exchange import WarcPosition
from webcrawl.storage.warc import read_exchange
from webcrawl.testing import Reply, Web, prose, tree


def pages_asked(site):
    return sorted(set(site.requested()) - {"/robots.txt", "/sitemap.xml"})


def test_a_site_is_archived_extracted_and_summarised(web, crawls):
    site, words = web.site(), prose("home", 150)
    head = '<meta name="description" content="About us"><link rel="canonical" href="/">'
    links = ["/old", "/gone", "/private/x", "/notes.txt", "/fa", "/copy.txt", "mailto:a@b.test"]
    site.page("/", "Home", words, links, head=head)
    site.robots("User-agent: *\nDisallow: /private/")
    site.redirect("/old", "/new")
    site.page("/new")
    site.page("/fa", "خانه", "این یک صفحهٔ فارسی است.", language="fa")
    for path in "/notes.txt", "/copy.txt":
        site.add(path, Reply("Plain notes", headers={"Content-Type": "text/plain"}))

    output = crawls.run(seeds=site.url(), CRAWL_CONTACT="me@example.org").output

    items = {item["url"].removeprefix(site.url("")): item for item in crawls.items()}
    assert sorted(items) == ["/", "/copy.txt", "/fa", "/new", "/notes.txt"]
    home = items["/"]
    assert (home["title"], home["description"], home["language"]) == ("Home", "About us", "en")
    assert (home["canonical"], home["status"], home["depth"]) == (site.url(), 200, 0)
    assert words[:60] in home["text"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", home["fetched_at"])
    assert "صفحهٔ فارسی" in items["/fa"]["text"]
    assert items["/new"]["depth"] == 1
    assert items["/copy.txt"]["text"] == "Plain notes"
    assert items["/copy.txt"]["duplicate_of"] == site.url("/notes.txt")
    assert list(crawls.archived("revisit")) == [site.url("/copy.txt")]
    position = WarcPosition(home["warc_file"], home["warc_offset"], home["warc_length"])
    assert read_exchange(crawls.folder, position).url == site.url()
    logged = b"".join(path.read_bytes() for path in crawls.folder.glob("items/*"))
    assert logged == crawls.feed.read_bytes()
    warcs = map(str, crawls.folder.rglob("*.warc.gz"))
    subprocess.run([sys.executable, "-m", "warcio.cli", "check", *warcs], check=True)

    assert site.requested()[0] == "/robots.txt"
    assert "/private/x" not in site.requested()
    assert {hit.headers["user-agent"] for hit in site.hits} == {"webcrawl/0.1.0 (+me@example.org)"}
    assert output.startswith(f"Starting a new crawl in {crawls.folder}\n")
    assert re.search(r"Fetched +pages 5, .*redirects 1", output)
    assert re.search(r"Failed +HTTP 404 1\n", output)
    assert re.search(r"Skipped +robots.txt 1\n", output)


def test_redirects_that_seem_to_go_nowhere_are_followed(web, crawls):
    site = web.site()
    site.page("/", links=["/gate", "/list?b=2&a=1", "/loop", "/accent", "/via"])

    def gate(cookie, detour):
        def answer(hit):
            if cookie in hit.headers.get("cookie", ""):
                return Reply(f"<html><p>Inside {cookie}")
            return Reply(status=302, headers=detour)

        return answer

    site.add("/gate", gate("a=1", {"Location": "/gate", "Set-Cookie": "a=1"}))
    site.add("/via", gate("b=2", {"Location": "/consent"}))
    site.add("/consent", Reply(status=302, headers={"Location": "/via", "Set-Cookie": "b=2"}))
    site.redirect("/list?b=2&a=1", "/list?a=1&b=2")
    site.page("/list?a=1&b=2")
    site.redirect("/loop", "/loop")
    site.add("/accent", Reply(raw=b"HTTP/1.1 301 Moved\r\nLocation: /caf\xe9|x?q\r\n\r\n"))

    output = crawls.run(seeds=site.url(), REDIRECT_MAX_TIMES=5).output

    assert crawls.urls() == [site.url(path) for path in ("/", "/gate", "/list?a=1&b=2", "/via")]
    assert site.requested().count("/loop") == 6
    assert "too many redirects 1" in output
    assert "/caf%E9|x?q" in site.requested()


def test_a_page_past_a_limit_is_cut_marked_and_not_retried(web, crawls):
    site = web.site()
    site.page("/", links=["/large", "/slow", "/odd"])
    site.add("/large", Reply("<html><a href=/after>a</a>" + "<p>more words</p>" * 20_000))
    site.add("/slow", Reply([b"<html><p>first words</p>", *[b" "] * 200], pace=0.1))
    head = b"HTTP/1.1 200 OK\r\nno colon here\r\nContent-Type: text/html\r\n\r\n"
    site.add("/odd", Reply(raw=head + b"<p>odd but readable"))
    site.page("/after")

    crawls.run(seeds=site.url(), DOWNLOAD_MAXSIZE=100_000, DOWNLOAD_TIMEOUT=2)

    items = {item["url"].removeprefix(site.url("")): item for item in crawls.items()}
    assert (items["/large"]["truncated"], items["/slow"]["truncated"]) == ("length", "time")
    assert "first words" in items["/slow"]["text"]
    assert items["/odd"]["text"] == "odd but readable"
    assert items["/after"]["truncated"] is None
    assert [site.requested().count(path) for path in ("/large", "/slow")] == [1, 1]


def test_private_addresses_need_a_seed_or_allowed_networks(web, crawls):
    seeded, private, allowed = web.site(), web.site(), web.site()
    seeded.page("/", links=[private.page("/"), "/bounce", allowed.page("/"), "file:///etc/passwd"])
    seeded.redirect("/bounce", private.page("/by-redirect"))
    sneaky = web.site()
    sneaky.redirect("/robots.txt", private.url("/by-robots"))

    seeds = f"{seeded.url()},{sneaky.page('/')}"
    output = crawls.run(seeds=seeds, ALLOWED_NETWORKS=f"{allowed.host}/32").output

    assert private.hits == []
    assert crawls.urls() == sorted([seeded.url(), allowed.url()])
    assert "private address 2" in output


def test_scope_patterns_and_depth(web, crawls):
    site, other = web.site(), web.site()
    links = ["/docs/a", "/docs/اسرار", "/docs-old/", "/blog", other.page("/")]
    site.redirect("/docs", "/docs/")
    site.page("/docs/", links=links)
    site.page("/docs/a", links=["/docs/b"])
    site.page("/docs/b", links=["/docs/c"])

    output = crawls.run(
        seeds=site.url("/docs"),
        scope="prefix",
        deny="اسرار",
        max_depth=2,
        ALLOWED_NETWORKS="127.0.0.0/8",
    ).output

    assert pages_asked(site) == ["/docs", "/docs/", "/docs/a", "/docs/b"]
    assert other.hits == []
    for cause in "out of scope 3", "matches deny 1", "deeper than max_depth 1":
        assert cause in output


def test_budgets_are_exact_and_hold_across_resumes(web, crawls):
    sites = [web.site() for _ in range(4)]
    for site in sites:
        tree(site, 30)
    seeds = ",".join(site.url() for site in sites)

    crawls.run(seeds=seeds, max_pages=25, max_pages_per_host=10, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert len(crawls.urls()) == 25
    crawls.run()
    assert len(crawls.urls()) == 25
    crawls.run(max_pages=1000)

    assert len(set(crawls.urls())) == len(crawls.urls()) == 40
    assert [len(pages_asked(site)) for site in sites] == [10] * 4


def test_a_small_budget_does_not_ask_every_seed_for_its_robots_txt(web, crawls):
    seeds = ",".join(web.site().page("/") for _ in range(100))
    crawls.run(seeds=seeds, max_pages=5, CONCURRENT_REQUESTS=4)

    assert len(crawls.urls()) == 5
    assert sum(hit.target == "/robots.txt" for hit in web.hits) < 15


def test_tls_is_verified(crawls):
    with Web(tls=True) as web:
        url = web.site().page("/")
        assert "certificate not trusted" in crawls.run(seeds=url, expect=1).output
        assert web.hits == []
        crawls.env["SSL_CERT_FILE"] = str(web.certificate)
        crawls.run(seeds=url)
    assert crawls.urls() == [url]


def test_seeds_from_a_pipe_are_fetched_while_it_is_open(web, crawls):
    first, second = web.site(), web.site()
    first.page("/", links=[second.page("/linked")])
    second.page("/")
    process = crawls.start(seeds="-", scope="host", popen={"stdin": subprocess.PIPE})
    process.stdin.write(f"{first.url()}\nnot a url\n".encode())
    process.stdin.flush()
    crawls.wait_for(lambda: crawls.feed.exists() and crawls.feed.stat().st_size)
    process.stdin.write(second.url().encode())
    process.stdin.close()

    result = crawls.wait(process)

    assert result.status == 0
    assert crawls.urls() == sorted([first.url(), second.url(), second.url("/linked")])
    assert "bad seeds 1" in result.output


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"max_page": 5}, "did you mean max_pages?"),
        ({"scope": "hots"}, "did you mean host?"),
        ({"max_depth": "two"}, "max_depth must be a whole number"),
        ({"deny": "("}, "deny is not a regular expression"),
        ({"seeds": "missing.txt"}, "missing.txt"),
        ({"seeds": None}, "-a seeds="),
        ({"DOWNLOAD_DELAY": "1s"}, "DOWNLOAD_DELAY must be a number"),
        ({"DOWNLOAD_DELY": 5}, "did you mean DOWNLOAD_DELAY?"),
        ({"TEXT_EXTRACTOR": "best"}, "TEXT_EXTRACTOR cannot be 'best'"),
    ],
)
def test_a_mistake_is_named_before_any_request(web, crawls, mistake, message):
    output = crawls.run(**{"seeds": web.site().page("/"), **mistake}, expect=1).output

    assert output.startswith("error: ")
    assert message in output
    assert output.count("\n") == 1
    assert web.hits == []
    assert not crawls.folder.exists()


def test_a_password_in_a_seed_is_sent_and_not_written_down(web, crawls):
    site = web.site()
    output = crawls.run(seeds=site.page("/").replace("//", "//me:s3cret@")).output

    assert site.hits[site.requested().index("/")].headers["authorization"] == "Basic bWU6czNjcmV0"
    assert crawls.urls() == [site.url()]
    assert "s3cret" not in output + (crawls.folder / "crawl.json").read_text()


def test_a_crawl_that_fetched_nothing_says_why(web, crawls):
    site = web.site()
    site.robots("User-agent: *\nDisallow: /")
    output = crawls.run(seeds=site.page("/"), expect=1).output
    assert "error: Nothing was fetched: robots.txt" in output


def test_the_demo_runs_offline(crawls):
    result = crawls.command("demo", "-o", "demo.jsonl", "-s", "DOWNLOAD_DELAY=0")

    assert result.status == 0, result.output
    items = [json.loads(line) for line in (crawls.home / "demo.jsonl").read_text().splitlines()]
    assert len(items) > 100
    assert "fa" in {item.get("language") for item in items}
