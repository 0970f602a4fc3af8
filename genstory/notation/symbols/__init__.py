"""Rewrites of names and of what stands on them: subscripts, ranges, sums and products."""
