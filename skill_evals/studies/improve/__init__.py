"""`improve`: searching for a better body, and proving the gain."""
