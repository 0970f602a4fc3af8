"""Rewrites of what looks back: lag operators, starts, and errors that are correlated in time."""
