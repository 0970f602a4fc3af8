"""Continuous latents, integrated out."""
