"""How well search does on crawls of the Python documentation and of a Persian site.

    python benchmarks/search_quality.py --python CRAWL --persian CRAWL

Crawl local copies with `-a scope=host -a media=none`, such as Debian's python3.11-doc and the
fa-IR edition in debian-handbook.
"""

import argparse
import re
from random import Random
from urllib.parse import urldefrag, urljoin

from parsel import Selector

from webcrawl.reading import Crawl
from webcrawl.search import SearchIndex

ARABIC_KEYBOARD = str.maketrans("یک۰۱۲۳۴۵۶۷۸۹0123456789", "يك" + "٠١٢٣٤٥٦٧٨٩" * 2)


def opened(folder):
    index = SearchIndex(Crawl(folder))
    index.update()
    return index


def modules(index):
    """The documentation's own module index says which page is right."""
    listing = next(item for item in index.crawl.items() if item.url.endswith("/py-modindex.html"))
    links = Selector(index.crawl.page(listing).text).css("a[href*='#module-']")
    places = {}
    for link in links:
        url, fragment = urldefrag(urljoin(listing.url, link.attrib["href"]))
        name = fragment.removeprefix("module-")
        urls = [hit.url for hit in index.search(name, limit=3).hits]
        places[name] = urls.index(url) if url in urls else None
    missed = [name for name, place in places.items() if place is None]
    first = sum(place == 0 for place in places.values())
    print(f"{len(places)} modules: {first} first, {len(places) - len(missed)} in the top three")
    print("missed:", *missed)


def spellings(index):
    text = " ".join(item.text for item in index.crawl.items())
    words = sorted(set(re.findall("[\u0621-\u06f9]+(?:\u200c[\u0621-\u06f9]+)*", text)))
    Random(1).shuffle(words)

    def results(query):
        found = index.search(query)
        return found.total, [hit.url for hit in found.hits]

    for name, respell in {
        "Arabic keyboard": lambda word: word.translate(ARABIC_KEYBOARD),
        "half-space left out": lambda word: word.replace("\u200c", ""),
        "half-space as a space": lambda word: word.replace("\u200c", " "),
    }.items():
        sample = [word for word in words if respell(word) != word][:500]
        differing = [
            word
            for word in sample
            if (ours := results(word)) != results(respell(word)) or not ours[0]
        ]
        agreeing = len(sample) - len(differing)
        print(f"{name}: the same results for {agreeing} of {len(sample)} words", *differing[:10])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", metavar="CRAWL")
    parser.add_argument("--persian", metavar="CRAWL")
    options = parser.parse_args()
    if options.python:
        modules(opened(options.python))
    if options.persian:
        spellings(opened(options.persian))


if __name__ == "__main__":
    main()
