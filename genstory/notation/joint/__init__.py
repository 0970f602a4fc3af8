"""Rewrites of what is drawn together: errors, factors, processes and joint densities."""
