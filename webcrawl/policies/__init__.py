"""Decisions about what to fetch and when. Time is always an argument."""
