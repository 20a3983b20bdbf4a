"""How many pages a CPU second a watcher reads, with hundreds of watches.

    python benchmarks/watch.py FOLDER_OF_HTML [PAGES]

The folder's pages are repeated to fill a crawl. The watches are 200 phrases, 100 URLs and 100
texts of 500 words. A twentieth of the phrases and texts are taken from the pages, and the rest
are made of their words, shuffled. It runs once on new pages and once on changed ones.
"""

import sys
import time
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from webcrawl.extraction.page import Document
from webcrawl.reading import Crawl
from webcrawl.testing.folders import FolderWriter
from webcrawl.watching.records import Route
from webcrawl.watching.store import Store
from webcrawl.watching.subjects import add_watch, query_watch, text_watch, url_watch
from webcrawl.watching.watcher import Watcher


def main(folder: str, count: str = "5000") -> None:
    paths = sorted(Path(folder).rglob("*.html"))[:1000]
    texts = [Document("http://a.test/", path.read_bytes(), "text/html").text() for path in paths]
    pages, chance = list(islice(cycle(texts), int(count))), Random(1)
    long_ones = [words for text in texts if len(words := text.split()) > 500]

    def excerpt(number: int, size: int) -> str:
        words = chance.choice(long_ones)
        start = chance.randrange(len(words) - size)
        return " ".join(chance.sample(words, size) if number % 20 else words[start : start + size])

    with TemporaryDirectory() as scratch:
        writer = FolderWriter(Path(scratch))
        store = Store(crawl := Crawl(scratch))
        watches = [query_watch('"' + excerpt(n, 4).replace('"', "") + '"') for n in range(200)]
        watches += [text_watch(excerpt(n, 500)) for n in range(100)]
        watches += [url_watch(crawl, f"http://a.test/{n * 7}") for n in range(100)]
        for watch in watches:
            add_watch(crawl, store, watch, Route())
        print(f"{len(pages):,} pages of {sum(map(len, pages)) // len(pages):,} characters")
        for change in "new", "changed":
            for number, text in enumerate(pages):
                writer.page(f"http://a.test/{number}", "", f"{text}\n{change}", change=change)
            writer.commit()
            alerts, start = [], time.process_time()
            Watcher(crawl, store, alerts.append, print).run()
            rate = len(pages) / (time.process_time() - start)
            print(f"{change}: {rate:,.0f} pages a CPU second, {len(alerts):,} alerts")


if __name__ == "__main__":
    main(*sys.argv[1:])
