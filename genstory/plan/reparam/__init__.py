"""Reparameterisations that make a posterior easier to sample."""
