"""Ready spiders."""
