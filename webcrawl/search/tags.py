"""The terms behind `site:`, `type:` and `lang:`, for documents and for queries."""

from __future__ import annotations

import re
from itertools import accumulate

from webcrawl import persian
from webcrawl.reading import Item
from webcrawl.seeds.typed_urls import shown
from webcrawl.urls import canonical, host_of, normalize, origin_of

_TYPES = {"html": "page"} | {kind: kind for kind in ("page", "pdf", "image", "video", "item")}
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8})*")
_PORT = re.compile(r":(\d+)$")
_DEEPEST_PATH = 16


def document_tags(item: Item) -> list[str]:
    tags = [f"type:{item.kind}"]
    if language := item.language:
        parts = "".join(language.lower().split()).replace("_", "-").split("-")[:4]
        tags += accumulate(parts[1:], "{}-{}".format, initial=f"lang:{parts[0]}")
    if url := normalize(item.url):
        labels = host_of(url).rstrip(".").split(".")
        tags += (f"site:{'.'.join(labels[start:])}" for start in range(len(labels)))
        tags += _port(url) + _paths(url)
    return tags


def filter_tags(name: str, value: str) -> tuple[str, ...]:
    """Raises ValueError, with a message for the user."""
    if name == "type":
        if kind := _TYPES.get(value.lower().removesuffix("s")):
            return (f"type:{kind}",)
        raise ValueError(f"type: takes page, pdf, image, video or item, not {shown(value)}")
    if name == "lang":
        if _LANGUAGE.fullmatch(language := value.lower().replace("_", "-")):
            return (f"lang:{language}",)
        raise ValueError(f"lang: takes a code such as fa or en-GB, not {shown(value)}")
    address = value if "://" in value else f"http://{value.lstrip('*.')}"
    if url := normalize(address.rstrip("*")) or normalize(persian.ascii_digits(address)):
        return (f"site:{host_of(url).rstrip('.')}", *_port(url), *_paths(url)[-1:])
    raise ValueError(f"site: takes a domain such as example.org, not {shown(value)}")


def _port(url: str) -> list[str]:
    return [f"port:{port}" for port in _PORT.findall(origin_of(url))]


def _paths(url: str) -> list[str]:
    path = canonical(url[url.index("/", 8) :].partition("?")[0])
    segments = [*filter(None, path.split("/"))][:_DEEPEST_PATH]
    return [*accumulate(segments, "{}/{}".format, initial="path:")][1:]
