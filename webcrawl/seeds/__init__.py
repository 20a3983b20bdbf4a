"""Seed URLs, from the lists and tables that people keep them in."""
