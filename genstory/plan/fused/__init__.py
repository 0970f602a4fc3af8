"""Sums over latents as single nodes, whose derivatives use their structure."""
