"""Rewrites of names and signs: spellings, products, sets and functions."""
