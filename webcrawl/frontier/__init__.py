"""What is known and what is still to fetch: host queues and the seen set."""
