"""What the commands share: progress, summaries, and how they end."""
