"""Formulas as a lecture writes them, on SymPy."""
