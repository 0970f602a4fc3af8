"""Integrate curves out: a Gaussian process in closed form, and any curve densely."""
