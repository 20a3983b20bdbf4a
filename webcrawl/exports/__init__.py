"""A crawl in the formats that other programs read."""

from webcrawl.exports.export import FORMATS, export

__all__ = ["FORMATS", "export"]
