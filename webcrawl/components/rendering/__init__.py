"""Puts a browser between a response and its spider."""
