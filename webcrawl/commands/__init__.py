"""Verbs of the command line, as Scrapy commands."""
