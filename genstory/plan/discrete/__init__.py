"""Discrete latents, summed out."""
