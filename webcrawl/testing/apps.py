"""A single-page application: one empty shell, one script, and an API that holds its pages."""

from __future__ import annotations

import json

from webcrawl.testing.messages import Reply
from webcrawl.testing.prose import prose
from webcrawl.testing.web import Site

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
