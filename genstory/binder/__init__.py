"""A tree and data to the bound model."""
