"""Crawlee follows each seed's own links and extracts all text. Its queue is in memory."""

import asyncio
import json
from pathlib import Path

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient


async def main():
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(desired_concurrency=100, max_concurrency=100),
        configure_logging=False,
    )
    with Path("pages.jsonl").open("w") as pages:

        @crawler.router.default_handler
        async def read(context):
            words = context.selector.xpath("//body//*[not(self::script or self::style)]/text()")
            print(json.dumps([context.request.url, " ".join(words.getall())]), file=pages)
            await context.enqueue_links(strategy="same-hostname")

        await crawler.run(Path("seeds.txt").read_text().split())


asyncio.run(main())
