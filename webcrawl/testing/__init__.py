"""A small simulated web."""
