"""Indexing speed, query time and the memory of exports, on a generated crawl folder.

    python benchmarks/search.py --documents 500000

A page has 600 words drawn by Zipf's law from 200,000, and 110 links: a menu of 70, 35 to other
pages under their titles, and 5 to pages never fetched. One site in five is in Persian. The words
of a query are taken from a page, so the commonest words are asked for most.
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np

from webcrawl.exports import export
from webcrawl.reading import Crawl
from webcrawl.search import SearchIndex
from webcrawl.testing.folders import FolderWriter

WORDS, VOCABULARY, PAGES_PER_SITE = 600, 200_000, 500
ALPHABETS = {"en": "abcdefghijklmnopqrstuvwxyz", "fa": "ابپتثجچحخدذرزژسشصضطظعغفقکگلمنوهی"}


def vocabulary(language):
    random = Random(language)
    lengths = (min(2 + rank.bit_length() // 3, 9) for rank in range(VOCABULARY))
    words = ["".join(random.choices(ALPHABETS[language], k=length)) for length in lengths]
    if language == "fa":
        words[20::16] = [f"می\u200c{word}" for word in words[20::16]]
        words[28::16] = [f"{word}\u200cها" for word in words[28::16]]
    return np.array(words, object)


def generate(path, documents):
    generator, folder = np.random.default_rng(1), FolderWriter(path)
    words = {language: vocabulary(language) for language in ALPHABETS}
    sites = max(documents // PAGES_PER_SITE, 1)

    def language_of(number):
        return "en" if number % sites % 5 else "fa"

    def text(number, count):
        ranks = (VOCABULARY ** generator.random(count)).astype(int) - 1
        return " ".join(words[language_of(number)][ranks].tolist())

    urls = [f"https://site{n % sites}.example/articles/{n}" for n in range(documents)]
    titles = [text(number, 6) for number in range(documents)]
    for number, url in enumerate(urls):
        menu = range(number % sites, documents, sites)[:70]
        others = (documents * generator.random(35) ** 2).astype(int).tolist()
        links = {urls[other]: titles[other] for other in (*menu, *others)}
        links |= {f"{url}/more/{n}": titles[number - n] for n in range(5)}
        body = text(number, WORDS) + " …"
        folder.page(url, titles[number], body, links, language=language_of(number))
    folder.commit()


def build_index(path):
    SearchIndex(Crawl(path)).update()


def run_export(path, output, links):
    export(Crawl(path), output, links=links)


def measured(results, work, *arguments):
    cpu, wall = time.process_time(), time.perf_counter()
    work(*arguments)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    results.put((time.process_time() - cpu, time.perf_counter() - wall, peak))


def report(name, documents, work, *arguments):
    """Each job has a process of its own, so that its peak memory is its own."""
    context = multiprocessing.get_context("spawn")
    results = context.SimpleQueue()
    process = context.Process(target=measured, args=(results, work, *arguments))
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{name} failed")
    cpu, wall, peak = results.get()
    rate = f"{documents / cpu:>8,.0f} documents per CPU second"
    print(f"{name:<16}{rate} {wall:>6.0f} s {peak:>6,.0f} MB", flush=True)


def time_queries(path, documents):
    index, random = SearchIndex(Crawl(path)), Random(1)
    times = defaultdict(list)
    for _ in range(100):
        item = index.crawl.catalogue.by_id(random.randint(1, documents))
        words, at = item.text.split(" "), random.randrange(WORDS - 3)
        queries = {
            "one word": words[at],
            "two words": " ".join(random.sample(words[:-1], 2)),
            "three words": " ".join(random.sample(words[:-1], 3)),
            "phrase": '"{}"'.format(" ".join(words[at : at + random.choice((2, 3))])),
            "site filter": f"{words[at]} site:{item.url.split('/')[2]}",
            "other filters": f"{words[at + 1]} lang:{item.language} type:page",
        }
        for kind, query in queries.items():
            cpu, wall = time.process_time(), time.perf_counter()
            results = index.search(query)
            times[kind].append((time.process_time() - cpu, time.perf_counter() - wall))
            assert results.hits, query
    times["all queries"] = [pair for pairs in times.values() for pair in pairs]
    for kind, pairs in times.items():
        (median, _), (cpu, wall) = np.percentile(pairs, [50, 95], axis=0) * 1000
        print(f"{kind:<16}CPU ms: median {median:5.1f}, p95 {cpu:5.1f}; wall p95 {wall:5.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--folder", type=Path, help="keep the generated crawl here, and reuse it")
    options = parser.parse_args()
    documents = options.documents
    with tempfile.TemporaryDirectory() as scratch:
        path = options.folder or Path(scratch, "crawl")
        if not path.exists():
            generate(path, documents)
        shutil.rmtree(Crawl(path).index_folder)
        report("indexing", documents, build_index, path)
        time_queries(path, documents)
        for name in "jsonl", "csv", "parquet", "cdxj", "wacz", "links.parquet":
            output = Path(scratch, f"export.{name}")
            report(name, documents, run_export, path, output, name.startswith("links"))
            output.unlink()


if __name__ == "__main__":
    main()
