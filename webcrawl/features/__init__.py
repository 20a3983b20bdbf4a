"""What `broad` does besides following links. Each module holds one `Feature`."""
