"""Local search for a maximum."""
