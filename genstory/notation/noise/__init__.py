"""Equations with a noise term, as laws for their outcomes."""
