"""The templates of `genspider`."""
