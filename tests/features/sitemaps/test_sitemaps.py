"""Sitemaps and feeds in a crawl, and what `why` then says."""

import gzip
import json

from webcrawl.testing import Reply


def urlset(*locations, extra=""):
    entries = "".join(f"<url><loc>{location}</loc>{extra}</url>" for location in locations)
    return f"<urlset>{entries}</urlset>"


def index(*locations):
    entries = "".join(f"<sitemap><loc>{location}</loc></sitemap>" for location in locations)
    return Reply(f"<sitemapindex>{entries}</sitemapindex>")


def why(crawls, *urls):
    output = crawls.command("why", crawls.folder, *urls, "--json").output
    return [json.loads(line) for line in output.splitlines()]


def test_pages_are_found_through_every_kind_of_list(web, crawls):
    site, missing, catch_all, outside = (web.site() for _ in range(4))
    feed = '<link rel="alternate" type="application/rss+xml" href="/feed">'
    home = site.page("/", links=["/linked"], head=feed + '<link rel="sitemap" href="/overview">')
    site.robots(f"User-agent: *\nDisallow: /private\nSitemap: {site.url('/index.xml')}")
    site.add("/index.xml", index("/index.xml", "/part.gz", "/urls.txt", outside.url("/map.xml")))
    said = "<lastmod>2024-01-02</lastmod><changefreq>weekly</changefreq><priority>0.9</priority>"
    part = urlset("/packed", "/linked", "/private", outside.url("/"), extra=said)
    site.add("/part.gz", Reply(gzip.compress(part.encode())))
    site.add("/urls.txt", Reply(site.url("/plain")))
    site.add("/sitemap.xml", Reply(urlset("/usual")))
    site.add("/feed", Reply("<rss><item><link>/news</link></item></rss>"))
    names = ["/linked", "/packed", "/plain", "/usual", "/news", "/overview"]
    pages = [home, *map(site.page, names), missing.page("/"), catch_all.page("/")]
    catch_all.fallback = lambda hit: Reply("<p>Welcome")

    output = crawls.run(seeds=",".join([home, *pages[-2:]]), scope="host").output

    assert crawls.urls() == sorted(pages)
    assert site.requested().count("/index.xml") == 1
    assert not outside.hits
    assert "sitemaps 4, feeds 1" in output
    assert "Failed" not in output
    packed, linked, private, foreign = why(
        crawls, *map(site.url, ["/packed", "/linked", "/private"]), outside.url("/")
    )
    hints = {"lastmod": "2024-01-02", "changefreq": "weekly", "priority": 0.9}
    assert packed["hints"] == linked["hints"] == hints
    assert [step["url"] for step in packed["chain"][-2:]] == [
        site.url("/index.xml"),
        site.url("/part.gz"),
    ]
    assert (private["state"], private["cause"]) == ("kept out", "robots.txt")
    assert (foreign["cause"], foreign["note"]) == ("out of scope", "The crawl has -a scope=host")


def test_filters_apply_to_the_pages_and_not_to_the_sitemap(web, crawls):
    site = web.site()
    wanted = [site.page("/docs/"), site.page("/docs/wanted")]
    site.add("/sitemap.xml", Reply(urlset("/docs/wanted", "/docs/other", "/blog/wanted")))
    crawls.run(seeds=wanted[0], scope="prefix", allow="wanted", ROBOTSTXT_OBEY=False)
    assert site.requested() == ["/docs/", "/sitemap.xml", "/docs/wanted"]


def test_a_small_budget_goes_to_linked_pages_and_reads_few_sitemaps(web, crawls):
    site = web.site()
    linked = [site.page(f"/{n}", links=[f"/{n + 1}"] * (n < 3)) for n in range(4)]
    site.add("/sitemap.xml", index(*(f"/map{n}.xml" for n in range(50))))
    site.add("/map0.xml", Reply(urlset(*(site.page(f"/listed{n}") for n in range(20)))))

    crawls.run(seeds=linked[0], max_pages=6, RETRY_ENABLED=False)

    assert crawls.urls() == [*linked, site.url("/listed0"), site.url("/listed1")]
    assert sum(target.startswith("/map") for target in site.requested()) <= 3


def test_max_depth_zero_means_the_seeds_alone(web, crawls):
    site = web.site()
    site.robots("Sitemap: /map.xml")
    crawls.run(seeds=site.page("/"), max_depth=0)
    assert site.requested() == ["/robots.txt", "/"]


def test_endless_indexes_and_comment_feeds_end(web, crawls):
    endless, blog = web.site(), web.site()
    endless.fallback = lambda hit: index(*(f"{hit.path}{n}" for n in range(10)))
    for n in range(40):
        link = f'<link rel="alternate" type="application/atom+xml" href="/{n}/feed">'
        blog.page(f"/{n}", links=[f"/{(n + 1) % 40}"], head=link)
        blog.add(f"/{n}/feed", Reply(f'<feed><entry><link href="/{n}#comment"/></entry></feed>'))
    output = crawls.run(seeds=f"{endless.page('/')},{blog.url('/0')}").output
    assert len(endless.hits) < 120
    assert sum(target.endswith("/feed") for target in blog.requested()) < 15
    assert len(crawls.urls()) == 41
    assert "fruitless sitemaps" in output


def test_a_seed_may_be_a_sitemap_and_its_images_follow_their_pages(web, crawls):
    site = web.site()
    entries = "".join(
        f"<url><loc>/{name}</loc><image:image><image:loc>/{name}.png</image:loc>"
        "<image:title>A cat</image:title></image:image></url>"
        for name in ("wanted", "denied")
    )
    page = site.page("/wanted")
    crawls.run(seeds=site.add("/list", Reply(f"<urlset>{entries}</urlset>")), deny="denied$")
    assert "/denied.png" not in site.requested()
    assert "/wanted.png" in site.requested()
    hints = why(crawls, site.url("/wanted.png"))[0]["hints"]
    assert hints == {"referrer": page, "alt": "A cat", "media": "images"}


def test_why_reads_a_running_crawl(web, crawls):
    site = web.site()
    home = site.page("/", links=["/old"])
    site.redirect("/old", "/خبر")
    site.page("/خبر", links=["/broken", "/slow", "/waiting"])
    site.page("/slow", delay=100)
    crawls.start(seeds=home, CHECKPOINT_INTERVAL=0.05, sitemaps="off")
    crawls.wait_for(lambda: "/slow" in site.requested())
    crawls.wait_for(lambda: why(crawls, site.url("/broken"))[0]["state"] == "failed")

    urls = [site.url(target) for target in ("/broken", "/waiting", "/old/")]
    result = crawls.command("why", crawls.folder, *urls)

    broken, waiting, unknown = result.output.split("\n\n")
    assert "HTTP 404" in broken
    assert "Queued" in waiting
    assert waiting.partition("Through")[2].split() == [
        *(home, "→", site.url("/old"), "(redirect)", "→", site.origin + "/خبر")
    ]
    assert f"Similar   {site.url('/old')}" in unknown
    assert result.status == 1


def test_why_names_what_is_wrong_with_its_arguments(crawls):
    result = crawls.command("why", crawls.home, "https://example.org/")
    assert result.status == 2
    assert "is not a crawl folder" in result.output
