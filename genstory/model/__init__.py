"""A tree and data to the bound model: roles, axes, supports and independent blocks."""
