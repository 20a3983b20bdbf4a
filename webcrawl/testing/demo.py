"""The small web that `webcrawl demo` crawls."""

from __future__ import annotations

import textwrap
from typing import NamedTuple

from webcrawl.testing.prose import headline, prose
from webcrawl.testing.server import Reply
from webcrawl.testing.web import Site, Web


class _Plan(NamedTuple):
    name: str
    sections: tuple[str, ...]
    language: str = "en"


_PLANS = (
    _Plan("The Harbour Gazette", ("news", "culture", "weather")),
    _Plan("Valley Walks", ("trails", "villages", "maps")),
    _Plan("The Town Archive", ("letters", "buildings", "railways")),
    _Plan("Orchard and Kitchen", ("harvest", "recipes", "markets")),
    _Plan("Island Observatory", ("reports", "events", "instruments")),
    _Plan("مجلهٔ ایران‌گردی", ("شهرها", "طبیعت", "تاریخ"), "fa"),
)
_ARTICLES_PER_SECTION = 7


def demo_web(web: Web) -> list[str]:
    """Add six sites of 25 pages each, with some media and a few oddities. Returns the seeds."""
    sites = [web.site() for _ in _PLANS]
    gazette, walks, archive, *_ = sites
    gazette.robots("User-agent: *\nDisallow: /drafts/\n")
    gazette.page("/drafts/next-issue", title="Not for crawlers")
    walks.redirect("/routes", "/trails/")
    notes = Reply(prose("notes"), headers={"Content-Type": "text/plain; charset=utf-8"})
    archive.add("/notes.txt", notes)
    oddities = {
        gazette: ["/drafts/next-issue"],
        walks: ["/routes"],
        archive: ["/notes.txt", "/letters/lost"],
    }
    media = _add_media(sites)
    for index, (site, plan) in enumerate(zip(sites, _PLANS, strict=True)):
        _build(site, plan, [sites[index - 1].url("/"), *oddities.get(site, [])], media[site])
    return [site.url("/") for site in sites]


def _add_media(sites: list[Site]) -> dict[Site, str]:
    """Gives the markup that shows each site's files on its front page."""
    from webcrawl.testing.media import image_file, pdf_file, video_file

    shown = {}
    formats = ("jpeg", "webp", "png", "jpeg", "gif", "jpeg")
    for site, plan, name in zip(sites, _PLANS, formats, strict=True):
        view = site.file(f"/media/view.{name}", image_file(plan.name, name), f"image/{name}")
        shown[site] = f'<img src="{view}" alt="{headline(plan.name, plan.language)}">'
    observatory = sites[4]
    film = observatory.file("/media/sunrise.mp4", video_file(), "video/mp4")
    shown[observatory] += f'<video src="{film}" title="The sun over the island"></video>'
    for site, plan in (sites[2], _PLANS[2]), (sites[5], _PLANS[5]):
        title = headline("guide", plan.language)
        pages = [textwrap.fill(prose(f"guide {n}", 220, plan.language), 75) for n in range(3)]
        guide = site.file("/media/guide.pdf", pdf_file(pages, title, plan.name), "application/pdf")
        shown[site] += f'<a href="{guide}">{title}</a>'
    return shown


def _build(site: Site, plan: _Plan, front_links: list[str], front_media: str) -> None:
    menu = ["/", *(f"/{section}/" for section in plan.sections)]

    def add(path: str, title: str, links: list[str], media: str = "") -> None:
        text = prose(plan.name + path, 220, plan.language)
        description = f'<meta name="description" content="{text.partition(".")[0]}.">'
        site.page(
            path, title, text, menu + links, head=description, body=media, language=plan.language
        )

    add("/", plan.name, front_links, front_media)
    for section in plan.sections:
        titles = [headline(f"{section} {n}", plan.language) for n in range(_ARTICLES_PER_SECTION)]
        paths = [f"/{section}/{title.lower().replace(' ', '-')}" for title in titles]
        add(f"/{section}/", f"{section.capitalize()} | {plan.name}", paths)
        for index, (path, title) in enumerate(zip(paths, titles, strict=True)):
            add(path, f"{title} | {plan.name}", [paths[index - 1]])
