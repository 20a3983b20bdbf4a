"""Endless sites beside honest ones that resemble them, all in one crawl."""

import itertools
import json
import re
from collections import Counter
from datetime import date, timedelta
from random import Random
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.conftest import Crawls
from webcrawl.testing import Reply, Web, prose

BOILERPLATE = prose("boilerplate", words=250)
MISSING = Reply("No.", 404)


def html(text, links=(), title="Site", extra=""):
    paragraphs = "".join(f"<p>{part}</p>" for part in text.split("\n"))
    anchors = "".join(f'<a href="{link}">more</a> ' for link in links)
    return Reply(f"<title>{title}</title><main>{paragraphs}{extra}</main><nav>{anchors}</nav>")


def name(number):
    return "".join(Random(number).choices("bcdfghklmnprstvz", k=7))


class Story:
    """A site whose `route` notes each real page that it serves."""

    def __init__(self, site, route, real):
        self.site, self.real, self.found, self.random = site, real, set(), Random(1)
        self.requests = 0
        site.fallback = lambda hit: self.answer(route, hit.target)

    def answer(self, route, target):
        self.requests += 1
        return route(self, target) or MISSING

    def page(self, number, links=(), text=None, **options):
        if not 0 <= number < self.real:
            return None
        self.found.add(number)
        return html(prose(number, 60) if text is None else text, links, **options)

    def posts(self, target, extra=(), link="/post/{}"):
        if match := re.fullmatch(r"/(?:post/(\d+))?", target):
            number = int(match[1] or 0)
            children = range(number * 3 + 1, min(number * 3 + 4, self.real))
            return self.page(number, [*map(link.format, children), *extra])
        return None

    def token(self):
        return f"{self.random.getrandbits(96):024x}"


def number_in(target):
    return int((re.findall(r"\d+", target) or [0])[-1])


def day_calendar(story, target):
    if target.startswith("/agenda"):
        day = date.fromisoformat(target[-10:])
        text = f"Events on {day:%A %d %B %Y}\nNothing is planned.\nMade at 10:{day.day:02}:07"
        links = [f"/agenda?day={day + timedelta(step)}" for step in (-7, -1, 1, 7)]
        return html(text, [*links, f"/private/export?day={day}"])
    if target == "/robots.txt":
        return Reply("User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
    return story.posts(target, ["/agenda?day=2020-01-15"])


def months_and_days(story, target):
    if target.startswith("/month"):
        n = number_in(target)
        return html("No events this month.", [f"/month/{n + 1}", f"/day/{n}1", f"/day/{n}2"])
    if target.startswith("/day"):
        return html("No events on this day.", [f"/month/{number_in(target) // 10 + 2}"])
    return story.posts(target, ["/month/1"])


def path_parameter_session(story, target):
    tail = ";visit=" + story.token()
    return story.posts(target.partition(";")[0], ["/" + tail, "/post/1" + tail], "/post/{}" + tail)


def token_in_the_path(story, target):
    head = "/" + story.token()
    target = re.sub(r"^/[0-9a-f]{24}", "", target)
    return story.posts(target, [head + "/", head + "/post/1"], head + "/post/{}")


def two_tokens(story, target):
    tail = f"?a={story.token()}&b={story.token()}"
    return story.posts(target.partition("?")[0], ["/" + tail, "/post/2" + tail], "/post/{}" + tail)


def counted_session(story, target):
    tail = f"?v={story.requests}"
    return story.posts(target.partition("?")[0], ["/" + tail, "/post/2" + tail], "/post/{}" + tail)


def tracking_value(story, target):
    path = target.partition("?")[0]
    return story.posts(path, [path + "?from=sidebar", path + "?from=footer"])


def filters_and_sort_orders(story, target):
    if not target.startswith("/browse"):
        return story.posts(target, ["/browse"])
    chosen = dict(parse_qsl(target.partition("?")[2]))
    options = [{**chosen, key: name(n)} for key in ("sort", "hue", "size", "by") for n in range(5)]
    shown = Random(target).sample(range(1, story.real), 8)
    text = "\n".join(["Showing " + " ".join(chosen.values()), *(f"A {name(n)}" for n in shown)])
    links = ["/browse?" + urlencode(sorted(option.items())) for option in options]
    return html(text, links + [f"/post/{n}" for n in shown])


def shifting_soft_404s(story, target):
    guesses = ["/{}/{}".format(*map(name, story.random.sample(range(10**9), 2))) for _ in "ab"]
    if target == "/":
        return story.posts(target, guesses)
    return story.posts(target) or html(f"The page {target} could not be found.", guesses)


def redirecting_calendar(story, target):
    if target.startswith("/go/"):
        return Reply("", 302, {"Location": f"/week/{number_in(target)}"})
    if target.startswith("/week/"):
        return html(BOILERPLATE, [f"/go/{number_in(target) + step}" for step in (1, 2, 3, 4)])
    return story.posts(target, ["/go/1"])


def login_link_on_each_page(story, target):
    if target.startswith("/login"):
        return html("Sign in to comment.")
    return story.posts(target, [f"/login?next={target}"])


def growing_path(story, target):
    if target.startswith("/about/"):
        return html(BOILERPLATE, ["team/", "jobs/"])
    return story.posts(target, ["/about/"])


def listing_with_fixed_text(story, target):
    n = number_in(target)
    if target.startswith("/post/"):
        return story.page(n)
    return html(BOILERPLATE, [f"/post/{n}", f"/list/{n + 1}"]) if n < story.real else None


def gallery(story, target):
    n = number_in(target)
    return story.page(n, [f"/photo?id={n + 1}"], "Holiday photos", extra=f'<img src="/i/{n}.jpg">')


def figures(story, target):
    n = number_in(target)
    text = f"{BOILERPLATE}\nGold {50_000 + n * 7}\nSilver {3000 + n * 3}"
    return story.page(n, [f"/rates/{n + 1}"], text)


def short_products_in_a_heavy_template(story, target):
    n = number_in(target)
    return story.page(n, [f"/item?sid={n + 1}"], f"{BOILERPLATE}\nThe {name(n)} lamp")


def api_stubs(story, target):
    numbers = {f"/api/{name(n)}.html": n for n in range(1, story.real)}
    if target == "/":
        return story.page(0, numbers)
    return story.page(numbers.get(target, -1), [], f"{target[5:-5]}\nNot documented yet.")


def translations(story, target):
    languages = ["en", "de", "fa-IR", "fr", "nl", "sv"]
    if match := re.fullmatch(r"/book/([\w-]+)/part(\d+)\.html", target):
        part, size = int(match[2]), story.real // len(languages)
        links = [f"part{part + 1}.html"] * (part + 1 < size)
        return story.page(languages.index(match[1]) * size + part, links, prose(part, 60))
    return target == "/" and html("Choose.", [f"/book/{code}/part0.html" for code in languages])


def archive_with_empty_runs(story, target):
    day = number_in(target)
    links = [f"/archive/{day + 1}"] * (day < 210)
    if day % 100 < 10:
        return story.page(day // 100 * 10 + day % 100, links)
    return html("No posts on this day.", links)


def outage(story, target):
    """Only pages that were asked for during the outage may be missed."""
    if target == "/":
        return story.page(0, [f"/post/{n}" for n in range(1, story.real)])
    reply = story.page(number_in(target) or -1)
    return html("We will be back soon.") if reply and story.requests < 200 else reply


def real_pages_behind_many_empty_ones(story, target):
    """The pattern is retired, and a probe shows that to be wrong."""
    if target == "/":
        return story.page(0, ["/year/0", "/year/1"])
    n = number_in(target)
    if target.startswith("/year/"):
        return html("Issues", [f"/issue/{number}" for number in range(200)] * n)
    return story.page(n - 150) if n > 150 else html("This issue is not online.")


def hashes_as_names(story, target):
    numbers = {f"/doc?key={Random(n).getrandbits(96):024x}": n for n in range(1, story.real)}
    if target == "/":
        return story.page(0, numbers)
    n = numbers.get(target, -1)
    return story.page(n, text="This document was withdrawn." if 0 < n < 40 else None)


#: Each route, its real pages, and the most requests that it may waste.
TRAPS = {
    day_calendar: (20, 200),
    months_and_days: (20, 200),
    path_parameter_session: (60, 40),
    token_in_the_path: (60, 40),
    two_tokens: (60, 40),
    counted_session: (120, 100),
    tracking_value: (120, 70),
    filters_and_sort_orders: (40, 300),
    shifting_soft_404s: (20, 200),
    redirecting_calendar: (20, 300),
    login_link_on_each_page: (300, 130),
    growing_path: (20, 200),
}
HONEST = {
    listing_with_fixed_text: 220,
    gallery: 220,
    figures: 220,
    short_products_in_a_heavy_template: 220,
    api_stubs: 220,
    translations: 360,
    archive_with_empty_runs: 30,
    outage: 300,
    real_pages_behind_many_empty_ones: 50,
    hashes_as_names: 80,
}


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    sizes = {**{route: real for route, (real, _) in TRAPS.items()}, **HONEST}
    crawls = Crawls(tmp_path_factory.mktemp("traps"))
    with Web() as web:
        stories = {route: Story(web.site(), route, real) for route, real in sizes.items()}
        seeds = ",".join(story.site.url("/") for story in stories.values())
        result = crawls.run(seeds=seeds, media="none", sitemaps="off", max_pages_per_host=700)
    return stories, result


def test_traps_are_left_and_honest_sites_are_crawled_in_full(crawled):
    stories, result = crawled
    missed = {r.__name__: s.real - len(s.found) for r, s in stories.items()}
    assert +Counter(missed) == {}
    wasted = {route: stories[route].requests - real for route, (real, _) in TRAPS.items()}
    assert {r.__name__: count for r, count in wasted.items() if count > TRAPS[r][1]} == {}
    assert re.search(r"Skipped .*trap \d", result.output)
    assert re.search(r"Traps +127\.[\d.]+: \S", result.output)


def test_a_decision_survives_a_restart_and_an_override_brings_its_urls_back(web, crawls):
    site = web.site()
    site.page("/", links=["/week/1"])
    site.fallback = lambda hit: (
        html(BOILERPLATE, [f"/week/{number_in(hit.target) + 1}"] * (number_in(hit.target) < 160))
        if hit.target.startswith("/week/")
        else MISSING
    )
    crawls.run(seeds=site.url("/"), max_pages=80)
    assert f"{site.host}: /week/N" in crawls.run(max_pages="none").output
    fetched = len(crawls.urls())
    assert 120 < fetched < 140

    answer = crawls.command("why", crawls.folder, site.url(f"/week/{fetched}"), "--json")
    assert json.loads(answer.output)["decision"] == "/week/N"
    assert f"{site.host}: /week/N" in crawls.run(trust="/elsewhere/").output
    assert len(crawls.urls()) == fetched

    assert "trap" not in crawls.run(trust="/week/").output.partition("Data")[0].partition("\n")[2]
    assert len(set(crawls.urls())) == len(crawls.urls()) == 161


def test_a_real_page_that_a_trap_linked_to_first_is_fetched_after_all(web, crawls):
    site = web.site()
    steps = [f"/story/{n}" for n in range(12)]
    site.page("/", links=["/junk/0", steps[0]])
    for here, following in itertools.pairwise([*steps, "/junk/linked"]):
        site.page(here, links=[following])
    real = [site.page("/junk/linked"), site.page("/junk/listed")]
    site.add("/sitemap.xml", Reply(real[1]))

    def junk(hit):
        links = [f"/junk/{name(hit.target + str(n))}" for n in range(4)]
        return html(BOILERPLATE, [*links, *real * (len(site.hits) > 45)])

    site.fallback = junk
    crawls.run(seeds=site.url("/"), max_pages=600)
    assert [url for url in crawls.urls() if url in real] == real
    assert len(site.hits) < 200


def test_duplicates_and_soft_404s_are_marked_and_kept(web, crawls):
    site, text, persian = web.site(), prose(1, 400), prose(2, 400, "fa")
    first = site.page("/first", "Story", text)
    persian_first = site.page("/fa", "خبر", persian, language="fa")
    pages = {
        site.page("/edited", "Story", text + " Corrected on Monday."): (first, False),
        site.page("/fa-edited", "خبر", persian + " اصلاح شد.", language="fa"): (
            persian_first,
            False,
        ),
        site.page("/other", "Story", prose(3, 400)): (None, False),
        site.page("/gone", "Shop", "Sorry, this page does not exist."): (None, True),
        site.page("/gone-fa", "خطا", "صفحه مورد نظر یافت نشد.", language="fa"): (None, True),
        site.page("/advice", "How to fix 404 Not Found", prose(4, 200)): (None, False),
    }
    output = crawls.run(seeds=",".join([first, persian_first, *pages])).output
    marks = {item["url"]: (item["near_duplicate_of"], item["soft_404"]) for item in crawls.items()}
    assert marks == {first: (None, False), persian_first: (None, False), **pages}
    assert "near duplicates 2, soft 404s 2" in output


def test_without_text_a_trap_is_known_by_its_checksum(web, crawls):
    site = web.site()
    site.fallback = lambda hit: html(BOILERPLATE, ["left/", "right/"])
    output = crawls.run(seeds=site.url("/maze/"), TEXT_EXTRACTOR="none", max_pages=600).output
    assert "/maze/**" in output
    assert len(site.hits) < 200
