"""Conjugate updates."""
