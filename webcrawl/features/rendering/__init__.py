"""Draws pages in Chromium. The browser has no network: the crawler answers every request."""
