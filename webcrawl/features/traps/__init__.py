"""Marks near duplicates and soft 404s, and leaves traps once they give nothing new."""
