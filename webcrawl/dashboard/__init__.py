"""`webcrawl serve`: pages that show a crawl, while it runs or after it."""
