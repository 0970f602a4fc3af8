"""Quantities that unfold: recursions over the rows, and solutions of differential equations.

Each is one node. Its detail holds formulas of single numbers, its *bodies*, and its arguments are
what those formulas take from outside. A derivative of either is another node of the same kind.
"""
