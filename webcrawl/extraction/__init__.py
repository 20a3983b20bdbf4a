"""Links, text and metadata from the bytes of a document."""
