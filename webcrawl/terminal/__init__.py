"""What the commands share: their base class, progress and summaries."""
