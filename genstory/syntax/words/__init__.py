"""Rewrites of a line's tokens, for what is no part of the grammar."""
