"""What is settled before any request: the options, and which crawl this is."""
