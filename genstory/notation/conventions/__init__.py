"""Rewrites that settle which of several conventions a story follows, from its own words."""
