"""Crawls of sites with forms, judged by what their servers saw."""

from collections import Counter
from itertools import product
from random import Random
from urllib.parse import parse_qsl

from webcrawl.testing import Reply
from webcrawl.testing.catalogue import Catalogue

BOX = "<form action=/search><input name=q>{}</form>"


def texts(count, letters="bcdfglmnprst", vowels="aeiou"):
    """Made-up words, as unevenly frequent as real ones."""
    random = Random(count)
    words = ["".join(word) for word in product(letters, vowels, letters, vowels)]
    random.shuffle(words)
    weights = [1 / (rank + 5) for rank in range(len(words))]
    return [" ".join([*random.choices(words, weights, k=20), "the از"]) for _ in range(count)]


def submissions(site, path="/search"):
    return [dict(parse_qsl(hit.target.partition("?")[2])) for hit in site.hits if hit.path == path]


def seeds(*sites):
    return ",".join(site.url() for site in sites)


def test_catalogues_of_many_kinds_are_surfaced(web, crawls):
    persian = texts(250, "بپتجچدرسشکگم", "اوی")
    kinds = {
        "plain": Catalogue(web.site(), texts(400), cap=20),
        "paged": Catalogue(web.site(), texts(200), cap=40, per_page=10),
        "menus only": Catalogue(web.site(), texts(300), cap=30, box="ignored"),
        "no links": Catalogue(web.site(), texts(300), cap=20, box="prefix", linked=False),
        "legacy Persian": Catalogue(
            web.site(), [t.replace("ی", "ي") for t in persian], "fa", "windows-1256", box="required"
        ),
    }
    result = crawls.run(seeds=seeds(*web.sites), forms="true")

    for name, catalogue in kinds.items():
        assert len(catalogue.listed()) >= 0.9 * len(catalogue.texts), name
        assert sorted(catalogue.fetched()) == sorted(catalogue.listed()) * catalogue.linked, name
        assert len(catalogue.log) < 250, name
    plain = [fields for fields, _ in kinds["plain"].log]
    assert sum(fields["by"] != "1" for fields in plain) <= 8, "the sort order was walked"
    assert sum(bool(fields["text"]) for fields, _ in kinds["menus only"].log) <= 25
    assert "5 search forms seen" in result.output
    assert "Traps" not in result.output
    assert not any(item["near_duplicate_of"] for item in crawls.items() if "record" in item["url"])


def test_a_small_budget_goes_to_records_and_not_to_lists_of_them(web, crawls):
    catalogue = Catalogue(web.site(), texts(400), cap=20)
    crawls.run(seeds=catalogue.site.url(), forms="true", max_pages=60)

    assert len(catalogue.fetched()) >= 45


def test_forms_that_write_are_never_submitted_and_none_is_unless_asked(web, crawls):
    site = web.site()
    forms = """
        <form action=/a><input name=user><input type=password name=p><button>Go</button></form>
        <form action=/b method=post><input name=q><button>Search</button></form>
        <form action=/c><input name=author><textarea name=t></textarea></form>
        <form action=/d><select name=size><option>S<option>M</select>
            <button>Add to cart</button></form>
        <form action=/e><select name=list><option>All<option>News</select>
            <button>Unsubscribe</button></form>
        <form action=/f><input type=radio name=a value=1><input type=submit value="ثبت رأی"></form>
    """
    paths = [f"/page/{number}" for number in range(15)]
    for number, path in enumerate(["/", *paths]):
        hidden = f"<input type=hidden name=csrf value={number}>"
        site.page(path, links=paths, body=forms + BOX.format(hidden))
    listing = "".join(f"<li><a href={path}>Found {path}</a>" for path in paths)
    site.fallback = lambda hit: Reply(f"<ul>{listing}</ul>", 200 if hit.path == "/search" else 404)

    result = crawls.run(seeds=site.url(), sitemaps="off")
    assert "1 search form seen; -a forms=true submits it" in result.output
    assert {hit.path for hit in site.hits} == {"/robots.txt", "/", *paths}

    crawls.run(
        seeds=site.url(),
        sitemaps="off",
        forms="true",
        CRAWL_DIR=crawls.home / "second",
        extra=["-o", crawls.home / "second.jsonl"],
    )
    assert {hit.path for hit in site.hits} == {"/robots.txt", "/", "/search", *paths}
    # It is one form, and it leads only to pages that links have led to.
    assert 0 < len(submissions(site)) <= 30
    assert len({fields["csrf"] for fields in submissions(site)}) == 1


def test_submissions_obey_the_rules_of_the_crawl_and_outlive_errors(web, crawls):
    endless, forbidden, outside, leading_out, moody, years, shelves = (web.site() for _ in range(7))
    for site in endless, forbidden, moody:
        site.page("/", body=BOX.format(""))
    forbidden.robots("User-agent: *\nDisallow: /search")
    leading_out.page("/", body=BOX.replace("/search", outside.url("/search")))

    def rows(*names):
        return Reply(
            "".join(f"<p>{name} entry {'abcd'[n]}</p>" for name in names for n in range(4))
        )

    def searching(site, answer):
        site.fallback = lambda hit: answer(hit) if hit.path == "/search" else Reply("", 404)

    searching(endless, lambda hit: rows(texts(len(endless.hits))[0]))
    moods = [Reply("", 404), Reply("", 302, {"Location": "/"}), Reply("", 500)]
    searching(moody, lambda hit: moods.pop() if moods else rows(texts(len(moody.hits))[0]))
    years.page("/", body="<form action=/search><input name=year required></form>")
    known = [str(year) for year in range(1984, 1996)]
    searching(years, lambda hit: rows(*[f"y{y}" for y in known if hit.target.endswith(y)]))
    hidden = [f"<input type=hidden name=db value={name}>" for name in ("books", "films")]
    shelves.page("/", body="".join(map(BOX.format, hidden)))
    searching(shelves, lambda hit: rows(hit.target[-5:]))

    seeded = seeds(endless, forbidden, leading_out, moody, years, shelves)
    result = crawls.run(seeds=seeded, scope="host", forms="true", FORM_MAX_SUBMISSIONS=45)

    assert len(submissions(endless)) == 45
    assert not submissions(forbidden)
    assert not outside.hits
    assert "out of scope 1" in result.output
    assert len({str(fields) for fields in submissions(moody)}) == 45
    assert {fields["year"] for fields in submissions(years)} >= set(known)
    assert {fields["db"] for fields in submissions(shelves)} == {"books", "films"}


def test_a_killed_crawl_carries_on_with_its_form(web, crawls):
    catalogue = Catalogue(web.site(), texts(500), cap=10, box="required", linked=False)
    options = {"seeds": catalogue.site.url(), "forms": "true", "CHECKPOINT_INTERVAL": 0.05}
    for reached in 15, 40:
        crawls.kill_when(
            lambda n=reached: crawls.committed("forms/submissions") >= n,
            DOWNLOAD_DELAY=0.02,
            **options,
        )
    crawls.run(**options)

    assert len(catalogue.listed()) >= 400
    asked = Counter(str(fields) for fields, _ in catalogue.log)
    assert asked["{'text': '', 'shelf': '', 'era': '', 'by': '1'}"] == 1
    assert crawls.committed("forms/submissions") == len([u for u in crawls.urls() if "/find" in u])
    assert len(set(crawls.urls())) == len(crawls.urls())


def test_a_form_reaches_the_worker_that_owns_its_action(web, crawls):
    catalogue = Catalogue(web.site(), texts(150), cap=20, linked=False)
    form = catalogue.page("").body.decode()
    catalogue.site.page("/")
    portals = [web.site() for _ in range(8)]
    for portal in portals:
        portal.add("/", Reply(form.replace("/find", catalogue.site.url("/find"))))

    crawls.run(seeds=seeds(*web.sites), forms="true", CRAWL_WORKERS=2)

    assert len(catalogue.listed()) >= 135
    assert len({str(fields) for fields, _ in catalogue.log}) == len(catalogue.log) < 150


def test_a_wrong_argument_is_named(crawls):
    result = crawls.wait(crawls.start(seeds="http://127.0.0.1:1/", forms="ture"))
    assert result.status != 0
    assert "did you mean true?" in result.output
