"""Describes files, in processes apart from the crawler, as a bad file can crash a decoder."""
