"""Posteriors by quadrature and by enumeration."""
