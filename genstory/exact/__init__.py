"""Closed forms, found in the bound model. NumPy and SciPy only."""
