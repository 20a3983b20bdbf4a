"""Large bodies that arrive together wait on disk, and come back whole."""

import random
import threading

from webcrawl.testing import Reply


def test_large_bodies_wait_on_disk_and_lose_nothing(web, crawls):
    go_on, texts = threading.Event(), {}

    def held_back(text):
        yield b"<html><p>" + text[:-9].encode()
        while not go_on.is_set():
            yield b"<!-- -->"
        yield text[-9:].encode()

    for n in range(4):
        text = random.Random(n).randbytes(300_000).hex(" ", 4)
        texts[web.site().add("/", Reply(held_back(text), pace=0.05))] = text

    process = crawls.start(seeds=",".join(texts), sitemaps="off", RESPONSE_MAX_ACTIVE_SIZE=2**20)
    try:
        crawls.wait_for(lambda: len(list(crawls.folder.rglob("*.tmp"))) >= len(texts))
    finally:
        go_on.set()

    assert crawls.wait(process).status == 0
    assert {item["url"]: item["text"] for item in crawls.items()} == texts
    assert not list(crawls.folder.rglob("*.tmp"))
