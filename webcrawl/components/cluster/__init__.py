"""Joins a Scrapy engine to the other workers of its crawl, and to scrapy-redis's queues."""
