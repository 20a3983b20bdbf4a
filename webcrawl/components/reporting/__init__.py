"""Logs, statistics, metrics and the summary of a running crawl."""
