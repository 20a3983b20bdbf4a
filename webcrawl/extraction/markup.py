"""One streaming pass over a page for its links and metadata. No tree is built."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from frostwork import Page

from webcrawl.errors import guarded
from webcrawl.extraction.directives import refresh_target
from webcrawl.extraction.tokens import FLAGS, NAME_END, OPAQUE, TAG_REST

# To read more from a page, add a selector here and a field to Markup. Each costs a few µs.
_SCHEMA = (
    Page()
    .field_all("hrefs", "a::attr(href), area::attr(href)")
    .field_all("wording", "a::attr(href), area::attr(href), a[href] ::text, a[href] img::attr(alt)")
    .field_all("frames", "frame::attr(src), iframe::attr(src)")
    .one("embed", ":is(img, amp-img, source, video, embed, object)", {})
    .field("base", "base::attr(href)")
    .field("language", "html::attr(lang)")
    .field("title", "title::text")
    .field("icon_title", "svg title::text")
    .many(
        "link or form",  # together, they cost no more than one
        ":is(link[href], form)",
        {name: f"link::attr({name})" for name in ("rel", "href", "type")}
        | {name: f"form::attr({name})" for name in ("action", "method")},
    )
    .many(
        "meta",
        "meta[content]",
        {name: f"::attr({name})" for name in ("name", "property", "http-equiv", "content")},
    )
)
# The tags that the schema reads, for pages that it cannot be given whole.
_READ_TAGS = re.compile(
    rf"(<(?:a|area|base|frame|html|iframe|link|meta|img|source|video|embed|object)"
    rf"{NAME_END}{TAG_REST}|<title>[^<]*+)"
    rf"|<(?:{OPAQUE})",
    FLAGS,
)
_LONGEST_TEXT = 300
_FOLLOWED_RELATIONS = {"next", "prev", "previous", "alternate", "canonical"}
_FEED_TYPES = ("application/rss", "application/atom", "application/rdf")
#: Open Graph's and Twitter's names for a page's own picture or video.
_SHARED_MEDIA = {
    **dict.fromkeys(("og:image", "og:image:url", "og:image:secure_url"), "images"),
    **dict.fromkeys(("twitter:image", "twitter:image:src"), "images"),
    **dict.fromkeys(("og:video", "og:video:url", "og:video:secure_url"), "video"),
    "twitter:player:stream": "video",
}


@dataclass(slots=True)
class Markup:
    """What a page's tags say. Addresses are as written."""

    hrefs: list[str] = field(default_factory=list)
    #: The first `hrefs` again, each followed by the pieces of text inside its link.
    wording: list[str] = field(default_factory=list)
    feeds: list[str] = field(default_factory=list)
    robots: list[str] = field(default_factory=list)
    #: The action of each form that does not post.
    form_actions: list[str] = field(default_factory=list)
    #: Whether it has a tag that shows media, and the kind of each address that meta tags name.
    has_embeds: bool = False
    shared_media: dict[str, str] = field(default_factory=dict)
    image_alt: str = ""
    base: str | None = None
    canonical: str | None = None
    title: str = ""
    description: str = ""
    language: str = ""


def read_markup(html: str, agent: str) -> Markup:
    """Scan `html`. `agent` is the lower-case name under which meta tags may address us."""
    found = guarded(_SCHEMA.extract, html).to_dict()
    markup = Markup(found["hrefs"] + found["frames"], found["wording"], base=found["base"])
    for tag in found["link or form"]:
        if tag["rel"] and tag["href"]:
            _read_link(markup, tag["rel"].lower().split(), tag["href"], tag["type"] or "")
        elif tag["href"] is None and (tag["method"] or "").lower() != "post":
            markup.form_actions.append(tag["action"] or "")
    meta = _read_meta(markup, found["meta"], agent)
    markup.has_embeds = found["embed"] is not None
    if markup.shared_media:
        markup.image_alt = meta.get("og:image:alt", "")
        if "html" in meta.get("og:video:type", ""):  # a player's page
            markup.shared_media = {k: v for k, v in markup.shared_media.items() if v != "video"}
    title = found["title"] if found["title"] != found["icon_title"] else None
    markup.title = _one_line(title) or _one_line(meta.get("og:title"))
    markup.description = _one_line(meta.get("description") or meta.get("og:description"))
    markup.language = found["language"] or meta.get("content-language", "")
    return markup


def texts_by_url(markup: Markup, targets: Mapping[str, str | None]) -> dict[str | None, str]:
    """The text of the first link to each of `targets` that has any."""
    texts: dict[str | None, str] = {}
    coming = iter(markup.hrefs)
    href, url, wanted = next(coming, None), None, False
    for piece in markup.wording:
        if piece == href:
            url, href = targets.get(href), next(coming, None)  # `href` has its hash already
            wanted = url not in texts
        elif wanted:
            if url in texts:
                texts[url] = text = f"{texts[url]} {piece.strip()}".rstrip()[:_LONGEST_TEXT]
                wanted = len(text) < _LONGEST_TEXT - 1
            elif piece := piece.strip():
                texts[url] = piece[:_LONGEST_TEXT]
    return texts


def skeleton(html: str, limit: int) -> tuple[str, bool]:
    """A flat page of the first `limit` distinct tags worth reading, and whether there were more."""
    tags: dict[str, None] = {}
    for found in _READ_TAGS.finditer(html):
        if found[1]:
            tags[found[1]] = None
            if len(tags) > limit:
                break
    return "</title></iframe></video></object>".join(tags), len(tags) > limit


def _read_link(markup: Markup, relations: list[str], href: str, media_type: str) -> None:
    media_type = media_type.strip().lower()
    if "sitemap" in relations or ("alternate" in relations and media_type.startswith(_FEED_TYPES)):
        markup.feeds.append(href)
    elif "stylesheet" in relations or "json" in media_type or "oembed" in media_type:
        return  # alternates that are not documents
    elif not _FOLLOWED_RELATIONS.isdisjoint(relations):
        markup.hrefs.append(href)
        if "canonical" in relations and markup.canonical is None:
            markup.canonical = href


def _read_meta(markup: Markup, tags: list[dict[str, str | None]], agent: str) -> dict[str, str]:
    """Note the tags that direct a crawler, and return the first content of the others by name."""
    first: dict[str, str] = {}
    for tag in tags:
        name = (tag["http-equiv"] or tag["name"] or tag["property"] or "").strip().lower()
        content = (tag["content"] or "").strip()
        if name in ("robots", "x-robots-tag", agent):
            markup.robots.append(content)
        elif name == "refresh":
            if target := refresh_target(content):
                markup.hrefs.append(target)
        elif name in _SHARED_MEDIA:
            markup.shared_media[content] = _SHARED_MEDIA[name]
        elif content:
            first.setdefault(name, content)
    return first


def _one_line(text: str | None) -> str:
    # An unclosed title holds the rest of the page.
    return " ".join(text[:4096].split()) if text else ""
