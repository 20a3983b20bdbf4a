"""Local `-o`, `-O` and FEEDS files, made from the committed item log."""

from webcrawl.feeds.follower import Feeds
from webcrawl.feeds.options import split_feeds

__all__ = ["Feeds", "split_feeds"]
