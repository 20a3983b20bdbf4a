"""What a page shows besides its text. Read only when asked for."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from frostwork import Page

from webcrawl.errors import guarded
from webcrawl.extraction.markup import skeleton
from webcrawl.extraction.nesting import MAX_TAGS

_LONGEST_LABEL = 300
_DEEPEST = 8
_SMALL_PAGE = 65_536
_CONTAINERS = "picture, video, object, amp-img, source"
_ADDRESSES = ("src", "data-src", "data-original", "data-lazy-src", "data-lazy", "data-url")
_SETS = ("srcset", "data-srcset", "data-lazy-srcset")
_KINDS = {"image/": "images", "video/": "video", "application/pdf": "pdf"}
# An address may hold commas, and ends only at white space.
_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,++|[^,]*+)")


class Embed(NamedTuple):
    #: "images", "video" or "pdf", as far as the page tells. None if it does not.
    kind: str | None
    alt: str


def _attributes(*names: str) -> dict[str, str]:
    return {name: f"::attr({name})" for name in names}


@cache
def _media_schema() -> Page:
    return (
        Page()
        .many("images", ":is(img, amp-img)", _attributes("alt", *_ADDRESSES, *_SETS))
        .many(
            "pictures",
            "picture",
            {
                "alt": "img::attr(alt)",
                **{name: (f"source::attr({name})", "join", " , ") for name in _SETS},
            },
        )
        .many("videos", "video", _attributes("title", "poster", "data-poster", *_ADDRESSES[:2]))
        .many("sources", "source", _attributes("type", *_ADDRESSES[:2]))
        .many("embeds", "embed", _attributes("type", "title", "src"))
        .many("objects", "object", _attributes("type", "title", "data"))
        .field_all("sounds", "audio source::attr(src)")
    )


@cache
def _nesting_schema() -> Page:
    return Page().one("deep", " ".join([f":is({_CONTAINERS})"] * _DEEPEST), {})


def label(text: str | None) -> str:
    return " ".join(text[: 8 * _LONGEST_LABEL].split())[:_LONGEST_LABEL] if text else ""


def _candidates(row: dict[str, str | None]) -> list[str]:
    return [found for name in _SETS if row[name] for found in _CANDIDATE.findall(row[name] or "")]


def read_embeds(html: str) -> Iterator[tuple[str | None, Embed]]:
    """Addresses as written, with repeats. None or empty where a tag has none."""
    # Each container gets a copy of what is inside it, so deep nesting would cost too much.
    large = len(html) > _SMALL_PAGE
    if large and guarded(_nesting_schema().extract, html).to_dict()["deep"] is not None:
        html, _ = skeleton(html, MAX_TAGS // 2)
    found = guarded(_media_schema().extract, html).to_dict()
    for row in found["images"]:
        image = Embed("images", label(row["alt"]))
        for address in (*map(row.get, _ADDRESSES), *_candidates(row)):
            yield address, image
    for row in found["pictures"]:
        for address in _candidates(row):
            yield address, Embed("images", label(row["alt"]))
    for row in found["videos"]:
        title = label(row["title"])
        for name in "src", "data-src", "poster", "data-poster":
            yield row[name], Embed("images" if "poster" in name else "video", title)
    sounds = set(found["sounds"])
    for row in found["sources"]:
        if row["src"] not in sounds and not (row["type"] or "").lower().startswith(("audio", "im")):
            yield row["src"], Embed("video", "")
            yield row["data-src"], Embed("video", "")
    for row in found["embeds"] + found["objects"]:
        declared = (row["type"] or "").strip().lower()
        if not declared.startswith("audio/") and "flash" not in declared:
            kind = next((k for start, k in _KINDS.items() if declared.startswith(start)), None)
            yield row.get("src") or row.get("data"), Embed(kind, label(row["title"]))
