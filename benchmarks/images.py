"""Images per CPU second: webcrawl's ImagesPipeline against Scrapy's, both making thumbnails.

    python benchmarks/images.py [--images 2000]

One spider runs under each. CPU time is the whole process's, with its decoder processes.
"""

from __future__ import annotations

import argparse
import io
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
from PIL import Image, ImageChops

from webcrawl.testing import Reply, Web
from webcrawl.testing.media import landscape

SIZE = (2048, 1365)
HOSTS, PER_PAGE, PICTURES = 20, 10, 10
SPIDER = """
import json, scrapy

class Gallery(scrapy.Spider):
    name = "gallery"
    custom_settings = {"IMAGES_THUMBS": {"small": (256, 256)}}
    start_urls = json.load(open("pages.json"))

    def parse(self, response):
        yield {"image_urls": response.css("img::attr(src)").getall()}
"""
CONTENDERS = {
    "scrapy": {
        "ITEM_PIPELINES": '{"scrapy.pipelines.images.ImagesPipeline": 1}',
        "IMAGES_STORE": "store",
        "FEED_MODE": "create",
        "TELNETCONSOLE_ENABLED": "0",
        "REMOTE_CONTROL_ENABLED": "0",
    },
    "webcrawl": {"ITEM_PIPELINES": '{"webcrawl.pipelines.images.ImagesPipeline": 1}'},
}
SHARED = {**harness.NO_DELAYS, "LOG_LEVEL": "WARNING"}


def photo(seed: int) -> bytes:
    """With grain, so that it is as large, and as costly to decode, as a photograph."""
    grain = Image.effect_noise(SIZE, 6).convert("RGB")
    encoded = io.BytesIO()
    ImageChops.add(landscape(seed, SIZE), grain, offset=-128).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def build(web: Web, count: int, photos: list[bytes]) -> list[str]:
    def serve(hit):
        number = int(hit.path[1:-4]) if hit.path.endswith(".jpg") else None
        if number is None:
            return Reply(status=404)
        # Bytes after a JPEG's end make each a different file.
        data = photos[number % len(photos)] + b"%d" % number
        return Reply(data, headers={"Content-Type": "image/jpeg"})

    sites, pages = [web.site() for _ in range(HOSTS)], []
    for page, first in enumerate(range(0, count, PER_PAGE)):
        site = sites[page % HOSTS]
        site.fallback = serve
        urls = [site.url(f"/{n}.jpg") for n in range(first, min(first + PER_PAGE, count))]
        pages.append(site.page(f"/page/{page}", body="".join(f'<img src="{u}">' for u in urls)))
    return pages


def cpu_seconds(name: str, pages: list[str], count: int) -> float:
    with TemporaryDirectory() as scratch:
        home = Path(scratch)
        (home / "gallery.py").write_text(SPIDER)
        (home / "pages.json").write_text(json.dumps(pages))
        command = [sys.executable, "-m", name, "runspider", "gallery.py", "-o", "items.jsonl"]
        cost = harness.run([*command, *harness.scrapy_options(**SHARED, **CONTENDERS[name])], home)
        if (stored := len(list(home.rglob("*.jpg")))) != 2 * count:
            raise SystemExit(f"{name} stored {stored} images and thumbnails, not {2 * count}")
    return cost.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2000)
    count = parser.parse_args().images
    photos = [photo(seed) for seed in range(PICTURES)]
    print(f"{count} JPEGs of {SIZE[0]}x{SIZE[1]}, {sum(map(len, photos)) // PICTURES // 1000} kB")
    with Web() as web:
        pages = build(web, count, photos)
        rates = {name: count / cpu_seconds(name, pages, count) for name in CONTENDERS}
    for name, rate in rates.items():
        print(f"{name:<9}{rate:7.1f} images per CPU second  {rate / rates['scrapy']:.2f}x")


if __name__ == "__main__":
    main()
