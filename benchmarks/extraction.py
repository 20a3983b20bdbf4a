"""Main-text quality and the CPU time of reading a page.

    python benchmarks/extraction.py ARTICLES [--extractors fast precise]

ARTICLES is a copy of scrapinghub/article-extraction-benchmark: ground-truth.json and html/.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from pathlib import Path
from statistics import fmean, harmonic_mean

from webcrawl.extraction.page import Document

HTML = "text/html; charset=utf-8"


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    starts = range(max(len(words) - 3, 1)) if words else ()
    return Counter(tuple(words[start : start + 4]) for start in starts)


def f1(texts: list[str], truths: list[str]) -> float:
    precisions, recalls = [], []
    for found, wanted in zip(map(shingles, texts), map(shingles, truths), strict=True):
        shared = (found & wanted).total()
        if found:
            precisions.append(shared / found.total())
        if wanted:
            recalls.append(shared / wanted.total())
    return harmonic_mean([fmean(precisions), fmean(recalls)])


def read_all(pages: list[tuple[str, bytes]], extractor: str | None) -> tuple[list[str], float]:
    """The pages' texts, and the CPU µs a page in the best of three rounds."""
    rounds = []
    for _ in range(3):
        start = time.process_time()
        documents = (Document(url, body, HTML) for url, body in pages)
        texts = [document.text(extractor) if extractor else "" for document in documents]
        rounds.append(time.process_time() - start)
    return texts, min(rounds) / len(pages) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure main-text F1 and CPU time a page.")
    parser.add_argument("articles", type=Path)
    parser.add_argument("--extractors", nargs="+", choices=["fast", "precise"], default=["fast"])
    options = parser.parse_args()
    truth = json.loads((options.articles / "ground-truth.json").read_bytes())
    pages = [
        (entry["url"], gzip.decompress((options.articles / f"html/{name}.html.gz").read_bytes()))
        for name, entry in truth.items()
    ]
    print(f"{len(pages)} pages; links and metadata: {read_all(pages, None)[1]:,.0f} µs a page")
    for extractor in options.extractors:
        texts, micros = read_all(pages, extractor)
        score = f1(texts, [entry["articleBody"] for entry in truth.values()])
        print(f"with {extractor} text: {micros:,.0f} µs a page, F1 {score:.3f}")


if __name__ == "__main__":
    main()
