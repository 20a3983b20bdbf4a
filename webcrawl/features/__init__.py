"""What a seeded spider does besides following links. Each folder holds one `Feature`."""
