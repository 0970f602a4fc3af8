"""Rewrites of lines about classes: their letters, their logits, and their counts."""
