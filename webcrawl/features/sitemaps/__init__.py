"""Finds sitemaps and feeds, and queues what they list."""
