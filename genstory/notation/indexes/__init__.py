"""Rewrites of what stands on a name: subscripts, rows, digits and ranges."""
