"""The files of a crawl folder."""
