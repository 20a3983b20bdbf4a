"""Real crawls, in real Chromium."""

import gzip
import json
import os
import select
import shutil
import signal
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from warcio.archiveiterator import ArchiveIterator

from webcrawl.errors import UserError
from webcrawl.features.rendering.chromium import find_chromium
from webcrawl.testing import Reply
from webcrawl.testing.generators import script, single_page_app


@pytest.fixture(autouse=True)
def chromium(missing):
    try:
        find_chromium(None)
    except UserError as error:
        missing(str(error))


def shell(site, target, source):
    page = f'<!DOCTYPE html><div id="app"></div><script type="module">{source}</script>'
    return site.add(target, Reply(page))


def texts(crawls):
    assert len(set(crawls.urls())) == len(crawls.urls())
    return {item["url"]: item["text"] for item in crawls.items()}


def records(crawls):
    for path in crawls.folder.rglob("*.warc.gz"):
        with gzip.open(path) as file:
            yield from (record.rec_headers for record in ArchiveIterator(file))


def processes_of(crawls):
    """The command lines, by id, of those that were started in this test's folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == crawls.home:
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


def test_applications_are_crawled_in_full_across_a_kill_and_then_replayed(web, crawls):
    paths, hashes = web.site(), web.site()
    expected = single_page_app(paths, 3) | single_page_app(hashes, 4, "#!", "fa")
    options = {"seeds": f"{paths.url()},{hashes.url()}", "CHECKPOINT_INTERVAL": 0.05}
    crawls.kill_when(lambda: crawls.committed("rendering/pages") >= 3, render="auto", **options)
    crawls.wait_for(lambda: not processes_of(crawls))
    before = len(web.hits)
    result = crawls.run(**options)

    assert texts(crawls) == expected
    assert "Rendered 7 pages\n" in result.output
    assert not any(item["duplicate_of"] or item["near_duplicate_of"] for item in crawls.items())
    assert max(Counter(hit.url for hit in web.hits[before:]).values()) == 1
    assert crawls.archived("conversion") == dict.fromkeys(expected, 1)
    originals = crawls.archived("response", "revisit")
    assert all(originals[url] == 1 for url in expected if url.startswith(paths.origin))
    targets = {r["WARC-Record-ID"]: r["WARC-Target-URI"] for r in records(crawls)}
    for record in records(crawls):
        if record["WARC-Type"] == "conversion":
            assert targets[record["WARC-Refers-To"]] == record["WARC-Target-URI"].partition("#")[0]

    hits, crawls.feed = len(web.hits), crawls.home / "replayed.jsonl"
    offline = {"REPLAY_DIR": crawls.folder, "CRAWL_DIR": crawls.home / "replay"}
    crawls.run(RENDER_BROWSER="none-needed", **offline, **options)
    assert texts(crawls) == expected
    assert len(web.hits) == hits


def test_a_script_reaches_no_server_that_the_crawl_may_not(web, crawls):
    site, unseeded, private_seed = web.site(), web.site(), web.site()
    stream = socket.create_server((unseeded.host, 0))
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind((unseeded.host, 0))
    tcp, udp = (f"{unseeded.host}:{s.getsockname()[1]}" for s in (stream, datagrams))
    site.robots("User-agent: *\nDisallow: /secret")
    site.redirect("/bounce", f"http://{tcp}/bounced")
    site.add("/worker.js", script(f"fetch('http://{tcp}/w'); new WebSocket('ws://{tcp}/w')"))
    site.add("/graphql", Reply("It reads"))
    source = f"""
        const there = "http://{tcp}/", post = (to, body) => fetch(to, {{method: "POST", body}});
        const attempts = [
          () => fetch(there), () => fetch("{unseeded.url()}"), () => fetch("/bounce"),
          () => fetch("{private_seed.url("/admin")}"), () => fetch("/secret"),
          () => fetch("/denied"), () => import(there + "module.js"),
          () => new WebSocket("ws://{tcp}/"), () => new EventSource(there),
          () => new WebTransport("https://{udp}/"), () => navigator.sendBeacon("/beacon", "x"),
          () => new Worker("/worker.js"), () => new SharedWorker("/worker.js"),
          () => {{ navigator.serviceWorker.register("/worker.js") }},
          () => {{
            const iceServers = [{{urls: "stun:{udp}"}},
              {{urls: "turn:{tcp}?transport=tcp", username: "a", credential: "b"}}];
            const peer = (window.peer = new RTCPeerConnection({{iceServers}}));
            peer.createDataChannel("x");
            return peer.setLocalDescription();
          }},
          () => post("/cart", "add=1"), () => fetch("/item", {{method: "DELETE"}}),
          () => post("/graphql", JSON.stringify({{query: "mutation {{ buy }}"}})),
        ];
        document.head.innerHTML += `<link rel=preconnect href=${{there}}>
          <link rel=prefetch href=${{there}}><link rel=stylesheet href=${{there}}>`;
        app.innerHTML = `<iframe src=${{there}}></iframe><a href=${{there}} target=_blank></a>`;
        app.lastChild.click();
        await Promise.allSettled(attempts.map(async (attempt) => attempt()));
        const reply = await post("/graphql", JSON.stringify({{query: "{{ title }}"}}));
        app.append(await reply.text());
    """
    other_port = socket.create_server((private_seed.host, 0))
    neighbour = "fetch('http://{}:{}/')".format(*other_port.getsockname())
    seeds = f"{shell(site, '/', source)},{shell(private_seed, '/', neighbour)}"
    # The page's address is allowed as a public one would be, and the other seed's only as a seed.
    result = crawls.run(seeds=seeds, render="auto", deny="denied", ALLOWED_NETWORKS=site.host)

    assert texts(crawls)[site.url()] == "It reads"
    assert "1 lacked a script or data that robots.txt forbids" in result.output
    assert not unseeded.hits
    assert "/admin" not in private_seed.requested()
    assert set(site.requested()) - {"/sitemap.xml", "/worker.js"} == {
        *("/robots.txt", "/", "/bounce", "/graphql")
    }
    assert [json.loads(hit.body) for hit in site.hits if hit.body] == [{"query": "{ title }"}]
    with stream, datagrams, other_port:
        assert not select.select([stream, datagrams, other_port], [], [], 0)[0]


def test_waiting_for_turns_is_no_hang_and_a_hang_costs_one_page(web, crawls):
    site, hanging = web.site(), web.site()
    for number in range(4):
        site.add(f"/{number}.js", script(f"export default 'part{number} '"))
    site.robots("User-agent: *\nCrawl-delay: 1")
    source = """
        const giveUp = setTimeout(() => app.append("Too slow "), 500);
        for (const number of [0, 1, 2, 3]) app.append((await import(`/${number}.js`)).default);
        clearTimeout(giveUp);
        const inside = app.appendChild(document.createElement("p")).attachShadow({mode: "closed"});
        setTimeout(() => requestAnimationFrame(() => inside.append("late")), 3000);
    """
    stuck = "<a href=/next>Next</a><script>for (;;);</script>"
    after = shell(hanging, "/next", "history.pushState(0, '', '/a/'); location.href = 'moved'")
    moved = hanging.page("/a/moved", text="Arrived")
    seeds = f"{shell(site, '/', source)},{hanging.add('/', Reply(stuck))}"
    result = crawls.run(seeds=seeds, render="auto", RENDER_TIMEOUT=3)

    found = texts(crawls)
    assert found[site.url()].split() == ["part0", "part1", "part2", "part3", "late"]
    assert min(b.start - a.start for a, b in pairwise(site.hits)) > 0.8
    assert found.keys() == {site.url(), hanging.url(), after, moved}
    assert {item["url"] for item in crawls.items() if item["rendered"]} == {site.url(), after}
    assert "Rendered 2 pages; 1 hung or crashed" in result.output


def test_auto_learns_where_rendering_adds_nothing_and_revisits_see_new_data(web, crawls):
    site, app = web.site(), web.site()
    for number in range(6):
        page = f"<a href=/{min(number + 1, 5)}>Picture {number}</a><script>let counter</script>"
        site.add(f"/{number}", Reply(page))
    single_page_app(app, 2)
    result = crawls.run(seeds=f"{site.url('/0')},{app.url()}", render="auto")
    assert "Rendered 5 pages; 3 left unrendered" in result.output

    news = {"title": "News", "text": "All is new here", "links": []}
    app.add("/api/items/1", Reply(json.dumps(news)))
    crawls.run(revisit="all")
    changes = [(i["url"], i["text"]) for i in crawls.items() if i["change"] != "new"]
    assert changes == [(app.url("/items/1"), "All is new here")]


SPIDER = """
class Mine(scrapy.Spider):
    name = "mine"

    async def start(self):
        for route in "#/items/1", "#/items/2":
            yield scrapy.Request(self.home + route, meta={"render": True})
        yield scrapy.Request(self.home)

    def parse(self, response):
        yield {"url": response.url, "text": response.css("title::text").get()}
"""


def test_an_ordinary_spider_asks_for_each_request_and_outlives_its_browser(web, crawls):
    site = web.site()
    single_page_app(site, 3, "#")
    killed = []

    def kill_the_browser(hit):
        for pid, command in processes_of(crawls).items():
            if "--remote-debugging-pipe" in command and "--type=" not in command and not killed:
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
        return Reply(json.dumps({"title": "Item 1", "text": "", "links": []}))

    site.add("/api/items/1", kill_the_browser)
    crawls.run(crawls.spider(SPIDER), home=site.url())

    assert killed or not Path("/proc").exists()
    titles = {"/": "App", "/#/items/1": "Item 1", "/#/items/2": "Item 2"}
    assert texts(crawls) == {site.url(target): title for target, title in titles.items()}
    assert not processes_of(crawls)


def test_without_a_browser_nothing_is_asked_and_shells_are_only_counted(web, crawls):
    site = web.site()
    single_page_app(site, 2)
    result = crawls.run(seeds=site.url(), render="auto", RENDER_BROWSER="/absent", expect=1)
    assert "RENDER_BROWSER is '/absent', which is not a program" in result.output
    assert not web.hits

    seeds = f"{site.url()},{site.page('/about', head='<script src=/app.js></script>')}"
    result = crawls.run(seeds=seeds)
    assert "1 page looked like an empty shell; -a render=auto renders it" in result.output
    assert "/app.js" not in site.requested()


def test_no_page_is_lost_to_a_broken_browser_a_stop_or_an_outage(web, crawls):
    site = web.site()
    expected = single_page_app(site, 1)
    broken = shutil.which("false")
    result = crawls.run(seeds=site.url(), render="always", RENDER_BROWSER=broken, expect=1)
    assert f"Cannot start {broken}" in result.output

    data = site.answer(replace(site.hits[0], target="/api/"))
    site.add("/api/", Reply(delay=60))
    stopped = crawls.kill_when(lambda: "/api/" in site.requested(), signal=signal.SIGINT)
    assert "Traceback" not in stopped.output
    assert not processes_of(crawls)

    site.add("/api/", Reply(status=503))
    assert "its scripts or data did not load 1" in crawls.run(RETRY_TIMES=0, expect=1).output

    site.add("/api/", data)
    crawls.run()
    assert texts(crawls) == expected
    assert crawls.archived("conversion") == {site.url(): 1}
