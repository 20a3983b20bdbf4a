"""Draws pages in Chromium. The browser has no network: its caller answers every request."""
