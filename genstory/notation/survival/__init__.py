"""Rewrites of how books write times to an event, and their censoring."""
