"""Rewrites of whole lines, each of which ends as a `~` line."""
