"""Seeded sites of any size."""

from __future__ import annotations

import json
import re
from functools import partial
from random import Random

from isal import igzip

from webcrawl.testing.prose import headline, prose
from webcrawl.testing.server import Hit, Reply
from webcrawl.testing.web import Site, Web

_STORY = re.compile(r"/story/([1-9][0-9]{0,11})")
_MENU_LINKS = 50
_RELATED_LINKS = 42
_OUTSIDE_LINKS = 5
#: A single-page application: one empty shell, and one script that gets its pages from an API.
_SHELL = '<!DOCTYPE html><title>App</title><div id="app"></div><script src="/app.js"></script>'
_SCRIPT = """
const prefix = %s;
const route = prefix ? location.hash.slice(prefix.length) : location.pathname;
fetch("/api" + (route || "/")).then((reply) => reply.json()).then((page) => {
  document.title = page.title;
  const links = page.links.map((link) => `<a href="${prefix}${link}">Read on</a>`);
  app.innerHTML = `<main><p>${page.text}</p></main><nav>${links.join("")}</nav>`;
});
"""


def tree(site: Site, pages: int, branching: int = 3, seed: int = 0) -> list[str]:
    """Fill `site` with pages that each have one path to them. Returns the URLs, root first."""
    paths = [f"/page/{number}" if number else "/" for number in range(pages)]
    return [
        site.page(
            path,
            text=prose(f"{seed} {site.number} {path}"),
            links=paths[number * branching + 1 : (number + 1) * branching + 1],
        )
        for number, path in enumerate(paths)
    ]


def news_web(web: Web, hosts: int, pages_per_host: int, seed: int = 0) -> list[str]:
    """Add news sites whose pages are made on request. Returns their front pages."""
    sites = [web.site() for _ in range(hosts)]
    pages = _NewsPages(sites, pages_per_host, seed)
    for index, site in enumerate(sites):
        site.fallback = partial(pages.answer, index)
    return [site.url("/") for site in sites]


class _NewsPages:
    """Puts pages together from a stock of sentences and headlines."""

    def __init__(self, sites: list[Site], pages: int, seed: int) -> None:
        self._sites, self._pages, self._seed = sites, pages, seed
        self._sentences = re.split(r"(?<=\.)\s+", prose(seed, words=50_000))
        self._headlines = [headline(f"{seed} {number}") for number in range(997)]
        random = Random(seed)
        self._style = "".join(
            f".c{random.getrandbits(24):x}{{margin:{random.randrange(40)}px;"
            f"color:#{random.getrandbits(24):06x};display:flex}}"
            for _ in range(150)
        )
        settings = (f'"k{number}":"{random.getrandbits(64):x}"' for number in range(160))
        self._script = f"window.settings={{{','.join(settings)}}};"
        self._menu = "".join(self._link("", 0, n % pages) for n in range(_MENU_LINKS))

    def answer(self, host: int, hit: Hit) -> Reply:
        story = _STORY.fullmatch(hit.target)
        number = int(story[1]) if story else 0
        if number >= self._pages or not (story or hit.target == "/"):
            return Reply("Not found", 404)
        page = self._page(host, number).encode()
        if "gzip" in hit.headers.get("accept-encoding", ""):
            return Reply(igzip.compress(page, 1, mtime=0), headers={"Content-Encoding": "gzip"})
        return Reply(page)

    def _title(self, host: int, number: int) -> str:
        return self._headlines[(host * 131 + number) % len(self._headlines)]

    def _link(self, origin: str, host: int, number: int) -> str:
        path = f"/story/{number}" if number else "/"
        return (
            f'<li class="list-item"><a class="list-link" href="{origin}{path}">'
            f"{self._title(host, number)}</a></li>\n"
        )

    def _page(self, host: int, number: int) -> str:
        random = Random(f"{self._seed} {host} {number}")
        # The first two make a binary tree, so that every page can be reached.
        related = [(2 * number + 1) % self._pages, (2 * number + 2) % self._pages]
        related += random.choices(range(self._pages), k=_RELATED_LINKS)
        links = [self._link("", host, other) for other in related]
        for other in random.choices(range(len(self._sites)), k=_OUTSIDE_LINKS):
            origin = self._sites[other].origin
            links.append(self._link(origin, other, random.randrange(self._pages)))
        paragraphs = (" ".join(random.choices(self._sentences, k=6)) for _ in range(26))
        article = "</p>\n<p>".join(paragraphs)
        title = self._title(host, number)
        return (
            f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
            f'<meta name="description" content="{random.choice(self._sentences)}">'
            f"<style>{self._style}</style><script>{self._script}</script></head>\n"
            f"<body><header><nav><ul>{self._menu}</ul></nav></header>\n"
            f"<main><article><h1>{title}</h1>\n<p>{article}</p></article></main>\n"
            f"<aside><h2>More stories</h2><ul>{''.join(links)}</ul></aside>\n"
            "<footer><p>A simulated news site.</p></footer></body></html>\n"
        )


def script(source: str) -> Reply:
    return Reply(source, headers={"Content-Type": "text/javascript"})


def single_page_app(
    site: Site, pages: int, prefix: str = "", language: str = "en"
) -> dict[str, str]:
    """Serve a binary tree of routes, as paths or after a `prefix` of "#" or "#!".

    Returns the text of each page by its URL.
    """
    site.add("/app.js", script(_SCRIPT % json.dumps(prefix)))
    routes, texts = ["/", *(f"/items/{number}" for number in range(1, pages))], {}
    for number, route in enumerate(routes):
        text = " ".join(prose(f"{site.number} {route}", language=language).split())
        links = ["/", *routes[2 * number + 1 : 2 * number + 3]]
        page = json.dumps({"title": f"Item {number}", "text": text, "links": links})
        site.add(f"/api{route}", Reply(page, headers={"Content-Type": "application/json"}))
        is_path = not (prefix and number)
        texts[site.add(route, Reply(_SHELL)) if is_path else site.url(f"/{prefix}{route}")] = text
    return texts
