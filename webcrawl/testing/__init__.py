"""A small simulated web on loopback, for tests, benchmarks and the demo."""

from webcrawl.testing.demo import demo_web
from webcrawl.testing.generators import news_web, tree
from webcrawl.testing.prose import prose
from webcrawl.testing.server import Hit, Reply
from webcrawl.testing.web import Site, Web

__all__ = ["Hit", "Reply", "Site", "Web", "demo_web", "news_web", "prose", "tree"]
