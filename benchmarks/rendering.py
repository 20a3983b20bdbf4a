"""What `render=auto` and `render=always` find, and cost, where one host in twenty needs scripts.

    python benchmarks/rendering.py

The CPU is that of the crawler, Playwright's driver and all of Chromium's processes. Linux only.
"""

import argparse
import ctypes
import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import NO_DELAYS, run, webcrawl

from webcrawl.testing import Reply, Web
from webcrawl.testing.generators import script, single_page_app

PR_SET_CHILD_SUBREAPER = 36
COUNTER = '<script src="/counter.js"></script>'


def plain_site(site, pages, is_gallery):
    """Each page has a script that adds nothing. A gallery's pages have so little text that they
    look like shells."""
    site.add("/counter.js", script("document.cookie = 'seen=1'"))
    targets = ["/", *(f"/{number}" for number in range(1, pages))]
    for number, target in enumerate(targets):
        links = targets[2 * number + 1 : 2 * number + 3]
        if is_gallery:
            anchors = "".join(f'<a href="{link}">Next</a>' for link in links)
            site.add(target, Reply(f"<h1>Picture {number}</h1>{anchors}{COUNTER}"))
        else:
            site.page(target, links=links, head=COUNTER)


def build(web, hosts, pages):
    for number in range(hosts):
        if number % 20 == 0:
            single_page_app(web.site(), pages, "#" if number % 40 else "")
        else:
            plain_site(web.site(), pages, is_gallery=number % 20 == 1)


def orphans_cpu():
    """Of the processes that outlived their parents, and so were handed to this one."""
    seconds = 0.0
    with suppress(ChildProcessError):
        while True:
            usage = os.wait3(0)[2]
            seconds += usage.ru_utime + usage.ru_stime
    return seconds


def measure(web, mode):
    seeds, asked = ",".join(site.url() for site in web.sites), len(web.hits)
    with TemporaryDirectory() as name:
        folder = Path(name)
        options = {"seeds": seeds, "render": mode, "CRAWL_DIR": "crawl", **NO_DELAYS}
        cost = run(webcrawl("crawl", "broad", "-o", "pages.jsonl", **options), folder)
        cpu = cost.cpu_seconds + orphans_cpu()
        items = map(json.loads, (folder / "pages.jsonl").read_bytes().splitlines())
        found = {item["url"]: item["text"] for item in items}
        status = json.loads(next(folder.glob("crawl/status/*.json")).read_text())
    rendered, requests = status["tally"].get("rendering/pages", 0), len(web.hits) - asked
    print(f"{mode:<8}{len(found):>7}{rendered:>10}{requests:>10}{cpu:>8.1f}{cost.seconds:>8.1f}")
    return found, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hosts", type=int, default=40)
    parser.add_argument("--pages", type=int, default=10, help="on each host")
    given = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print("render    pages  rendered  requests   CPU s  wall s")
    with Web() as web:
        build(web, given.hosts, given.pages)
        measure(web, "off")
        (auto, auto_cpu), (always, always_cpu) = measure(web, "auto"), measure(web, "always")
    differing = {url for url, _ in auto.items() ^ always.items()}
    print(f"Pages whose URL or text differs between auto and always: {len(differing)}")
    print(f"CPU of auto / always: {auto_cpu / always_cpu:.2f}")


if __name__ == "__main__":
    main()
