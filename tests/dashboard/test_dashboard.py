"""`webcrawl serve`, in a browser during a crawl, and over plain HTTP after one."""

import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from html import escape
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from webcrawl.testing import Reply, prose, tree
from webcrawl.testing.folders import FolderWriter
from webcrawl.testing.media import image_file, video_file

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
VIEWS = ["/", "/hosts", "/problems", "/search", "/search?q=tea", "/gallery", "/gallery?kind=video"]
DIGEST = "ab" * 32
#: By port.
TOKENS = {}


@contextmanager
def serving(*folders, prelude=""):
    """Gives the dashboard's port."""
    program = f"{prelude}\nfrom webcrawl.__main__ import main; main()"
    command = [sys.executable, "-c", program, "serve", *folders, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, **pipes, text=True, env=ENVIRONMENT) as process:
        try:
            printed = process.stdout.readline()
            port, token = re.search(r"http://127\.0\.0\.1:(\d+)/\?token=(\w+) ", printed).groups()
            TOKENS[int(port)] = token
            yield int(port)
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 0)


def get(port, target, **headers):
    seen_port = headers.get("Host", f":{port}").rpartition(":")[2]
    headers.setdefault("Cookie", f"webcrawl-{seen_port}={TOKENS[port]}")
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", target, headers={k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.text = response.read().decode(errors="replace")
    connection.close()
    return response


def settled(port, target):
    """Once the work that it has started is done."""
    while "notice working" in (response := get(port, target)).text:
        pass
    return response


@pytest.fixture
def page(missing):
    if not (program := shutil.which("chromium")):
        missing("chromium is not installed")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page()
        browser.close()


def empty_agenda(hit):
    if not hit.target.startswith("/agenda?day="):
        return Reply("", 404)
    day = int(hit.target.partition("=")[2])
    links = "".join(f'<a href="/agenda?day={day + step}">next</a>' for step in (1, 2, 7))
    return Reply(f"<title>Agenda</title><p>Nothing is planned.</p>{links}")


def price_page(site, price):
    text = f"Python می‌گوید که قیمت یک کیلو چای {price} تومان است.\n\n{prose(1, 150, 'fa')}"
    return site.page("/قیمت/چای", "قیمت چای", text, language="fa")


def test_a_person_watches_a_live_crawl_of_a_hostile_site(web, crawls, page):
    hostile, persian, patient, busy, due_queue = (web.site() for _ in range(5))
    beacon = hostile.url("/beacon")
    attack = (
        f'"\'></title></a></textarea><script>window.owned=1</script><img src="{beacon}" '
        'onerror="window.owned=1"> {{ 7*7 }} zebra'
    )
    drawing = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="64" height="64" onload="alert(1)">'
        f'<script>alert(1)</script><image href="{beacon}"/><rect width="64" height="64"/></svg>'
    )
    media = (
        f'<img src="{hostile.file("/a.svg", drawing.encode(), "image/svg+xml")}" alt="drawing">'
        f'<img src="{hostile.file("/b.jpg", image_file(1), "image/jpeg")}" alt="{escape(attack)}">'
        f'<video src="{hostile.file("/c.webm", video_file("webm", "libvpx"), "video/webm")}">'
        "</video><script>alert(1)</script>"
    )
    lost = "/lost?" + quote("<script>alert(1)</script>")
    hostile.page("/", attack, f"{attack}\n\n{prose(2)}", [lost], body=media)
    patient.robots("User-agent: *\nCrawl-delay: 0.5\n")
    tree(patient, 1000)
    busy.add("/", Reply("", 429, {"Retry-After": "200"}))
    due_queue.fallback = empty_agenda
    priced = price_page(persian, "۱۲۰")
    seeds = [hostile.url(), priced, patient.url(), busy.url(), due_queue.url("/agenda?day=1")]
    revisits = {"revisit": "continuous", "min_interval": "4s", "max_interval": "5s"}
    crawl = crawls.start(seeds=",".join(seeds), scope="host", **revisits)
    crawls.wait_for(lambda: crawls.committed("fetched/pages"))

    complaints, requested = [], []
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.on("request", lambda request: requested.append(request.url))

    with serving(crawls.folder) as port:
        home = f"http://127.0.0.1:{port}"

        def visit(target, **values):
            page.goto(f"{home}{target}?{urlencode(values)}" if values else home + target)
            expect(page.locator(".working")).to_have_count(0)

        def assert_sound():
            assert page.evaluate("window.owned") is None
            assert page.locator("main script, main [onerror]").count() == 0
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            page.set_viewport_size({"width": 1200, "height": 800})

        # The overview moves by itself, and reads out the point under the pointer.
        visit("/", token=TOKENS[port])
        expect(page.locator("#state")).to_have_text("running")
        pages, line = page.locator(".tile .value").first, page.locator(".chart .line").first
        count, path = pages.inner_text(), line.get_attribute("d")
        expect(pages).not_to_have_text(count)
        expect(line).not_to_have_attribute("d", path)
        expect(page.locator(".chart h2")).to_contain_text(["Rate", "Queue", "Status", "Latency"])
        page.locator(".plot svg").first.hover()
        expect(page.locator(".chart time").first).to_have_text(re.compile(r"\d\d:\d\d:\d\d"))
        assert_sound()

        page.get_by_role("link", name="Hosts").click()
        expect(page.locator("tr", has_text="Crawl-delay")).to_contain_text("500 ms")
        expect(page.locator("tr", has_text="Retry-After")).to_contain_text("after HTTP 429, until")
        assert_sound()
        page.get_by_role("searchbox").fill(busy.host)
        page.keyboard.press("Enter")
        expect(page.locator("tbody th")).to_have_text([busy.host])

        # A missing sitemap is no failure, and what is opened stays open through a refresh.
        page.get_by_role("link", name="Problems").click()
        expect(page.locator("#traps code")).to_contain_text("/agenda")
        page.locator("summary", has_text="HTTP 404").click()
        for _ in range(2):
            with page.expect_response(f"{home}/problems"):
                pass
        expect(page.locator("details[open] a")).to_have_text([hostile.url(lost)])
        assert_sound()
        page.locator("details[open] a").click()
        expect(page.locator("#fate")).to_contain_text("HTTP 404")
        expect(page.locator(".chain a")).to_have_text([hostile.url()])

        # Markup is text in a query, a result, a title and a page's text.
        visit("/search", q=attack)
        expect(page.get_by_role("searchbox")).to_have_value(attack)
        assert_sound()
        visit("/search", q="zebra type:page")
        expect(page.locator(".result mark").first).to_have_text("zebra")
        assert_sound()
        page.locator(".result a", has_text="zebra").click()
        expect(page.locator("h1")).to_have_text(attack)
        expect(page.locator("article")).to_contain_text(attack)
        assert_sound()
        page.get_by_role("link", name="Archived source").click()
        expect(page.locator("body")).to_contain_text("<script>alert(1)</script>")

        crawls.wait_for(lambda: crawls.committed("fetched/images") == 2)
        crawls.wait_for(lambda: crawls.committed("fetched/videos"))
        visit("/gallery")
        expect(page.locator(".gallery img")).to_have_count(2)
        for image in page.locator(".gallery img").all():
            expect(image).not_to_have_js_property("naturalWidth", 0)
        assert_sound()
        page.locator("figcaption a", has_text="drawing").click()
        address = page.get_by_role("link", name="Download").get_attribute("href")
        with page.expect_download():  # even when it is opened as a page
            page.evaluate("address => { location = address }", address)
        visit("/gallery", kind="video")
        assert_sound()
        page.locator("video").evaluate("video => { video.muted = true; return video.play() }")
        expect(page.locator("video")).not_to_have_js_property("currentTime", 0)

        # A Persian page changes. It is found as an Arabic keyboard spells it.
        price_page(persian, "۱۴۵")
        crawls.wait_for(lambda: "۱۴۵ تومان" in crawls.feed.read_text(errors="replace"))
        visit("/search", q="كيلو چاي")
        expect(page.locator(".result")).to_have_css("direction", "rtl")
        assert_sound()
        page.get_by_role("link", name="قیمت چای").click()
        expect(page.locator("#changes del")).to_have_text("۱۲۰")
        expect(page.locator("#changes ins")).to_have_text("۱۴۵")
        expect(page.locator("article p", has_text="Python")).to_have_css("direction", "rtl")
        expect(page.locator(".heading .url")).to_have_text(priced)
        assert_sound()
        page.locator(".events li", has_text="new").get_by_role("link").click()
        expect(page.locator("article")).to_contain_text("۱۲۰ تومان")

        # The charts outlast the crawl.
        visit("/")
        crawl.terminate()
        expect(page.locator("#state")).to_have_text("stopped")
        expect(line).to_have_attribute("d", re.compile(r"M\d+,[\d.]+( \d+,[\d.]+){5}"))
        assert not complaints
    expect(page.locator("#offline")).to_be_visible()

    assert [url for url in requested if not url.startswith((home, "data:"))] == []
    assert [hit.url for hit in web.hits if "webcrawl" not in hit.headers["user-agent"]] == []


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Two folders. The second holds a film, and items that point out of it."""
    home = tmp_path_factory.mktemp("nodes")
    first, second = FolderWriter(home / "first"), FolderWriter(home / "second")
    for number in range(25):
        first.page(f"https://a.example/{number}", f"Tea {number}", prose(number) + " tea")
    first.page("https://b.example/price", "Price", "Green tea costs 4 euros")
    second.now += 100
    second.page("https://b.example/price", "Price", "Green tea costs 5 euros", change="changed")
    second.item({"url": "javascript:alert(1)", "name": {"odd": [1]}, "status": "fine"})
    second.item({"url": "https://b.example/mined", "name": "A cup", "price": 3.5})
    (home / "secret.jpg").write_text("the secret")
    (stored := second.path / "files" / "ab").mkdir(parents=True)
    (stored / f"{DIGEST}.mp4").write_text("0123456789")
    (stored / f"{DIGEST}.html").write_text("<script>alert(1)</script>")
    (stored / f"{DIGEST}.jpg").symlink_to(home / "secret.jpg")
    film = {"kind": "video", "fetched_at": "2027-01-01T00:00:00Z", "url": "https://b.example/v"}
    second.item({**film, "path": f"files/ab/{DIGEST}.mp4", "thumbnail": "../secret.jpg"})
    first.commit()
    second.commit()
    return first.path, second.path


@pytest.fixture(scope="module")
def port(nodes):
    with serving(*nodes) as number:
        yield number


@pytest.fixture
def film(port):
    markup = settled(port, "/gallery?kind=video").text
    assert "secret" not in markup
    return re.search(r'<video[^>]* src="([^"]+)"', markup)[1]


def test_the_folders_of_several_nodes_are_one_crawl(port):
    assert "26 results" in settled(port, "/search?q=tea").text
    assert get(port, "/search?q=tea&page=3").text.count('class="result"') == 6
    changed = settled(port, "/url?url=b.example/price").text
    assert "<del>4 </del><ins>5 </ins>" in changed
    assert "3.5" in settled(port, "/url?url=b.example/mined").text
    assert "unknown" in settled(port, "/url?url=c.example").text


def test_every_view_allows_only_its_own_script(port):
    for view in VIEWS:
        response = settled(port, view)
        policy = response.headers["Content-Security-Policy"]
        nonce = re.search(r'<script src="/static/live.js" nonce="([^"]+)"', response.text)[1]
        assert response.status == 200
        assert policy.startswith(f"default-src 'none'; script-src 'nonce-{nonce}';")
        assert not re.search(r'(src|href|poster)="(?!/[^/]|/")', response.text)


def test_only_loopback_names_are_answered(port, film):
    for host in f"localhost:{port}", "127.0.0.1:9000", "[::1]:9000":
        assert get(port, "/", Host=host).status == 200
    for host in "evil.example", f"localhost.evil.example:{port}", "evil.example@localhost", "":
        for target in "/", "/static/style.css", film:
            assert get(port, target, Host=host).status == 403
    assert get(port, "/", Sec_Fetch_Site="same-site", Sec_Fetch_Dest="image").status == 403
    assert get(port, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200


def test_nothing_of_the_crawl_is_shown_without_the_token(port, film):
    token, wrong = TOKENS[port], TOKENS[port][:-1] + "x"
    for target in *VIEWS, "/url?url=b.example/price", "/source?url=a.example/1", film, "/nothing":
        joined = target + ("&" if "?" in target else "?")
        for refused in (
            get(port, target, Cookie=""),
            get(port, target, Cookie=f"webcrawl-{port}={wrong}; webcrawl-1={token}"),
            get(port, f"{joined}token={wrong}", Cookie=""),
            get(port, f"{joined}token=%ff%D8%B3", Cookie=f"webcrawl-{port}=\xff"),
        ):
            assert refused.status == 403
            assert "needs its token" in refused.text
            assert not re.search(f"first|second|example|{token}", refused.text)

    for_a_script = get(port, f"/search?q=tea&token={token}", Cookie="")
    assert for_a_script.status == 200
    assert token not in for_a_script.text
    assert get(port, f"{film}?token={token}", Cookie="").text == "0123456789"
    led_on = get(port, f"//a.example/?q=1&token={token}", Cookie="", Accept="text/html")
    assert (led_on.status, led_on.headers["Location"]) == (303, "/a.example/?q=1")


def test_open_leads_a_browser_in_with_no_token_on_its_command_line(nodes, port, page, crawls):
    told = crawls.home / "told"
    prelude = (
        "import pathlib, sys, webbrowser; sys.argv.append('--open')\n"
        f"webbrowser.open = pathlib.Path({str(told)!r}).write_text"
    )
    referrers = []
    page.on("request", lambda request: referrers.append(request.headers.get("referer", "")))
    with serving(nodes[0], prelude=prelude) as other:
        crawls.wait_for(lambda: told.exists() and told.read_text())
        file = Path(told.read_text().removeprefix("file://"))
        assert file.parent.stat().st_mode & 0o077 == 0
        page.goto(told.read_text(), wait_until="commit")
        expect(page).to_have_url(f"http://127.0.0.1:{other}/")
        expect(page).to_have_title(re.compile("Overview"))

        # Two dashboards have a cookie each.
        assert page.goto(f"http://127.0.0.1:{port}/").status == 403
        assert page.goto(f"http://127.0.0.1:{port}/?token={TOKENS[port]}").status == 200
        assert page.goto(f"http://127.0.0.1:{other}/hosts").status == 200
        assert page.evaluate("document.cookie") == ""
    assert not any("token" in referrer for referrer in referrers)
    assert not file.parent.exists()


def test_a_film_is_served_in_ranges_and_markup_only_as_a_download(port, film):
    part = get(port, film, Range="bytes=2-5")
    assert (part.status, part.text, part.headers["Content-Type"]) == (206, "2345", "video/mp4")
    assert get(port, film, Range="bytes=50-").status == 416

    headers = get(port, film.replace(".mp4", ".html")).headers
    assert headers["Content-Disposition"] == "attachment"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in headers["Content-Security-Policy"]


def test_no_path_leads_out_of_the_stored_files(port, film, nodes):
    root = film.partition("/files/")[0]
    for target in (
        film.replace(".mp4", ".jpg"),  # a symbolic link
        film.replace(".mp4", ".png"),
        f"{root}/../secret.jpg",
        f"{root}/files/%2e%2e/%2e%2e/secret.jpg",
        f"{root}/files%2f..%2f..%2fsecret.jpg",
        f"{root}/{nodes[0].parent}/secret.jpg",
        f"{root}/crawl.json",
        f"{film}%00",
        "/static/..%2fserver.py",
    ):
        assert get(port, target).status == 404, target


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("/?span=forever", 400, "span must be one of"),
        ("/hosts?sort=__class__", 400, "sort must be one of"),
        ("/gallery?page=-1", 400, "page must be a number"),
        ("/gallery?page=" + "9" * 5000, 400, "page must be a number"),
        ("/gallery?page=900", 200, "none here"),
        ("/url", 400, "Name a URL"),
        ("/url?url=javascript:alert(1)", 400, "javascript"),
        ("/url?url=b.example/price&version=1", 400, "not one of this URL"),
        ("/url?url=b.example/" + "%25D8" * 2500, 200, "b.example"),
        ("/source?url=c.example", 400, "no response"),
        ("/search?q=%22%00%ff%ed%a0%80((", 200, "Search"),
        ("/search?q=type:song", 200, 'role="alert"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_explained(port, target, status, words):
    response = settled(port, target)
    assert response.status == status
    assert words in response.text


def test_all_but_search_works_without_the_search_extra(nodes):
    with serving(*nodes, prelude="import sys; sys.modules['tantivy'] = None") as port:
        assert {settled(port, view).status for view in VIEWS} == {200}
        assert "webcrawl[search]" in get(port, "/search?q=tea").text
        assert "Green tea" in get(port, "/search").text


def test_a_wrong_folder_or_a_taken_port_is_named(crawls, nodes):
    result = crawls.command("serve", "nowhere")
    assert (result.status, result.output.split(":")[1]) == (2, " nowhere is not a crawl folder")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = crawls.command("serve", nodes[0], "--port", number := taken.getsockname()[1])
    assert result.status == 2
    assert f"Cannot listen on port {number}" in result.output


def test_the_demo_ends_with_the_command_that_opens_it(crawls):
    output = crawls.command("demo", "-s", "DOWNLOAD_DELAY=0", "-a", "max_pages=5").output
    folder = re.fullmatch(r".*webcrawl serve (\S+) --open", output.splitlines()[-1])[1]
    with serving(crawls.home / folder) as port:
        assert settled(port, "/hosts").text.count('<th scope="row">') == 6
