"""The Python API for what a crawl has stored, while it runs or after it."""

from webcrawl.reading.crawl import Crawl
from webcrawl.reading.records import Item, StoredPage
from webcrawl.reading.sources import Cursor

__all__ = ["Crawl", "Cursor", "Item", "StoredPage"]
