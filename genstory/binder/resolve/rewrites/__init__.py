"""Rewrites of a story that must know which names are data."""
