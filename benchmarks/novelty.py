"""The CPU that duplicate and trap detection add to a page, beside reading its text and links.

python benchmarks/novelty.py
"""

import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from webcrawl.bounds import Bounds
from webcrawl.extraction.page import Document
from webcrawl.features.traps.feature import Traps
from webcrawl.frontier.admission import Admission
from webcrawl.frontier.frontier import Frontier
from webcrawl.frontier.records import Entry
from webcrawl.frontier.store import Store
from webcrawl.frontier.visit import Lease, Visit
from webcrawl.politeness.delays import Politeness
from webcrawl.testing import prose
from webcrawl.urls import host_of

PAGES, HOSTS, WORDS, PAGES_PER_COMMIT = 5000, 100, 900, 1000


def open_feature(store):
    frontier = Frontier(store, lambda name: Politeness())
    admission = Admission(frontier, Counter(), Bounds())
    session = SimpleNamespace(
        frontier=frontier, admission=admission, hooks=frontier.hooks, tally=Counter()
    )
    spider = SimpleNamespace(
        keeps_documents=True, text_extractor="fast", arguments_for=lambda _: {}
    )
    (feature := Traps(spider)).attach(session)
    return feature, session


def main():
    links = "".join(f'<a href="/story/{number}">more</a>' for number in range(100))
    bodies = [
        f"<title>Story</title><article><p>{prose(number, WORDS)}</article><nav>{links}</nav>"
        for number in range(PAGES)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        feature, session = open_feature(store)
        reading = judging = 0.0
        for number, body in enumerate(bodies, 1):
            url = f"http://site{number % HOSTS}.test/story/{number}"
            lease = Lease(session.frontier.hosts[host_of(url)], b"", Entry(url, depth=1))
            visit, page = (
                Visit(lease, lease.host.key_of(lease.entry)),
                SimpleNamespace(duplicate_of=None),
            )
            began = time.process_time()
            document = Document(url, body.encode(), "text/html")
            document.text()
            read = time.process_time()
            feature.prepare(visit, None)
            feature.read_page(visit, document, page)
            if not number % PAGES_PER_COMMIT:
                store.commit()
            reading, judging = reading + read - began, judging + time.process_time() - read
        store.close()
    print(f"text and links        {reading / PAGES * 1e6:5.0f} µs a page")
    print(
        f"duplicates and traps  {judging / PAGES * 1e6:5.0f} µs a page ({judging / reading:.2f}x)"
    )


if __name__ == "__main__":
    main()
