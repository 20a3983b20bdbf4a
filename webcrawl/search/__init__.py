"""Full-text search of a crawl. Importing this raises UserError if the `search` extra is missing."""

from webcrawl.errors import require

require("search", "tantivy", "numpy")

from webcrawl.search.index import Batch, Hit, Results, SearchIndex  # noqa: E402
from webcrawl.search.query import Query, parse_query  # noqa: E402

__all__ = ["Batch", "Hit", "Query", "Results", "SearchIndex", "parse_query"]
