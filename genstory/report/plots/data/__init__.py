"""The numbers that the figures draw."""
