"""An HTML or plain-text page, read as a browser reads it."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat

from frostwork.encoding import codec_name

from webcrawl.exchange import Headers
from webcrawl.extraction.decoding import decode_page
from webcrawl.extraction.directives import refresh_target, robots_directives
from webcrawl.extraction.embeds import Embed, label, read_embeds
from webcrawl.extraction.language import declared_language, detect_language
from webcrawl.extraction.markup import Markup, read_markup, skeleton, texts_by_url
from webcrawl.extraction.nesting import MAX_TAGS, count_start_tags, measure_depth
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.extraction.text import page_text
from webcrawl.urls import distinct, normalize, resolve_each

# Each relative link repeats the base, so a very long base lowers the limit on links.
MAX_LINK_CHARS = 32_000_000
#: The base is parsed for each link. Cut here, it still serves those that start with a slash.
_LONGEST_BASE = 8192
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe)\b([^<>]*+)(?<=/)>")


@dataclass(frozen=True)
class PageLimits:
    """A page past a limit is marked as truncated.

    Past `links`, later links are dropped. Past `nesting`, the page is read as a flat run of tags.
    """

    links: int = 50_000
    nesting: int = 2048


class Document:
    """The links, metadata and text of a page. Text costs nothing until it is asked for.

    `body` is decompressed. Of `headers`, Refresh and X-Robots-Tag count. `agent` is the
    crawler's product token.

    `source` is all of the decoded text, whatever its nesting. Its links are resolved against
    `base`, with their queries in `codec`.
    """

    def __init__(
        self,
        url: str,
        body: bytes,
        content_type: str,
        limits: PageLimits = PageLimits(),
        headers: Headers | None = None,
        agent: str = "webcrawl",
    ) -> None:
        self.url, self.body, self.content_type = url, body, content_type
        self.truncated: str | None = None
        self._is_html = sniff_kind(body, content_type) != "text"
        self.source, self.encoding = decode_page(body, content_type, url, is_html=self._is_html)
        self._texts: dict[str, str] = {}
        if "xhtml" in content_type:  # as HTML, an empty script would swallow the page
            self.source = _SELF_CLOSED.sub(r"<\1\2></\1>", self.source)

        agent, headers = agent.lower(), headers or {}
        self._scanned = ""
        markup = self._scan(limits, agent) if self._is_html else Markup()
        self.title = markup.title
        self.description = markup.description
        self.form_actions = markup.form_actions
        self.declared_language = declared_language(markup.language)

        markup.robots += [tag.decode("latin-1") for tag in headers.get(b"x-robots-tag", ())]
        directives = robots_directives(markup.robots, agent)
        self.noindex = "noindex" in directives
        self.nofollow = "nofollow" in directives

        codec = codec_name(self.encoding) or "utf-8"
        base = (markup.base and normalize(markup.base, url, codec)) or url
        if len(base) > _LONGEST_BASE:
            base = normalize(base[:_LONGEST_BASE]) or url
        self._markup, self.base, self.codec, self._limits = markup, base, codec, limits
        self.canonical = normalize(markup.canonical, base, codec) if markup.canonical else None
        self.links: list[str] = []
        self.feeds: list[str] = []
        if self.nofollow:
            return
        self._targets = self._resolve(markup.hrefs, base, codec, limits)
        self.links = distinct(self._targets.values())
        target = refresh_target(headers.get(b"refresh", [b""])[-1].decode(errors="replace"))
        # A header comes before the page, so the page's base does not govern it.
        if target and (link := normalize(target, url)) and link not in self.links:
            self.links.append(link)
        if markup.feeds:
            self.feeds = distinct(self._resolve(markup.feeds, base, codec, limits).values())
            feeds = set(self.feeds)
            self.links = [link for link in self.links if link not in feeds]

    @cached_property
    def language(self) -> str | None:
        """The declared language tag, or else the language detected in the text."""
        return self.declared_language or detect_language(
            next(iter(self._texts.values()), None) or self.text()
        )

    @cached_property
    def embeds(self) -> dict[str, Embed]:
        """The images, videos and other files that the page shows, by URL."""
        markup = self._markup
        if not (markup.has_embeds or markup.shared_media):
            return {}
        written = list(read_embeds(self._scanned)) if markup.has_embeds else []
        for href, kind in markup.shared_media.items():
            written.append((href, Embed(kind, label(markup.image_alt) if kind == "images" else "")))
        embeds: dict[str, Embed] = {}
        limit = min(self._limits.links, MAX_LINK_CHARS // len(self.base))
        for address, embed in islice(dict.fromkeys(pair for pair in written if pair[0]), limit):
            # An empty address, or a bare fragment, would be the page itself.
            if address and address.strip()[:1] not in "#":
                url = normalize(address, self.base, self.codec)
                if url and (url not in embeds or (embed.alt and not embeds[url].alt)):
                    embeds[url] = embed
        return embeds

    @cached_property
    def link_texts(self) -> list[str]:
        """The first text, or picture's alt text, of each of `links`. Its spaces are as written."""
        if not self.links:
            return []
        return list(map(texts_by_url(self._markup, self._targets).get, self.links, repeat("")))

    @cached_property
    def anchors(self) -> dict[str, str]:
        """The first words under which each URL is linked. Links without words are left out."""
        pairs = zip(self.links, self.link_texts, strict=True)
        return {url: label(text) for url, text in pairs if text}

    @property
    def html(self) -> str:
        """The markup, or as much of it as is safe to parse."""
        return self._scanned

    def resolve(self, href: str) -> str | None:
        return normalize(href, self.base, self.codec)

    @property
    def hrefs(self) -> list[str]:
        """The addresses of its links as they are written, with their fragments."""
        return self._markup.hrefs[: min(self._limits.links, MAX_LINK_CHARS // len(self.base))]

    def add_links(self, more: Iterable[str]) -> None:
        self._set_links(distinct([*self.links, *more]))

    def drop_links(self, unwanted: Container[str]) -> None:
        self._set_links([link for link in self.links if link not in unwanted])

    def _set_links(self, links: list[str]) -> None:
        self.links = links
        for stale in "link_texts", "anchors":
            self.__dict__.pop(stale, None)

    def text(self, extractor: str = "fast") -> str:
        """The main text, or all visible text where no plausible main text is found."""
        if extractor not in self._texts:
            source = self.source
            self._texts[extractor] = page_text(source, extractor) if self._is_html else source
        return self._texts[extractor]

    def _scan(self, limits: PageLimits, agent: str) -> Markup:
        html = self.source
        tags = html.count("<")
        if (
            tags > limits.nesting
            and count_start_tags(html) > limits.nesting
            and measure_depth(html, limits.nesting) > limits.nesting
        ):
            self.truncated = "nesting"
        if self.truncated or tags > MAX_TAGS:
            html, cut = skeleton(html, max(limits.links * 2, MAX_TAGS // 2))
            if cut:
                self.truncated = "links"
        self._scanned = html
        return read_markup(html, agent)

    def _resolve(
        self, hrefs: list[str], base: str, codec: str, limits: PageLimits
    ) -> dict[str, str | None]:
        limit = min(limits.links, MAX_LINK_CHARS // len(base))
        if len(hrefs) <= limit:
            return resolve_each(hrefs, base, codec)
        # Repeats and fragments do not count towards the limit.
        hrefs = list(dict.fromkeys(href.partition("#")[0] for href in hrefs))
        if len(hrefs) > limit:
            self.truncated = "links"
        return resolve_each(hrefs[:limit], base, codec)
