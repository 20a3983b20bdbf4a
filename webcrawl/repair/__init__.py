"""Makes a damaged crawl folder fit to be resumed and read."""

from webcrawl.repair.steps import repair

__all__ = ["repair"]
