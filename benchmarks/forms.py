"""How much of a catalogue that only a search form leads to is found, and in how many submissions.

    python benchmarks/forms.py /usr/share/doc/python3.11/html
    python benchmarks/forms.py /usr/share/doc/debian-handbook/html/fa-IR --language fa --words 11

The records are passages of the folder's HTML. All counts come from the server's log.
"""

import argparse
import re
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from harness import NO_DELAYS, run, webcrawl

from webcrawl.extraction.page import Document
from webcrawl.testing import Web
from webcrawl.testing.catalogue import Catalogue

SUBMISSIONS = 600
SHAPES = {
    "plain": {},
    "words required": {"box": "required"},
    "titles only": {"box": "required", "snippet": 5},
    "prefix search": {"box": "prefix"},
    "no links": {"linked": False},
    "25 to a page": {"per_page": 25},
    "menus only": {"box": "ignored"},
}
LETTERS = {"en": re.compile("[A-Za-z]"), "fa": re.compile("[\u0620-\u06cc]")}


def passages(folder, language, count, length):
    """Distinct runs of `length` words, from the lines that are mostly in the language's script."""
    paths, found = sorted(folder.rglob("*.html")), {}
    Random(1).shuffle(paths)
    for path in paths:
        lines = Document("http://text.example/", path.read_bytes(), "text/html").text().split("\n")
        prose = [line for line in lines if 2 * len(LETTERS[language].findall(line)) > len(line)]
        words = " ".join(prose).split()
        for start in range(0, len(words) - length, length):
            found[" ".join(words[start : start + length])] = None
        if len(found) >= 4 * count:
            break
    if len(found) < count:
        sys.exit(f"{folder} gives only {len(found):,} passages of {length} words: lower --words")
    return Random(1).sample(list(found), count)


def measure(name, texts, language):
    with Web() as web, TemporaryDirectory() as folder:
        catalogue = Catalogue(web.site(), texts, language, **SHAPES[name])
        seed = catalogue.site.url()
        command = webcrawl("crawl", "broad", seeds=seed, forms="true", **NO_DELAYS)
        cost = run(command, Path(folder))
    total, log = len(texts), catalogue.log
    enough = (n for n in range(len(log) + 1) if len(catalogue.listed(n)) >= 0.9 * total)
    print(
        f"{name:<16}{len(catalogue.listed(SUBMISSIONS)) / total:>12.1%}{next(enough, '-'):>10}"
        f"{len(log):>8}{len(catalogue.listed()) / total:>9.1%}"
        f"{len(set(catalogue.fetched())) / total:>9.1%}{cost.cpu_seconds:>7.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--language", choices=LETTERS, default="en")
    parser.add_argument("--records", type=int, default=5000)
    parser.add_argument("--words", type=int, default=30, help="in each record")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    given = parser.parse_args()
    texts = passages(given.folder, given.language, given.records, given.words)
    print(f"{'':<16}{f'in {SUBMISSIONS}':>12}{'to 90%':>10}{'in all':>8}   listed  fetched  CPU s")
    for name in given.shape or SHAPES:
        measure(name, texts, given.language)


if __name__ == "__main__":
    main()
