"""Media through the real command line."""

import gzip
import hashlib
import json
import random
import signal
import time

import av
import pytest

from webcrawl.storage.warc import read_exchange
from webcrawl.testing import Reply
from webcrawl.testing.media import image_file, pdf_file, video_file, write_video

LOGIN = "<!DOCTYPE html><title>Sign in</title>"


def long_video(size, seed=0):
    """A real MP4, padded with a box that players pass over."""
    padding = random.Random(seed).randbytes(size)
    return video_file() + (size + 8).to_bytes(4) + b"free" + padding


def by_url(crawls):
    items = {item["url"]: item for item in crawls.items()}
    assert len(items) == len(crawls.items())
    return items


def assert_whole(crawls, item, data):
    assert (crawls.folder / item["path"]).read_bytes() == data
    assert item["sha256"] == hashlib.sha256(data).hexdigest() and item["error"] is None
    position = item["warc_file"], item["warc_offset"], item["warc_length"]
    archived = read_exchange(crawls.folder, position)
    assert archived.body == data and archived.status == 200


def piecemeal(data, *, stop=None, pace=0.0, piece=100_000, tag='"1"', then=()):
    """The first answer comes in pieces, up to `stop`. Those with a Range come at once."""
    headers = {"ETag": tag, "Content-Length": str(len(data)), "Content-Type": "video/mp4"}

    def answer(hit):
        if "range" in hit.headers:
            return Reply(data, headers={"ETag": tag})
        sent = data[:stop]
        pieces = [sent[at : at + piece] for at in range(0, len(sent), piece)]
        return Reply([*pieces, *then], headers=headers, pace=pace)

    return answer


def ranges(site, path):
    return [hit.headers.get("range") for hit in site.hits if hit.path == path]


def test_a_site_with_every_kind_of_media(web, crawls):
    site, cdn = web.site(), web.site()
    cdn.robots("User-agent: *\nDisallow: /private")
    photo, film = image_file("a"), video_file()
    paper = pdf_file(["سلام دنیا"], "گزارش", links=["/cited"])
    packed = pdf_file(["packed"], links=["/unlisted"]) + random.Random(1).randbytes(600_000)
    cdn.file("/photo.png", photo, "text/html")
    cdn.file("/private.jpg", image_file("b"))
    cdn.page("/gone.jpg", links=["/elsewhere"])
    named = {"Content-Disposition": 'attachment; filename="../../x.sh"'}
    site.add("/copy", Reply(photo, headers=named))
    site.file("/pixel", image_file("c", "GIF", (1, 1)))
    site.file("/huge", image_file("d") + bytes(300_000))
    site.file("/broken", photo[:1500])
    site.file("/film", film)
    site.file("/paper", paper)
    site.redirect("/download?id=1", "/paper")
    site.add(
        "/packed",
        lambda hit: (
            Reply(gzip.compress(packed, 1), headers={"Content-Encoding": "gzip"})
            if "gzip" in hit.headers["accept-encoding"]
            else Reply(packed, headers={"X-Robots-Tag": "none"})
        ),
    )
    site.add("/disk.iso", Reply(bytes(65_536) for _ in range(10_000)))
    site.add("/login.pdf", Reply(LOGIN, headers={"Content-Type": "application/octet-stream"}))
    site.page("/cited"), site.page("/both")
    shown = ["/copy", "/pixel", "/huge", "/broken"]
    shown += map(cdn.url, ("/photo.png", "/private.jpg", "/gone.jpg"))
    body = "".join(f'<img src="{url}" alt="A view">' for url in shown)
    body += '<video src="/film"></video><object data="/both"></object>'
    body += '<a href="/download?id=1">متن <b>کامل</b></a>'
    home = site.page("/", links=["/both", "/login.pdf", "/disk.iso", "/packed"], body=body)

    output = crawls.run(
        seeds=home, scope="host", ALLOWED_NETWORKS=cdn.host, IMAGES_MAX_SIZE=200_000
    ).output

    items = by_url(crawls)
    assert {url.replace(site.origin, ""): item["kind"] for url, item in items.items()} == {
        **dict.fromkeys(("/", "/both", "/cited", "/login.pdf"), "page"),
        **dict.fromkeys((cdn.url("/photo.png"), "/copy", "/broken"), "image"),
        **dict.fromkeys(("/paper", "/packed"), "pdf"),
        "/film": "video",
    }
    image, document = items[cdn.url("/photo.png")], items[site.url("/paper")]
    assert (image["referrer"], image["alt"], image["width"]) == (home, "A view", 640)
    assert image["path"].endswith(".jpg") and image["path"] == items[site.url("/copy")]["path"]
    assert (crawls.folder / image["thumbnail"]).exists()
    assert (document["referrer"], document["alt"]) == (home, "متن کامل")
    assert (document["title"], document["text"]) == ("گزارش", "سلام دنیا")
    for path, data in ("/copy", photo), ("/film", film), ("/paper", paper), ("/packed", packed):
        assert_whole(crawls, items[site.url(path)], data)
    assert items[site.url("/packed")]["noindex"] and "/unlisted" not in site.requested()
    assert "truncated" in items[site.url("/broken")]["error"]
    assert len(list(crawls.folder.glob("files/*/*"))) == 5
    assert sorted(cdn.requested()) == ["/gone.jpg", "/photo.png", "/robots.txt"]
    for cause in "image too small 1", "too large 1", "not media 1", "unwanted files 1":
        assert cause in output
    assert not (crawls.folder / "partial").exists()


def test_kinds_that_are_off_are_not_fetched_and_private_hosts_never_are(web, crawls):
    site, private = web.site(), web.site()
    endless = (video_file() if n == 0 else bytes(65_536) for n in range(10_000))
    site.add("/linked", Reply(endless))
    body = f'<img src="/photo"><embed src="{private.file("/paper", pdf_file(["a"]))}">'
    home = site.page("/", links=["/linked"], body=body)

    output = crawls.run(seeds=home, media="pdf").output

    assert crawls.urls() == [home] and "unwanted video 1" in output
    assert "/photo" not in site.requested() and not private.hits
    assert next(endless, None) is not None
    assert "did you mean images?" in crawls.run(seeds=home, media="image,pdf", expect=1).output


def test_cut_stalled_slow_and_changed_downloads_end_up_whole(web, crawls):
    cut, stalled, slow, changed, rationed = sites = [web.site() for _ in range(5)]
    large, small, newer = long_video(9_000_000), long_video(100_000, 1), long_video(100_000, 2)
    cut.add("/v", piecemeal(large, stop=7_200_000))
    stalled.add("/v", piecemeal(small, stop=50_000, pace=0.1, then=[b""] * 300))
    slow.add("/v", piecemeal(small, pace=0.1, piece=3000))
    old = piecemeal(small, stop=50_000)
    changed.add("/v", lambda hit: Reply(newer) if "range" in hit.headers else old(hit))

    def a_little_at_a_time(hit):
        if "range" not in hit.headers:
            return old(hit)
        start = int(hit.headers["range"][6:-1])
        part = small[start : start + 9000]
        span = f"bytes {start}-{start + len(part) - 1}/{len(small)}"
        return Reply(part, 206, {"Content-Range": span, "ETag": '"1"'})

    rationed.add("/v", a_little_at_a_time)

    crawls.run(seeds=",".join(site.url("/v") for site in sites), DOWNLOAD_TIMEOUT=2)

    items = by_url(crawls)
    for site, data in zip(sites, (large, small, small, newer, small), strict=True):
        assert_whole(crawls, items[site.url("/v")], data)
        assert crawls.archived("response", "revisit")[site.url("/v")] == 1
    assert ranges(cut, "/v") == [None, "bytes=7199999-"]
    assert [hit.headers["if-range"] for hit in cut.hits if "range" in hit.headers] == ['"1"']
    assert ranges(stalled, "/v") == [None, "bytes=49999-"]
    assert ranges(slow, "/v") == [None]
    assert not (crawls.folder / "partial").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stop_during_a_download_loses_neither_it_nor_its_progress(web, crawls, how):
    site, film = web.site(), long_video(9_000_000)
    url = site.add("/v", piecemeal(film, pace=0.1, piece=50_000))

    def well_under_way():
        return any(path.stat().st_size > 800_000 for path in crawls.folder.rglob("*.part"))

    crawls.kill_when(well_under_way, seeds=url, signal=how)
    crawls.run(seeds=url)

    assert_whole(crawls, by_url(crawls)[url], film)
    first, second = ranges(site, "/v")
    assert first is None and int(second[6:-1]) >= 400_000
    assert not (crawls.folder / "partial").exists()


def test_after_a_kill_during_decoding_each_file_is_whole_and_listed_once(web, crawls):
    site = web.site()
    files = {"/book": pdf_file(["سلام " * 300] * 150) + bytes(9_000_000)}
    files |= {f"/{n}": image_file(n, size=(64, 40)) for n in range(60)}
    body = "".join(f'<embed src="{site.file(path, data)}">' for path, data in files.items())
    home = site.page("/", body=body)
    options = {"seeds": home, "MEDIA_DECODERS": 1, "CHECKPOINT_INTERVAL": 0.05}

    def book_is_archived():
        status = crawls.folder / "status/0.json"
        lengths = json.loads(status.read_bytes())["lengths"] if status.exists() else {}
        return "warc/0-00001.warc.gz" in lengths

    crawls.kill_when(book_is_archived, **options)
    assert len(site.hits) < 30  # the busy decoder held the rest back
    crawls.run(**options)

    items = by_url(crawls)
    for path, data in files.items():
        assert_whole(crawls, items[site.url(path)], data)
    assert len(ranges(site, "/book")) == 1
    archived = crawls.archived("response", "revisit")
    assert all(archived[site.url(path)] == 1 for path in files)
    assert len(list(crawls.folder.glob("files/*/*"))) == len(files)
    assert not (crawls.folder / "partial").exists()


def test_a_second_ctrl_c_does_not_wait_for_a_decoder(web, crawls):
    site, book = web.site(), pdf_file(["سلام " * 1000] * 1000)
    url = site.file("/book", book)
    process = crawls.start(seeds=url)
    while not any(hit.path == "/sitemap.xml" for hit in site.hits):
        assert process.poll() is None
        time.sleep(0.01)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)
    crawls.wait(process)
    assert crawls.urls() == []

    crawls.run(seeds=url, MEDIA_DECODER_TIMEOUT=0.5)

    item = by_url(crawls)[url]
    assert item["error"] == "the decoder took more than 0.5 s"
    assert (crawls.folder / item["path"]).read_bytes() == book and len(ranges(site, "/book")) == 1


def test_a_file_on_another_workers_host_knows_what_linked_to_it(web, crawls):
    library, paper = web.site(), pdf_file(["a"])
    urls = [web.site().file("/paper.pdf", paper) for _ in range(8)]
    home = library.page("/", links=urls)

    crawls.run(seeds=home, CRAWL_WORKERS=2, ALLOWED_NETWORKS="127.0.0.0/8")

    items = by_url(crawls)
    assert {(items[url]["referrer"], items[url]["alt"]) for url in urls} == {(home, "Read on")}
    assert len(list(crawls.folder.glob("files/*/*"))) == 1


def serve_stream(site, folder, **options):
    folder.mkdir()
    options = {"hls_time": "1", "hls_list_size": "0", **options}
    write_video(str(folder / "list.m3u8"), "hls", seconds=4, sound="aac", options=options)
    for path in folder.iterdir():
        site.file(f"/{folder.name}/{path.name}", path.read_bytes())
    return (folder / "list.m3u8").read_text()


def test_streams_are_joined_into_playable_files(web, crawls, tmp_path):
    site = web.site()
    plain = serve_stream(site, tmp_path / "ts")
    serve_stream(site, tmp_path / "mp4", hls_segment_type="fmp4", hls_flags="single_file")
    variants = '#EXT-X-STREAM-INF:BANDWIDTH=9\nlow\n#EXT-X-STREAM-INF:BANDWIDTH=10,AUDIO="a"\n'
    sound = '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",URI="mp4/list.m3u8"\n'
    again = "#EXT-X-DISCONTINUITY\n#EXTINF:1,\nlist0.ts\n#EXT-X-ENDLIST"
    frames = {
        site.add("/master", Reply(f"#EXTM3U\n{sound}{variants}ts/list.m3u8\n")): 100,
        site.url("/mp4/list.m3u8"): 100,
        site.add("/ts/twice", Reply(plain.replace("#EXT-X-ENDLIST", again))): 125,
    }
    live = site.add("/ts/live", Reply(plain.replace("#EXT-X-ENDLIST", "")))
    site.robots("User-agent: *\nDisallow: /ts/secret")
    barred = site.add("/ts/barred", Reply(plain.replace("list2", "secret")))
    options = {"seeds": ",".join([*frames, live, barred]), "DOWNLOAD_DELAY": 0.05}

    crawls.kill_when(lambda: "/ts/list1.ts" in site.requested(), signal=signal.SIGINT, **options)
    output = crawls.run(**options).output

    items = by_url(crawls)
    assert items.keys() == frames.keys() and "live stream 1" in output
    for url, count in frames.items():
        item = items[url]
        assert (item["format"], item["audio_codec"], item["error"]) == ("hls", "aac", None)
        assert item["duration"] == pytest.approx(count / 25, abs=0.3)
        with av.open(crawls.folder / item["path"]) as joined:
            assert len(list(joined.decode(video=0))) == count
        with av.open(crawls.folder / item["path"]) as joined:
            assert sum(f.samples for f in joined.decode(audio=0)) > 0.95 * 1920 * count
    assert not {"/low", "/ts/secret.ts"} & set(site.requested())
    assert not (crawls.folder / "partial").exists()


def test_segments_that_a_power_cut_has_spoilt_are_fetched_again(web, crawls, tmp_path):
    site = web.site()
    serve_stream(site, tmp_path / "ts")
    site.add("/ts/list2.ts", Reply((tmp_path / "ts" / "list2.ts").read_bytes(), delay=1))
    options = {"seeds": site.url("/ts/list.m3u8")}
    crawls.kill_when(lambda: "/ts/list2.ts" in site.requested(), signal=signal.SIGINT, **options)
    first = (tmp_path / "ts" / "list0.ts").read_bytes()
    [kept] = [path for path in crawls.folder.glob("partial/*/*/*") if path.read_bytes() == first]
    kept.write_bytes(first[:1000].ljust(len(first), b"\0"))

    crawls.run(**options)

    assert [site.requested().count(f"/ts/list{number}.ts") for number in (0, 1)] == [2, 1]
    with av.open(crawls.folder / crawls.items()[0]["path"]) as joined:
        assert len(list(joined.decode(video=0))) == 100


SHOP = """
class Shop(scrapy.Spider):
    name = "shop"
    custom_settings = {"ITEM_PIPELINES": {
        "webcrawl.pipelines.images.ImagesPipeline": 1,
        "webcrawl.pipelines.pdf.PdfPipeline": 2,
        "webcrawl.pipelines.files.FilesPipeline": 3,
    }}

    async def start(self):
        for number in range(3):
            yield scrapy.Request(f"{self.site}/shop/{number}")
        await scrapy.Request(f"{self.site}/export", meta={"body_file": "export.csv"})

    def parse(self, response):
        yield {
            "image_urls": ["logo", "../missing", "/private", "manual", "data:,x"],
            "file_urls": ["manual", "login.pdf", "prices", "logo"],
        }
"""


def test_any_spider_can_name_its_files(web, crawls):
    site, prices = web.site(), b"item,price\n" * 50_000
    site.robots("User-agent: *\nDisallow: /private")
    for number in range(3):
        site.page(f"/shop/{number}")
    site.file("/shop/logo", image_file("a", "PNG"))
    site.file("/shop/manual", pdf_file(["Plug it in"]))
    site.file("/shop/prices", prices, "text/csv")
    site.file("/export", prices * 2, "text/csv")
    site.add("/shop/login.pdf", Reply(LOGIN, headers={"Content-Type": "application/pdf"}))

    crawls.run(crawls.spider(SHOP), site=site.origin, IMAGES_STORE="pictures")

    assert (crawls.home / "export.csv").read_bytes() == prices * 2
    first, *others = crawls.items()
    assert others == [first, first]
    logo, *failures = first["images"]
    assert (logo["url"], logo["width"]) == (site.url("/shop/logo"), 640)
    assert (crawls.home / "pictures" / logo["path"]).read_bytes() == image_file("a", "PNG")
    assert [failure["error"] for failure in failures] == [
        "HTTP 404",
        "robots.txt",
        "unwanted pdf",
        "not an http or https URL",
    ]
    manual, login, table, logo_again = first["files"]
    assert logo_again == logo
    assert (manual["text"], login["error"]) == ("Plug it in", "an HTML page, not a file")
    assert table["path"].endswith(".csv") and (crawls.folder / table["path"]).read_bytes() == prices
    assert site.requested().count("/shop/logo") == site.requested().count("/shop/prices") == 1
