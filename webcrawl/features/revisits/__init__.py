"""Keeps a crawl fresh: asks again for what is due, and gives items only for what has changed."""
