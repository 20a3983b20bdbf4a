"""Makes a damaged crawl folder fit to be resumed and read."""
