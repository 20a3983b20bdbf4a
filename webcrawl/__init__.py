"""A fast, polite web crawler that loses nothing."""

__version__ = "0.1.0"
