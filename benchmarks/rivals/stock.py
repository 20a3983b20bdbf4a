"""The full job on stock Scrapy, set up as its guide to broad crawls advises."""

from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

import scrapy
from scrapy.linkextractors import LinkExtractor
from warcio import StatusAndHeaders, WARCWriter


class Stock(scrapy.Spider):
    name = "stock"
    custom_settings = {  # noqa: RUF012
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "COOKIES_ENABLED": False,
        "DEPTH_PRIORITY": 1,
        "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
        "ROBOTSTXT_OBEY": True,
        "LOG_LEVEL": "INFO",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }

    async def start(self):
        seeds = Path("seeds.txt").read_text().split()
        self.hosts = {urlsplit(seed).netloc for seed in seeds}
        self.extractor = LinkExtractor()
        self.file = Path("pages.warc.gz").open("wb")  # noqa: SIM115
        self.writer = WARCWriter(self.file)
        for seed in seeds:
            yield scrapy.Request(seed)

    def parse(self, response):
        headers = StatusAndHeaders("200 OK", response.headers.to_tuple_list(), "HTTP/1.1")
        record = self.writer.create_warc_record(
            response.url, "response", BytesIO(response.body), http_headers=headers
        )
        self.writer.write_record(record)
        if isinstance(response, scrapy.http.HtmlResponse):
            words = response.xpath("//body//*[not(self::script or self::style)]/text()").getall()
            title = response.xpath("//title/text()").get()
            yield {"url": response.url, "title": title, "text": " ".join(words)}
            for link in self.extractor.extract_links(response):
                if link.url.split("/", 3)[2] in self.hosts:
                    yield scrapy.Request(link.url)

    def closed(self, reason):
        self.file.close()
