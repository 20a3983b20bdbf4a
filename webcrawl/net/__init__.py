"""Name lookups and HTTP transfers, with no Scrapy in them."""
