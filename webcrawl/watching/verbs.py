"""What each verb of `webcrawl watch` does. Each returns the exit status."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from webcrawl.display import counted, printable
from webcrawl.errors import UserError
from webcrawl.reading import Crawl
from webcrawl.watching import subjects
from webcrawl.watching.atom import write_feed
from webcrawl.watching.records import Route, Watch
from webcrawl.watching.store import Store
from webcrawl.watching.terminal import Terminal, note
from webcrawl.watching.watcher import Watcher


def add(words: list[str], opts: Namespace) -> int:
    if sum(len(given or ()) for given in (opts.query, opts.url, opts.text, opts.file)) != 1:
        raise UserError("Give exactly one of --query, --url, --text and --file")
    crawl = Crawl(*words)
    watch, store = _watch(crawl, opts), Store(crawl)
    watch.past, watch.name = opts.past, printable(opts.name or watch.name)
    watch_id, is_new = subjects.add_watch(crawl, store, watch, _route(store, Route(), opts))
    if not is_new:
        print(f"Watch {watch_id} does that already")
        return 0
    print(f"Added watch {watch_id}: {watch.name}")
    if not watch.past:
        note("It looks at what is crawled from now on. With --past, it would look back too.")
    if watch.kind == "url" and not any(map(crawl.item, watch.subject.split())):
        note("The crawl has no document at that URL yet, and a watch fetches nothing itself.")
    return 0


def _watch(crawl: Crawl, opts: Namespace) -> Watch:
    if opts.text or opts.file:
        text = opts.text[0] if opts.text else subjects.read_text(Path(opts.file[0]).expanduser())
        return subjects.text_watch(text, getattr(opts, "except") or ())
    if getattr(opts, "except"):
        raise UserError("--except goes with --text or --file. In a query, write -site:example.org")
    return subjects.url_watch(crawl, opts.url[0]) if opts.url else subjects.query_watch(*opts.query)


def _route(store: Store, route: Route, opts: Namespace) -> Route:
    """`route` with the options applied. A new feed is written, which shows that it can be."""
    if len(opts.feed or ()) > 1 or len(opts.webhook or ()) > 1:
        raise UserError("A watch has one feed and one webhook. For more, add the watch again")
    for text in opts.webhook or ():
        route = route._replace(webhook=None if text == "none" else subjects.webhook_url(text))
    for text in opts.feed or ():
        if "://" in text:
            raise UserError("--feed takes the path of a file, not a URL")
        feed = None if text == "none" else str(Path(text).expanduser().resolve())
        if feed:
            write_feed(store, feed)
        route = route._replace(feed=feed)
    return route


def change(words: list[str], opts: Namespace) -> int:
    store, watch_ids = _chosen(words)
    if not (opts.feed or opts.webhook):
        raise UserError("Give --feed or --webhook: a new one, or none")
    routes = {watch_id: _route(store, store.route(watch_id), opts) for watch_id in watch_ids}
    for watch_id, route in routes.items():
        store.reroute(watch_id, route)
        if opts.feed and route.feed:
            write_feed(store, route.feed)  # now with the watch's earlier alerts
        print(f"Changed watch {watch_id}")
    return 0


def remove(words: list[str], opts: Namespace) -> int:
    store, watch_ids = _chosen(words)
    store.remove(watch_ids)
    for watch_id in watch_ids:
        print(f"Removed watch {watch_id}")
    return 0


def _chosen(words: list[str]) -> tuple[Store, list[int]]:
    numbers = [word for word in words[1:] if word.isdecimal() and len(word) < 10]
    if not numbers:
        raise UserError(
            "After the folder, give a watch's number, as `webcrawl watch list` shows it"
        )
    folders = [words[0], *(word for word in words[1:] if word not in numbers)]
    return Store(Crawl(*folders)), list(dict.fromkeys(map(int, numbers)))


def show_list(words: list[str], opts: Namespace) -> int:
    if Store.exists(crawl := Crawl(*words)) and (store := Store(crawl)).routes():
        Terminal(as_json=opts.json).watches(store)
    else:
        note("There are no watches")
    return 0


def alerts(words: list[str], opts: Namespace) -> int:
    crawl, terminal = Crawl(*words), Terminal(as_json=opts.json)
    for alert in Store(crawl).alerts() if Store.exists(crawl) else ():
        terminal.alert(alert)
    return 0


def run(words: list[str], opts: Namespace) -> int:
    crawl = Crawl(*words)
    if not (Store.exists(crawl) and Store(crawl).routes()):
        if not opts.follow:
            raise UserError("There are no watches. Add one with `webcrawl watch add`")
        note("There are no watches yet. Add one with `webcrawl watch add`")
    watcher = Watcher(crawl, Store(crawl), Terminal(as_json=opts.json).alert, note)
    if waiting := watcher.run(follow=opts.follow):
        verb = "are" if waiting > 1 else "is"
        note(f"{counted(waiting, 'alert')} {verb} kept, for a later run to deliver")
    return int(bool(waiting))


VERBS = {
    "add": add,
    "change": change,
    "remove": remove,
    "list": show_list,
    "alerts": alerts,
    "run": run,
}
