"""The parts of this feature that work with Scrapy or the running crawl."""
