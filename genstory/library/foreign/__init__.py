"""Distributions of PyMC and functions in PyTensor, which the library lacks."""
