"""Fetches the files that items name, and hands them to the decoders and the file store."""
