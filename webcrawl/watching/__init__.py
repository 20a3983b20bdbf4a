"""Standing queries on a crawl. Importing this raises UserError if the `search` extra is missing."""

from webcrawl.errors import require

require("search", "tantivy", "numpy")
